"""Where a request goes. Only its path and query come from the client."""

import ssl
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager, suppress

import anyio
import httpx
from anyio.to_thread import run_sync
from starlette.requests import Request

from attncompress.errors import SettingsError
from attncompress.proxy import clouds
from attncompress.proxy.apis import Refusal, endpoint_of, provider_of
from attncompress.proxy.config import ProxyConfig
from attncompress.proxy.signing import Scope, Signer, bedrock_scope

PROVIDERS: dict[str, str] = {"anthropic": "https://api.anthropic.com", "openai": "https://api.openai.com/v1"}
CONNECT_SECONDS = 30.0
KEEP_ALIVE_SECONDS = 30.0
MOST_KEPT_ALIVE = 64

_READING_METHODS = ("GET", "HEAD", "OPTIONS")
_DROPPED = (httpx.ReadError, httpx.WriteError, httpx.RemoteProtocolError)
_HOP_BY_HOP = {
    b"connection", b"keep-alive", b"proxy-authenticate", b"proxy-authorization", b"proxy-connection", b"te",
    b"trailer", b"transfer-encoding", b"upgrade", b"host", b"expect",
}  # fmt: skip


class Upstream:
    """Sends requests to the providers, and never sends twice one that may be billed or change something.

    A server may drop a kept-alive connection just as it is used again, and nothing then shows whether it has acted on
    the request. So only a request that is safe to repeat goes on such a connection. Any other gets a new one.
    """

    def __init__(self, config: ProxyConfig, transport: httpx.AsyncBaseTransport | None = None) -> None:
        self._config, self._signer = config, Signer()
        try:
            tls = httpx.create_ssl_context()
            self._kept_alive = _client(transport, tls, idle_connections=MOST_KEPT_ALIVE)
            self._single_use = _client(transport, tls, idle_connections=0)
        except (ImportError, ValueError, OSError, httpx.InvalidURL) as error:
            raise SettingsError(f"check the variables HTTPS_PROXY, ALL_PROXY and SSL_CERT_FILE: {error}") from None

    @asynccontextmanager
    async def call(
        self, request: Request, headers: httpx.Headers, content: bytes | AsyncIterator[bytes]
    ) -> AsyncIterator[httpx.Response]:
        """The reply, with its body unread. Leaving before its end closes the connection, which cancels the call."""
        url = self.url_for(request)
        # Built apart from the client, which would add its own headers and other users' cookies.
        outgoing = httpx.Request(request.method, url, headers=headers, content=content)
        if scope := self.signing_scope(request):
            await run_sync(self._signer.sign, outgoing, scope, abandon_on_cancel=True)
        try:
            reply = await self._send(outgoing, is_repeatable=isinstance(content, bytes) and _only_reads(request))
        except httpx.TransportError as error:
            raise Refusal(502, f"no answer from {url.netloc.decode()}: {_reason(error)}") from error
        if scope and reply.status_code in (401, 403):
            self._signer.forget(scope)
        try:
            yield reply
        finally:
            with anyio.CancelScope(shield=True):
                await reply.aclose()

    def signing_scope(self, request: Request) -> Scope | None:
        """None unless we sign this request again. Its body must then be given whole."""
        return bedrock_scope(request) if self._config.sign_aws and provider_of(request) == "aws" else None

    def url_for(self, request: Request) -> httpx.URL:
        path = request.scope["raw_path"]
        if not path.startswith(b"/") or ".." in request.scope["path"].replace("\\", "/").split("/"):
            raise Refusal(400, "the path must start with / and hold no ..")
        provider = provider_of(request) or self._likely_provider(request)
        base = httpx.URL(
            upstream_of(self._config, provider) if provider in PROVIDERS else self._cloud(request, provider)
        )
        prefix = base.raw_path.partition(b"?")[0].rstrip(b"/")
        # An OpenAI base URL ends with the API's version, however that is spelled. Anthropic's usually does not.
        if path.startswith(b"/v1/") and prefix and (provider == "openai" or prefix.endswith(b"/v1")):
            path = path.removeprefix(b"/v1")
        query = b"&".join(dict.fromkeys(filter(None, (base.query, request.scope["query_string"]))))
        try:
            return base.copy_with(raw_path=prefix + path + (b"?" + query if query else b""))
        except (httpx.InvalidURL, UnicodeDecodeError):
            raise Refusal(400, "the URL is not valid") from None

    async def close(self) -> None:
        await self._kept_alive.aclose()
        await self._single_use.aclose()

    async def _send(self, outgoing: httpx.Request, *, is_repeatable: bool) -> httpx.Response:
        if is_repeatable:
            with suppress(*_DROPPED):
                return await self._kept_alive.send(outgoing, stream=True)
        return await self._single_use.send(outgoing, stream=True)

    def _cloud(self, request: Request, provider: str) -> str:
        path, scope = request.scope["path"], bedrock_scope(request)
        own = clouds.google(path) if provider == "google" else scope and clouds.bedrock(scope.region)
        if not (url := self._config.upstream or own):
            raise Refusal(404, "cannot tell which region this request is for; name its server with --upstream")
        # Claude Code lists models through the same base URL, but AWS has another server for that.
        is_listing = path.startswith(("/inference-profiles", "/foundation-models"))
        return url.replace("://bedrock-runtime.", "://bedrock.") if is_listing and ".amazonaws.com" in url else url

    def _likely_provider(self, request: Request) -> str:
        config = self._config
        if config.anthropic_upstream and not (config.openai_upstream or config.upstream):
            return "anthropic"
        has_key = request.headers.get("authorization", "").startswith("Bearer sk-")
        if config.upstream or config.openai_upstream or has_key:
            return "openai"
        raise Refusal(404, "cannot tell whose API this route belongs to; name one with --upstream")


def upstream_of(config: ProxyConfig, provider: str) -> str:
    own = config.anthropic_upstream if provider == "anthropic" else config.openai_upstream
    return own or config.upstream or PROVIDERS[provider]


def end_to_end(headers: Iterable[tuple[bytes, bytes]]) -> list[tuple[bytes, bytes]]:
    """Without the headers that describe one connection."""
    pairs = [(name.lower(), value) for name, value in headers]
    named = {word.strip().lower() for name, value in pairs if name == b"connection" for word in value.split(b",")}
    return [(name, value) for name, value in pairs if name not in _HOP_BY_HOP and name not in named]


def _client(
    transport: httpx.AsyncBaseTransport | None, tls: ssl.SSLContext, *, idle_connections: int
) -> httpx.AsyncClient:
    # A model may think for an hour. The client decides how long to wait, and hanging up cancels the call.
    timeout = httpx.Timeout(None, connect=CONNECT_SECONDS)
    limits = httpx.Limits(
        max_connections=None, max_keepalive_connections=idle_connections, keepalive_expiry=KEEP_ALIVE_SECONDS
    )
    return httpx.AsyncClient(timeout=timeout, limits=limits, transport=transport, verify=tls)


def _only_reads(request: Request) -> bool:
    """Whether a request is free and changes nothing, as a list of models or a count of tokens is."""
    if request.method in _READING_METHODS:
        return True
    endpoint = endpoint_of(request)
    return request.method == "POST" and endpoint is not None and endpoint.kind == "count"


def _reason(error: httpx.TransportError) -> str:
    # This one quotes the header that it rejects, which may be a key.
    return (
        "a header is not valid" if isinstance(error, httpx.LocalProtocolError) else str(error) or type(error).__name__
    )
