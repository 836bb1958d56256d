"""What the proxy needs to know beyond the compressor's settings."""

import ipaddress
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import httpx

from attncompress.errors import SettingsError
from attncompress.settings import load_settings

_TOKEN = re.compile(r"[A-Za-z0-9._~-]{16,256}")


@dataclass(frozen=True)
class ProxyConfig:
    """Plain values only, so that it can be sent to a replica. A wrong or unsafe one is a SettingsError."""

    upstream: str | None = None
    """An origin or a base URL, for every API that has none of its own."""
    anthropic_upstream: str | None = None
    openai_upstream: str | None = None
    host: str = "127.0.0.1"
    """The address that the server listens on."""
    allowed_hosts: Sequence[str] = ()
    """Further names by which clients reach it."""
    tokens: Sequence[str] = field(default=(), repr=False)
    """Access tokens. If there are any, every request needs one, and each sees only its own text."""
    view_token: str | None = field(default=None, repr=False)
    """Without access tokens, this one opens the page and recall. With neither, they are closed."""
    recall_name: str | None = None
    """See `recall.offer.offered`."""
    timeout: float | None = None
    """Seconds after which a request goes on with no new cut. Default: see `rewrite.Rewriter`."""

    def __post_init__(self) -> None:
        for url in self.upstreams:
            _check_upstream(url)
        if not all(map(_TOKEN.fullmatch, [*self.tokens, *filter(None, [self.view_token])])):
            raise SettingsError("a token must have 16 to 256 letters, digits or ._~-; try `openssl rand -hex 16`")
        if not (self.tokens or is_loopback(self.host)):
            raise SettingsError(
                f"other machines can reach {self.host!r}: set an access token with ATTNCOMPRESS_TOKENS or --token"
            )
        if self.timeout is not None and not self.timeout > 0:
            raise SettingsError("the timeout must be more than 0 seconds")

    @property
    def upstreams(self) -> list[str]:
        return [url for url in (self.upstream, self.anthropic_upstream, self.openai_upstream) if url]


def proxy_settings(**given: Any) -> dict[str, Any]:
    """Keywords for a proxy's `Compressor`: unless told otherwise, it waits for no model and looks for our tool."""
    chosen = load_settings(**given).model_fields_set
    return {**{name: value for name, value in {"deadline": 0, "recall": "tool"}.items() if name not in chosen}, **given}


def is_loopback(host: str) -> bool:
    address = as_address(host)
    return address.is_loopback if address else host == "localhost"


def as_address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None


def _check_upstream(text: str) -> None:
    # The URL may hold a key, so the message does not repeat it.
    problem = SettingsError("the upstream must be an http:// or https:// URL, such as https://openrouter.ai/api/v1")
    try:
        url = httpx.URL(text)
    except httpx.InvalidURL:
        raise problem from None
    if url.scheme not in ("http", "https") or not url.host or not 0 <= (url.port or 0) < 2**16:
        raise problem
