"""The background proxy's app: a proxy for each upstream behind one port, the write guard and the status line."""

import logging
import re
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from importlib.metadata import version
from pathlib import Path
from urllib.parse import unquote

from anyio.to_thread import run_sync
from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from attncompress.clients.address import GUARD_PATH
from attncompress.clients.write_guard import WriteGuard
from attncompress.compressor import Compressor
from attncompress.errors import AttnCompressError
from attncompress.proxy.access import Gate
from attncompress.proxy.apis import Refusal
from attncompress.proxy.app import create_app
from attncompress.proxy.config import ProxyConfig, proxy_settings
from attncompress.service.state import State, load
from attncompress.settings import load_settings
from attncompress.stats.counts import Counts
from attncompress.stats.summary import Summary

_ROUTE = re.compile(rb"/to/(https?)/([^/]+)(.*)", re.DOTALL)

log = logging.getLogger(__name__)


class Routes:
    def __init__(self, state: State, folder: Path) -> None:
        self._state, self._folder, self._version = state, folder, version("attncompress")
        self.busy = 0
        """Requests in progress."""
        self._compressor: Compressor | None = None
        self._proxies: dict[str, Starlette] = {}
        self._closing, self._guard = AsyncExitStack(), WriteGuard()
        routes = [
            Route("/health", self._health),
            Route("/check", self._check),
            Route("/session", self._session),
            Route(GUARD_PATH, self._hook, methods=["POST"]),
        ]
        gate = Middleware(Gate, config=ProxyConfig(view_token=state.token, private=True))
        self.app = Starlette(routes=routes, middleware=[gate], lifespan=self._lifespan)
        self.app.router.default = self._pass_on

    @asynccontextmanager
    async def _lifespan(self, _: Starlette) -> AsyncIterator[None]:
        async with self._closing:
            yield

    async def _pass_on(self, scope: Scope, receive: Receive, send: Send) -> None:
        found = _ROUTE.fullmatch(scope["raw_path"])
        try:
            proxy = await self._proxy((b"%s://%s" % found.group(1, 2)).decode("latin-1") if found else "")
        except Refusal as refusal:
            log.warning("answered %d: %s", refusal.status, refusal)
            return await refusal.response(Request(scope))(scope, receive, send)
        assert found
        path = f"/t/{self._state.token}".encode() + found[3]
        self.busy += 1
        try:
            return await proxy({**scope, "raw_path": path, "path": unquote(path.decode("latin-1"))}, receive, send)
        finally:
            self.busy -= 1

    async def _proxy(self, origin: str) -> Starlette:
        """Made on first use, so that a fault in the settings reaches the client as a message."""
        if origin in self._proxies:
            return self._proxies[origin]
        try:
            # Commands that the agent runs may inherit the token, and must not get a way to any server.
            if not any(origin in origins for origins in load(self._folder).upstreams.values()):
                raise Refusal(403, "no enabled client uses that upstream; run `attncompress enable` again")
            config = ProxyConfig(origin, view_token=self._state.token, private=True, sign_aws=self._state.sign_aws)
            proxy = self._proxies[origin] = create_app(self._ready(), config, observe=self._guard.observe)
        except AttnCompressError as error:
            raise Refusal(503, f"{error}; see `attncompress status`") from None
        await self._closing.enter_async_context(proxy.router.lifespan_context(proxy))
        return proxy

    def _ready(self) -> Compressor:
        if self._compressor is None:
            # Every client that we enable gets the tool, whichever way the settings prefer.
            recall = "none" if load_settings(**proxy_settings()).recall == "none" else "tool"
            self._compressor = self._closing.enter_context(Compressor(**proxy_settings(recall=recall)))
        return self._compressor

    async def _check(self, _: Request) -> Response:
        """Only this process has the service's own environment and rights."""
        try:
            return JSONResponse({"store_bytes": await run_sync(self._ready().store.size)})
        except AttnCompressError as error:
            return JSONResponse({"fault": str(error)})

    async def _health(self, request: Request) -> Response:
        proof = self._state.proof(request.query_params.get("challenge", ""))
        return JSONResponse({"status": "ok", "version": self._version, "proof": proof})

    async def _hook(self, request: Request) -> Response:
        return JSONResponse(await run_sync(self._guard.answer, await request.json()))

    async def _session(self, request: Request) -> Response:
        try:
            counts = await run_sync(_counts, self._ready(), list(self._proxies.values()), request.query_params["id"])
        except AttnCompressError:
            return JSONResponse({})
        line = f"attncompress {counts.verb.lower()} about {counts.saving}" if counts else "attncompress: no saving yet"
        return JSONResponse({"line": line})


def _counts(compressor: Compressor, proxies: list[Starlette], session: str) -> Counts:
    # The status line is drawn right after a reply.
    for proxy in proxies:
        proxy.state.ledger.flush()
    return Summary(compressor.store.tallies("")).of_session(session)
