"""A proxy replica: the ordinary proxy, with a scoring model that is elsewhere."""

import asyncio
from collections.abc import Collection
from functools import partial
from typing import Any

from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from ray import serve
from ray.serve.handle import DeploymentHandle
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from attncompress.compressor import Compressor
from attncompress.fleet.broadcast import ask_all
from attncompress.fleet.metrics import FleetMetrics
from attncompress.fleet.reader import RemoteReader
from attncompress.fleet.replica import settle_in
from attncompress.proxy import ProxyConfig, create_app
from attncompress.store.sent import Entry


class ProxyReplica:
    def __init__(self, settings: dict[str, Any], config: ProxyConfig, scorers: DeploymentHandle[Any] | None) -> None:
        settle_in()
        context = serve.get_replica_context()
        self._name = context.replica_id.unique_id
        proxies = serve.get_deployment_handle(context.deployment, context.app_name)
        reader = RemoteReader(scorers) if scorers else None
        self._compressor = Compressor(reader=reader, peers=partial(_remembered_by_all, proxies), **settings)
        self._app = create_app(self._compressor, config)
        metrics = FleetMetrics(proxies, scorers)
        page = Route("/metrics", lambda _: Response(generate_latest(metrics), media_type=CONTENT_TYPE_LATEST))
        self._app.router.routes.insert(0, page)
        self._app.add_middleware(_without_serves_headers)

    def __serve_build_asgi_app__(self) -> ASGIApp:
        return self._app

    async def remembered(self, owner: str, action_hashes: Collection[str]) -> list[Entry]:
        return self._compressor.archive.remembered(owner, action_hashes)

    async def metrics(self) -> tuple[str, str]:
        return self._name, (await asyncio.to_thread(self._app.state.ledger.metrics)).decode()


def _remembered_by_all(proxies: DeploymentHandle[Any], owner: str, action_hashes: Collection[str]) -> list[Entry]:
    """When the store lacks the previous request, the replica that served it may still remember what it sent."""
    return [entry for entries in ask_all(proxies, "remembered", owner, action_hashes) for entry in entries]


def _without_serves_headers(app: ASGIApp) -> ASGIApp:
    """Serve adds its own Date and Server to the provider's, and strict clients refuse a reply that has two."""

    async def call(scope: Scope, receive: Receive, send: Send) -> None:
        async def send_on(message: Message) -> None:
            if message["type"] == "http.response.start":
                kept = [pair for pair in message["headers"] if pair[0].lower() not in (b"date", b"server")]
                message = {**message, "headers": kept}
            await send(message)

        await app(scope, receive, send_on)

    return call
