"""The routes."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import httpx
from anyio.to_thread import run_sync
from prometheus_client import CONTENT_TYPE_LATEST
from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from attncompress.compressor import Compressor
from attncompress.errors import StoreError
from attncompress.proxy.access import Gate
from attncompress.proxy.apis import Refusal
from attncompress.proxy.config import ProxyConfig
from attncompress.proxy.recorder import Recorder
from attncompress.proxy.relay import Observer, Relay
from attncompress.proxy.rewrite import Rewriter
from attncompress.proxy.service import Service
from attncompress.proxy.upstream import Upstream


def create_app(
    compressor: Compressor,
    config: ProxyConfig | None = None,
    *,
    observe: Observer | None = None,
    transport: httpx.AsyncBaseTransport | None = None,
) -> Starlette:
    """The proxy as an ASGI app. Build the compressor from `proxy_settings`; closing it stays the caller's job.

    `transport` carries the upstream calls in place of the network.
    """
    config = config or ProxyConfig()
    rewriter = Rewriter(compressor, config)
    upstream = Upstream(config, transport)
    recorder = Recorder(rewriter, config)
    service = Service(compressor, rewriter)

    @asynccontextmanager
    async def lifespan(_: Starlette) -> AsyncIterator[None]:
        yield
        await upstream.close()
        await run_sync(recorder.flush)

    def page(request: Request) -> Response:
        from attncompress.proxy.page import page  # Few runs need jinja2.

        return page(request, compressor, recorder)

    routes = [
        Route("/", page),
        Route("/health", _health),
        Route("/metrics", lambda _: Response(recorder.metrics(), media_type=CONTENT_TYPE_LATEST)),
        Route("/v1/compress", service.compress, methods=["POST"]),
        Route("/v1/expand/{id}", service.expand),
    ]
    app = Starlette(
        routes=routes,
        middleware=[Middleware(Gate, config=config)],
        exception_handlers=dict.fromkeys((Refusal, StoreError, ClientDisconnect), _refuse),
        lifespan=lifespan,
    )
    app.router.default = Relay(rewriter, upstream, recorder, observe)
    app.state.ledger = recorder
    return app


async def _health(_: Request) -> Response:
    return JSONResponse({"status": "ok"})


async def _refuse(request: Request, error: Exception) -> Response:
    refusal = error if isinstance(error, Refusal) else Refusal(503, str(error))
    return refusal.response(request)
