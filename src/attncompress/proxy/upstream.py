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
_CONNECTION_DROPPED = (httpx.ReadError, httpx.WriteError, httpx.RemoteProtocolError)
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
        self._config = config
        self._signer = Signer()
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
        """Send a request on, and give its reply with the body unread.

        Leaving the block before the reply's end closes the connection, which cancels the call.
        """
        url = self.url_for(request)
        # Built apart from the client, which would add its own headers and other users' cookies.
        outgoing = httpx.Request(request.method, url, headers=headers, content=content)
        scope = self.signing_scope(request)
        if scope:
            await run_sync(self._signer.sign, outgoing, scope, abandon_on_cancel=True)
        is_repeatable = isinstance(content, bytes) and _only_reads(request)
        try:
            reply = await self._send(outgoing, is_repeatable=is_repeatable)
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
        """The scope of a request's AWS signature, if the proxy signs it again. `call` then needs the whole body."""
        if self._config.sign_aws and provider_of(request) == "aws":
            return bedrock_scope(request)
        return None

    def url_for(self, request: Request) -> httpx.URL:
        """The provider's URL for a request: the configured or default base URL, with the request's path and query."""
        path = request.scope["raw_path"]
        if not path.startswith(b"/") or ".." in request.scope["path"].replace("\\", "/").split("/"):
            raise Refusal(400, "the path must start with / and hold no ..")
        provider = provider_of(request) or self._likely_provider(request)
        if provider in PROVIDERS:
            base = httpx.URL(upstream_of(self._config, provider))
        else:
            base = httpx.URL(self._cloud_url(request, provider))
        prefix = base.raw_path.partition(b"?")[0].rstrip(b"/")
        # An OpenAI base URL ends with the API's version, however that is spelled. Anthropic's usually does not.
        if path.startswith(b"/v1/") and prefix and (provider == "openai" or prefix.endswith(b"/v1")):
            path = path.removeprefix(b"/v1")
        target = prefix + path
        queries = [query for query in (base.query, request.scope["query_string"]) if query]
        if queries:
            target += b"?" + b"&".join(dict.fromkeys(queries))
        try:
            return base.copy_with(raw_path=target)
        except (httpx.InvalidURL, UnicodeDecodeError):
            raise Refusal(400, "the URL is not valid") from None

    async def close(self) -> None:
        await self._kept_alive.aclose()
        await self._single_use.aclose()

    async def _send(self, outgoing: httpx.Request, *, is_repeatable: bool) -> httpx.Response:
        if is_repeatable:
            with suppress(*_CONNECTION_DROPPED):
                return await self._kept_alive.send(outgoing, stream=True)
        return await self._single_use.send(outgoing, stream=True)

    def _cloud_url(self, request: Request, provider: str) -> str:
        """The base URL for a request to Google or AWS: the configured one, or else that of the request's region."""
        path = request.scope["path"]
        url = self._config.upstream
        if not url and provider == "google":
            url = clouds.google(path)
        elif not url:
            scope = bedrock_scope(request)
            url = clouds.bedrock(scope.region) if scope else None
        if not url:
            raise Refusal(404, "cannot tell which region this request is for; name its server with --upstream")
        # Claude Code lists models through the same base URL, but AWS has another server for that.
        is_listing = path.startswith(("/inference-profiles", "/foundation-models"))
        if is_listing and ".amazonaws.com" in url:
            return url.replace("://bedrock-runtime.", "://bedrock.")
        return url

    def _likely_provider(self, request: Request) -> str:
        """The provider for a request that does not show its own, going by the configured upstreams and its key."""
        config = self._config
        if config.anthropic_upstream and not (config.openai_upstream or config.upstream):
            return "anthropic"
        has_key = request.headers.get("authorization", "").startswith("Bearer sk-")
        if config.upstream or config.openai_upstream or has_key:
            return "openai"
        raise Refusal(404, "cannot tell whose API this route belongs to; name one with --upstream")


def upstream_of(config: ProxyConfig, provider: str) -> str:
    """The base URL for "anthropic" or "openai": the provider's own setting, the common one, or the default."""
    own = config.anthropic_upstream if provider == "anthropic" else config.openai_upstream
    return own or config.upstream or PROVIDERS[provider]


def end_to_end(headers: Iterable[tuple[bytes, bytes]]) -> list[tuple[bytes, bytes]]:
    """The headers to pass on, with their names in lower case: all but those that describe one connection."""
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
    """Why a request could not be sent, in words that are safe to show."""
    if isinstance(error, httpx.LocalProtocolError):
        # The error's own text quotes the header that it rejects, which may be a key.
        return "a header is not valid"
    return str(error) or type(error).__name__
