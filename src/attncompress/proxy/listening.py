"""The proxy's socket. It can take connections before the server behind it is imported."""

import socket
from urllib.parse import urlsplit

from attncompress.errors import SettingsError
from attncompress.proxy.config import ProxyConfig, is_loopback


def listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise SettingsError(f"cannot listen on {host} port {port}: {error.strerror}") from None
    # Connections inherit this. Without it, small writes wait 40 ms for an acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def origin_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def refuse_loop(config: ProxyConfig, port: int) -> None:
    urls = map(urlsplit, config.upstreams)
    if any((url.hostname == config.host or is_loopback(url.hostname or "")) and url.port == port for url in urls):
        raise SettingsError(f"the upstream is this proxy itself, on port {port}; give the provider's URL")
