"""Run the proxy inside a program."""

import asyncio
import logging
import socket
import threading
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import dataclass

import httpx
import uvicorn
from starlette.types import ASGIApp

from attncompress.compressor import Compressor
from attncompress.proxy.app import create_app
from attncompress.proxy.config import ProxyConfig
from attncompress.proxy.listening import listen, origin_of, refuse_loop
from attncompress.proxy.recorder import Recorder
from attncompress.proxy.relay import Observer

SHUTDOWN_SECONDS = 5
"""How long open replies may go on once the proxy is told to stop."""
KEEP_ALIVE_SECONDS = 620
"""How long an idle connection is kept: longer than clients and load balancers do, so none closes as they reuse it."""


@dataclass(frozen=True)
class RunningProxy:
    url: str
    """The origin, such as http://127.0.0.1:8484."""
    ledger: Recorder


@contextmanager
def running(
    compressor: Compressor,
    config: ProxyConfig | None = None,
    port: int | socket.socket = 0,
    *,
    observe: Observer | None = None,
    transport: httpx.AsyncBaseTransport | None = None,
) -> Iterator[RunningProxy]:
    """Serve from a thread, on a listening socket or a port (0: a free one). Signals and logging are the caller's."""
    config = config or ProxyConfig()
    app = create_app(compressor, config, observe=observe, transport=transport)
    listener = listen(config.host, port) if isinstance(port, int) else port
    with listener:
        refuse_loop(config, listener.getsockname()[1])
        with serving(app, listener):
            yield RunningProxy(origin_of(listener), app.state.ledger)


@contextmanager
def serving(app: ASGIApp, listener: socket.socket) -> Iterator[None]:
    """Serve an app on a listening socket, from a thread, until the block ends."""
    logging.getLogger("uvicorn.error").addFilter(_is_not_cancellation)
    server = _Server(
        uvicorn.Config(
            app,
            http="h11",  # The same behaviour whether or not httptools is installed.
            ws="none",
            log_config=None,
            log_level="error",
            access_log=False,  # Paths may hold a token.
            proxy_headers=False,
            server_header=False,
            date_header=False,
            timeout_keep_alive=KEEP_ALIVE_SECONDS,
            timeout_graceful_shutdown=SHUTDOWN_SECONDS,
        )
    )
    # The thread's workers are daemons too, so a compression that hangs cannot keep the program from ending.
    thread = threading.Thread(target=server.run, args=([listener],), name="proxy", daemon=True)
    thread.start()
    try:
        yield
    finally:
        server.stop.set_result(None)
        thread.join()


class _Server(uvicorn.Server):
    """A server that stops at once when told. Uvicorn's own polls, and then sleeps even if no connection is open."""

    def __init__(self, config: uvicorn.Config) -> None:
        super().__init__(config)
        self.stop: Future[None] = Future()

    async def main_loop(self) -> None:
        await asyncio.wrap_future(self.stop)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        if self.server_state.connections or self.server_state.tasks:
            await super().shutdown(sockets)
            return
        for server in self.servers:
            server.close()
        await self.lifespan.shutdown()


def _is_not_cancellation(record: logging.LogRecord) -> bool:
    """False for the traceback of a reply that was cancelled because the proxy stopped, which is no fault."""
    return not (record.exc_info and isinstance(record.exc_info[1], asyncio.CancelledError))
