"""The Serve application. A config file names `attncompress.fleet.app:build`."""

import os
from typing import Any

from ray import serve

from attncompress.engine.availability import require_model
from attncompress.errors import SettingsError
from attncompress.fleet.front import ProxyReplica
from attncompress.fleet.queue import MOST_WAITING
from attncompress.fleet.scorer import ScoringReplica
from attncompress.proxy import ProxyConfig, proxy_settings
from attncompress.settings import load_settings
from attncompress.store import REDIS_SCHEMES

APP_NAME = "attncompress"

_EVERY_REPLICA: dict[str, Any] = {"health_check_period_s": 2, "max_constructor_retry_count": 2}

_PROXY = serve.deployment(
    serve.ingress()(ProxyReplica),
    name="proxy",
    # A request counts for as long as its reply streams.
    max_ongoing_requests=1000,
    max_queued_requests=1000,
    ray_actor_options={"num_cpus": 0},
    **_EVERY_REPLICA,
)
_SCORER = serve.deployment(
    ScoringReplica,
    name="scorer",
    # Above the replica's own bound, so that it refuses a reading before Serve sends that to a replica with no cache.
    max_ongoing_requests=4 * MOST_WAITING,
    max_queued_requests=2 * MOST_WAITING,
    request_router_config={
        "request_router_class": "ray.serve.experimental.consistent_hash_router.ConsistentHashRouter"
    },
    graceful_shutdown_timeout_s=5,
    **_EVERY_REPLICA,
)


def application(
    settings: dict[str, Any], config: ProxyConfig, proxy_options: dict[str, Any], scorer_options: dict[str, Any]
) -> serve.Application:
    chosen = load_settings(**settings)
    require_model(chosen)
    scorer = _SCORER.options(**scorer_options).bind(settings) if chosen.uses_model else None
    app: serve.Application = _PROXY.options(**proxy_options).bind(settings, config, scorer)
    return app


def build(args: dict[str, Any]) -> serve.Application:
    """For a cluster. `args` holds `settings` and `proxy`; tokens come from ATTNCOMPRESS_TOKENS on its nodes."""
    if unknown := args.keys() - {"settings", "proxy"}:
        raise SettingsError(f"unknown argument {min(unknown)!r}; the arguments are settings and proxy")
    settings = proxy_settings(**args.get("settings") or {})
    if not load_settings(**settings).store.startswith(REDIS_SCHEMES):
        raise SettingsError("replicas on several machines must share a store: set ATTNCOMPRESS_STORE to a Redis URL")
    tokens = os.environ.get("ATTNCOMPRESS_TOKENS", "").replace(",", " ").split()
    try:
        # Where Serve listens is not known here, so other machines are assumed to reach it.
        config = ProxyConfig(**args.get("proxy") or {}, host="0.0.0.0", tokens=tokens)
    except TypeError as error:
        raise SettingsError(f"the argument proxy is not valid: {error}") from None
    return application(settings, config, {}, {})
