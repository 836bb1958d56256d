"""Scale out on Ray Serve: proxy replicas in front, and scoring replicas behind them."""

import os
import secrets
from collections.abc import Callable
from importlib.util import find_spec
from typing import Any

from attncompress.errors import SettingsError

__all__ = ["serve_replicas"]

_PRIVATE_RAY = {
    "RAY_USAGE_STATS_ENABLED": "0",
    # Despite its name, this is what makes Ray bind to loopback on any system, and not look for its outside address.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    # Any user of this machine can reach loopback, and Ray runs whatever code it is sent.
    "RAY_AUTH_MODE": "token",
    # Under `uv run`, Ray would copy the current folder and build an environment from it.
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    "RAY_SERVE_LOG_TO_STDERR": "0",
    "PYTHONWARNINGS": "ignore::DeprecationWarning",
}


def serve_replicas(
    replicas: int,
    *,
    host: str,
    port: int,
    settings: dict[str, Any],
    proxy: dict[str, Any],
    ready: Callable[[str], None] = lambda url: None,
) -> None:
    """Run a fleet on this machine until SIGINT or SIGTERM. `ready` gets its URL once it answers."""
    if not find_spec("ray"):
        raise SettingsError("--replicas needs the extra `fleet`: pip install '.[fleet]'")
    # Ray reads these as it is imported.
    os.environ.update(_PRIVATE_RAY, RAY_AUTH_TOKEN=secrets.token_hex(32))
    from attncompress.fleet.local import run

    run(replicas, host, port, settings, proxy, ready)
