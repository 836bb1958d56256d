"""What the proxy needs to know beyond the compressor's settings."""

import ipaddress
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from attncompress.errors import SettingsError
from attncompress.settings import load_settings

TOKEN_HEADER = "x-attncompress-token"

_TOKEN = re.compile(r"[A-Za-z0-9._~-]{16,256}")
_PLAIN_PARAMETERS = ("api-version", "version", "beta")
# Another proxy's token, a provider's key, a UUID, or a long run of letters and digits.
_KEY_IN_PATH = re.compile(r"/t/|/sk-|[0-9a-f]{8}(?:-[0-9a-f]{4}){3}|(?=[a-z]*\d)[a-z0-9]{16}", re.IGNORECASE)


@dataclass(frozen=True)
class ProxyConfig:
    """Plain values only, so that it can be sent to a replica. A wrong or unsafe one is a SettingsError."""

    upstream: str | None = field(default=None, repr=False)
    """An origin or a base URL, for every API that has none of its own."""
    anthropic_upstream: str | None = field(default=None, repr=False)
    openai_upstream: str | None = field(default=None, repr=False)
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
    private: bool = False
    """Every request needs a token, even without access tokens. An upstream URL that holds a key implies it."""
    shadow: bool = False
    """Requests go as they came, and the counts say what would have been saved."""
    project: str = ""
    """Names the conversations in `stats`."""
    folder: str = ""
    """The path of the folder that the client runs in, by which `show` finds its sessions. Only a hash is stored."""
    sign_aws: bool = False
    """Sign Bedrock's signed requests again, with this process's credentials. Then every request needs a token."""

    def __post_init__(self) -> None:
        for url in self.upstreams:
            _check_upstream(url)
        if not all(map(_TOKEN.fullmatch, [*self.tokens, *filter(None, [self.view_token])])):
            raise SettingsError("a token must have 16 to 256 letters, digits or ._~-; try `openssl rand -hex 16`")
        if not (self.tokens or is_loopback(self.host)):
            raise SettingsError(
                f"other machines can reach {self.host!r}: set an access token with ATTNCOMPRESS_TOKENS or --token"
            )
        if self.needs_token and not (self.tokens or self.view_token):
            raise SettingsError("a proxy that is private or signs, or whose upstream URL holds a key, needs a token")
        if self.timeout is not None and not self.timeout > 0:
            raise SettingsError("the timeout must be more than 0 seconds")

    @property
    def upstreams(self) -> list[str]:
        return [url for url in (self.upstream, self.anthropic_upstream, self.openai_upstream) if url]

    @property
    def needs_token(self) -> bool:
        return bool(self.tokens) or self.private or self.sign_aws or any(map(holds_key, self.upstreams))


def proxy_settings(**given: Any) -> dict[str, Any]:
    """Keywords for a proxy's `Compressor`: unless told otherwise, it looks for our tool."""
    return given if "recall" in load_settings(**given).given else {"recall": "tool", **given}


def holds_key(url: str) -> bool:
    """Whether knowing this URL may be enough to use its server. In doubt, it is."""
    parts = urlsplit(url)
    parameters = (name for name, _ in parse_qsl(parts.query, keep_blank_values=True) if name not in _PLAIN_PARAMETERS)
    return "@" in parts.netloc or any(parameters) or bool(_KEY_IN_PATH.search(parts.path))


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
        url = urlsplit(text)
        _ = url.port, (url.hostname or "").encode("idna")
        if re.fullmatch(r"\d+(\.\d+){3}", url.hostname or ""):
            ipaddress.ip_address(url.hostname or "")
    except ValueError:
        raise problem from None
    if url.scheme not in ("http", "https") or not url.hostname or not text.isprintable() or text[0] == " ":
        raise problem
