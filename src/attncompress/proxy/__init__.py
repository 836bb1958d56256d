"""An HTTP proxy that compresses the histories in requests, and passes everything else through."""

from importlib import import_module
from typing import TYPE_CHECKING

from attncompress.proxy.config import ProxyConfig, proxy_settings

if TYPE_CHECKING:
    from attncompress.proxy.app import create_app
    from attncompress.proxy.server import RunningProxy, running
else:

    def __getattr__(name: str) -> object:
        """Import on first use: `wrap` starts its client before it loads the server."""
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.server"), name)


__all__ = ["ProxyConfig", "RunningProxy", "create_app", "proxy_settings", "running"]
