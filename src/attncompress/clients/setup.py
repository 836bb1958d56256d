"""What `enable` is about to write into a client's own files. Each client's module adds to this."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from attncompress.clients.address import GUARD_PATH, direct, routed
from attncompress.clients.launch import CannotWrap, Launch
from attncompress.clients.network import network_variables, skips_loopback
from attncompress.errors import SettingsError
from attncompress.proxy.config import ProxyConfig
from attncompress.settings import RecallKind

_OUR_OTHER_PROXIES = re.compile(r"http://(127\.0\.0\.1|localhost)(:\d+/t/|:8484(/|$))")


@dataclass(frozen=True)
class Edit:
    keys: Sequence[str]
    value: Any
    appends: bool = False
    """The value joins the list under these keys."""


@dataclass
class Setup:
    launch: Launch
    """The client, as it would start with no arguments."""
    base: str
    """The background proxy's origin, with its token."""
    mcp_command: Sequence[str]
    status_command: Sequence[str] | None
    """None unless the user asked for a status line."""
    read: Callable[[Path], dict[str, Any]]
    """One of the client's files, as it would be without our edits."""
    edits: dict[Path, list[Edit]] = field(default_factory=dict)
    upstreams: set[str] = field(default_factory=set)
    """The origins that the proxy may call."""
    variables: dict[str, str] = field(default_factory=dict)
    """What the proxy needs in its environment to reach them."""
    signs: bool = False
    """The proxy must sign for AWS in this client's place."""

    def put(self, path: Path, *keys: str, value: Any) -> None:
        self.edits.setdefault(path, []).append(Edit(keys, value))

    def merge(self, path: Path, settings: Mapping[str, Any], *keys: str) -> None:
        for key, value in settings.items():
            if isinstance(value, dict):
                self.merge(path, value, *keys, key)
            else:
                self.put(path, *keys, key, value=value)

    def append(self, path: Path, *keys: str, value: Any) -> None:
        self.edits.setdefault(path, []).append(Edit(keys, value, appends=True))

    def relay(self, url: str, recall: RecallKind = "tool") -> str:
        url = direct(url)
        try:
            ProxyConfig(url, view_token="0" * 16)
        except SettingsError:
            raise CannotWrap("its base URL is not an http:// or https:// URL") from None
        given = urlsplit(url)
        if "@" in given.netloc:
            raise CannotWrap("its base URL holds a login, which the proxy would have to store; use `wrap`")
        if _OUR_OTHER_PROXIES.match(url):
            raise CannotWrap("its base URL is that of `attncompress wrap` or `serve`; put the provider's own there")
        self.upstreams.add(f"{given.scheme}://{given.netloc}")
        return routed(self.base, given.scheme + url[len(given.scheme) :])

    def write_guard(self) -> str:
        return self.base + GUARD_PATH

    def has_token(self, path: Path) -> bool:
        return any(self.base in str(edit.value) for edit in self.edits[path])

    def adopt_network(self, env: Mapping[str, str]) -> None:
        """The proxy goes out in the client's place, so it needs the client's way out."""
        if not skips_loopback(env):
            raise CannotWrap("it would send its key to us through your network proxy; add 127.0.0.1 to NO_PROXY")
        self.variables |= network_variables(env)
