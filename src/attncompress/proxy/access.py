"""Who may use the proxy, and whose text they see."""

import hmac
import re
import socket
from collections.abc import Mapping
from urllib.parse import unquote

from starlette.requests import HTTPConnection
from starlette.types import ASGIApp, Receive, Scope, Send

from attncompress.history.text import digest, to_bytes
from attncompress.proxy.apis import Refusal
from attncompress.proxy.config import TOKEN_HEADER, ProxyConfig, as_address, is_loopback

PROJECT_HEADER = "openai-project"
"""Codex's built-in provider takes no header of ours, but fills this one from a variable: `TOKEN` or `TOKEN PROJECT`."""
_HOW = f"put /t/TOKEN at the start of the path, or send the header {TOKEN_HEADER}"
_PREFIX = re.compile(rb"/t/([^/]*)(.*)", re.DOTALL)
_HOST = re.compile(r"(?:\[([0-9a-f:.]+)\]|([^:\[\]]+))(?::\d*)?")


def owner_of(token: str) -> str:
    """The owner under which the store keeps the text of an access token's user."""
    return digest("owner", token)


def viewer(request: HTTPConnection) -> str:
    """The owner whose stored text this request may read. Any local user can reach loopback, so it takes a token."""
    if not request.state.has_token:
        raise Refusal(401, f"stored text needs a token, which `attncompress serve` prints: {_HOW}")
    return str(request.state.owner)


class Gate:
    """Refuses strangers, sets `request.state.owner`, and takes the token out of the request."""

    def __init__(self, app: ASGIApp, config: ProxyConfig) -> None:
        self._app = app
        self._owners = {token.encode(): owner_of(token) for token in config.tokens}
        if config.view_token and not config.tokens:
            self._owners[config.view_token.encode()] = ""
        self._needs_token = config.needs_token
        self._is_shared = not is_loopback(config.host)
        names = [config.host, *config.allowed_hosts]
        if self._is_shared:
            names.append(socket.gethostname())
        self._names = {name.lower() for name in names}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "lifespan":
            scope, token_in_path = _without_prefix(scope)
            request = HTTPConnection(scope)
            try:
                self._check_sender(request)
                scope = self._admit(request, token_in_path)
            except Refusal as refusal:
                return await refusal.response(request)(scope, receive, send)
        return await self._app(scope, receive, send)

    def _check_sender(self, request: HTTPConnection) -> None:
        """Refuse other sites' pages, which can reach loopback from their origin or by pointing their name at it."""
        host = request.headers.get("host", "").lower()
        found = _HOST.fullmatch(host)
        name = (found[1] or found[2]) if found else ""
        is_ours = name in self._names or is_loopback(name) or (self._is_shared and as_address(name))
        if not is_ours:
            raise Refusal(403, f"the host {name!r} is not this server's; if it should be, add --allow-host")
        for origin in request.headers.getlist("origin"):
            if origin.lower().partition("://")[2] != host:
                raise Refusal(403, "requests from other web origins are refused")

    def _admit(self, request: HTTPConnection, token_in_path: bytes | None) -> Scope:
        """The scope with which a request goes on: with its owner, and without any token."""
        scope = request.scope
        headers = request.headers
        token = token_in_path
        if token is None and headers.get(TOKEN_HEADER):
            token = to_bytes(headers[TOKEN_HEADER])
        owner = self._owner(_api_keys(headers) if token is None else [token])

        if owner is None and (token is not None or self._needs_token) and scope["path"] != "/health":
            raise Refusal(401, f"the access token is missing or wrong: {_HOW}")
        # An image or a link sends no Origin.
        if owner is None and headers.get("sec-fetch-site") in ("cross-site", "same-site"):
            raise Refusal(403, "requests from other web origins are refused")
        if scope["type"] == "websocket" or "websocket" in headers.get("upgrade", "").lower():
            raise Refusal(426, "WebSockets are not served; use HTTP")
        if self._holds_token(scope["raw_path"]) or self._holds_token(scope["query_string"]):
            raise Refusal(400, f"a token in this part of the URL would go upstream: {_HOW}")
        state = {**scope.get("state", {}), "owner": owner or "", "has_token": owner is not None}
        return {**scope, "headers": self._headers_without_tokens(request), "state": state}

    def _headers_without_tokens(self, request: HTTPConnection) -> list[tuple[bytes, bytes]]:
        kept = []
        for name, value in request.scope["headers"]:
            if name != TOKEN_HEADER.encode() and not self._holds_token(value):
                kept.append((name, value))
        token, _, project = to_bytes(request.headers.get(PROJECT_HEADER, "")).partition(b" ")
        if project and self._holds_token(token) and not self._holds_token(project):
            kept.append((PROJECT_HEADER.encode(), project))
        return kept

    def _owner(self, candidates: list[bytes]) -> str | None:
        """The owner of the first candidate that is one of our tokens."""
        for candidate in candidates:
            for token, owner in self._owners.items():
                if hmac.compare_digest(candidate, token):
                    return owner
        return None

    def _holds_token(self, value: bytes) -> bool:
        return any(token in value for token in self._owners)


def _api_keys(headers: Mapping[str, str]) -> list[bytes]:
    """The values that a client sends as its credentials. Any of them may be one of our tokens."""
    keys = [
        headers.get("authorization", "").rpartition(" ")[2],
        headers.get("x-api-key", ""),
        headers.get("x-goog-api-key", ""),
        headers.get(PROJECT_HEADER, "").partition(" ")[0],
    ]
    return [to_bytes(key) for key in keys]


def _without_prefix(scope: Scope) -> tuple[Scope, bytes | None]:
    """The scope without a leading /t/TOKEN, and that token. Some clients can set nothing but a base URL."""
    found = _PREFIX.fullmatch(scope["raw_path"])
    if found is None:
        return scope, None
    rest = found[2] or b"/"
    return {**scope, "raw_path": rest, "path": unquote(rest.decode("latin-1"))}, found[1]
