"""An HTTP proxy that compresses the histories in requests, and passes everything else through."""

from attncompress.proxy.app import create_app
from attncompress.proxy.config import ProxyConfig, proxy_settings
from attncompress.proxy.server import RunningProxy, running

__all__ = ["ProxyConfig", "RunningProxy", "create_app", "proxy_settings", "running"]
