"""Who may use the proxy, and whose text they see."""

import hmac
import re
import socket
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
        self._shared = not is_loopback(config.host)
        names = [config.host, *config.allowed_hosts, *([socket.gethostname()] if self._shared else [])]
        self._names = {name.lower() for name in names}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "lifespan":
            scope, in_path = _without_prefix(scope)
            request = HTTPConnection(scope)
            try:
                self._check_sender(request)
                scope = self._admit(request, in_path)
            except Refusal as refusal:
                return await refusal.response(request)(scope, receive, send)
        return await self._app(scope, receive, send)

    def _check_sender(self, request: HTTPConnection) -> None:
        """A web page can reach loopback from another origin, or by pointing its own name at us."""
        host = request.headers.get("host", "").lower()
        name = (found[1] or found[2]) if (found := _HOST.fullmatch(host)) else ""
        if not (name in self._names or is_loopback(name) or (self._shared and as_address(name))):
            raise Refusal(403, f"the host {name!r} is not this server's; if it should be, add --allow-host")
        if any(origin.lower().partition("://")[2] != host for origin in request.headers.getlist("origin")):
            raise Refusal(403, "requests from other web origins are refused")

    def _admit(self, request: HTTPConnection, in_path: bytes | None) -> Scope:
        scope, headers = request.scope, request.headers
        given = in_path if in_path is not None else to_bytes(headers.get(TOKEN_HEADER, "")) or None
        in_project, _, project = headers.get(PROJECT_HEADER, "").partition(" ")
        keys = (headers.get(name, "") for name in ("x-api-key", "x-goog-api-key"))
        as_key = (headers.get("authorization", "").rpartition(" ")[2], *keys, in_project)
        owner = self._owner([given] if given is not None else [to_bytes(key) for key in as_key])
        if owner is None and (given is not None or self._needs_token) and scope["path"] != "/health":
            raise Refusal(401, f"the access token is missing or wrong: {_HOW}")
        # An image or a link sends no Origin.
        if owner is None and headers.get("sec-fetch-site") in ("cross-site", "same-site"):
            raise Refusal(403, "requests from other web origins are refused")
        if scope["type"] == "websocket" or "websocket" in headers.get("upgrade", "").lower():
            raise Refusal(426, "WebSockets are not served; use HTTP")
        if any(map(self._holds_token, (scope["raw_path"], scope["query_string"]))):
            raise Refusal(400, f"a token in this part of the URL would go upstream: {_HOW}")
        kept = [
            pair for pair in scope["headers"] if pair[0] != TOKEN_HEADER.encode() and not self._holds_token(pair[1])
        ]
        if project and self._holds_token(to_bytes(in_project)) and not self._holds_token(to_bytes(project)):
            kept.append((PROJECT_HEADER.encode(), to_bytes(project)))
        state = {**scope.get("state", {}), "owner": owner or "", "has_token": owner is not None}
        return {**scope, "headers": kept, "state": state}

    def _owner(self, candidates: list[bytes]) -> str | None:
        pairs = ((given, token) for given in candidates for token in self._owners)
        return next((self._owners[token] for given, token in pairs if hmac.compare_digest(given, token)), None)

    def _holds_token(self, value: bytes) -> bool:
        return any(token in value for token in self._owners)


def _without_prefix(scope: Scope) -> tuple[Scope, bytes | None]:
    """Clients that can set nothing but a base URL carry the token as /t/TOKEN."""
    if not (found := _PREFIX.fullmatch(scope["raw_path"])):
        return scope, None
    rest = found[2] or b"/"
    return {**scope, "raw_path": rest, "path": unquote(rest.decode("latin-1"))}, found[1]
