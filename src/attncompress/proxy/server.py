"""Run the proxy inside a program."""

import asyncio
import logging
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import httpx
import uvicorn

from attncompress.compressor import Compressor
from attncompress.errors import SettingsError
from attncompress.proxy.app import create_app
from attncompress.proxy.config import ProxyConfig, is_loopback
from attncompress.proxy.ledger import Ledger
from attncompress.proxy.relay import Observer

SHUTDOWN_SECONDS = 5
KEEP_ALIVE_SECONDS = 620
"""Longer than clients and load balancers keep an idle connection, so that we never close one as they reuse it."""


@dataclass(frozen=True)
class RunningProxy:
    url: str
    """The origin, such as http://127.0.0.1:8484."""
    ledger: Ledger


@contextmanager
def running(
    compressor: Compressor, config: ProxyConfig | None = None, port: int = 0, *, observe: Observer | None = None
) -> Iterator[RunningProxy]:
    """Serve from a thread, by default on a free port. Signals and logging are left to the caller."""
    config = config or ProxyConfig()
    app = create_app(compressor, config, observe=observe)
    logging.getLogger("uvicorn.error").addFilter(_is_not_cancellation)
    server = uvicorn.Server(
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
    with listen(config.host, port) as listener:
        host, port = listener.getsockname()[:2]
        _refuse_loop(config, port)
        # Its workers are daemons too, so a compression that hangs cannot keep the program from ending.
        thread = threading.Thread(target=server.run, args=([listener],), name="proxy", daemon=True)
        thread.start()
        try:
            yield RunningProxy(f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}", app.state.ledger)
        finally:
            server.should_exit = True
            thread.join()


def listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise SettingsError(f"cannot listen on {host} port {port}: {error.strerror}") from None
    # Connections inherit this. Without it, small writes wait 40 ms for an acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _is_not_cancellation(record: logging.LogRecord) -> bool:
    """Stopping cancels the replies that are still open. That is no fault, and needs no traceback."""
    return not (record.exc_info and isinstance(record.exc_info[1], asyncio.CancelledError))


def _refuse_loop(config: ProxyConfig, port: int) -> None:
    urls = map(httpx.URL, config.upstreams)
    if any((url.host == config.host or is_loopback(url.host)) and url.port == port for url in urls):
        raise SettingsError(f"the upstream is this proxy itself, on port {port}; give the provider's URL")
