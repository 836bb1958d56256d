"""Which API a request calls, and an error in its words."""

import json
import re
from typing import NamedTuple

from starlette.requests import HTTPConnection
from starlette.responses import Response

from attncompress.formats import APIS
from attncompress.formats.api import Api, EndpointKind


class Endpoint(NamedTuple):
    """A route whose body holds a history."""

    api: Api
    kind: EndpointKind
    model: str | None = None
    """Where the path names it."""


_ENDPOINTS = {
    re.compile(f"{route}$"): Endpoint(api, kind) for api in APIS.values() for route, kind in api.routes.items()
}
_BEDROCK_ROUTE = re.compile(r"/model/.+/(?:invoke[a-z-]*|count-tokens)$|/(?:inference-profiles|foundation-models)\b")
_GOOGLE_ROUTE = re.compile(r"/v1internal\b|/publishers/[^/]+/models\b")


class Refusal(Exception):
    """The proxy answers this request itself."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status

    def response(self, request: HTTPConnection) -> Response:
        if request.scope.get("method") == "GET" and "text/html" in request.headers.get("accept", ""):
            from attncompress.display.render import render  # Only a browser needs jinja2.

            page = render("attncompress.proxy", "refusal.html", status=self.status, message=str(self))
            return Response(page.encode(errors="replace"), self.status, media_type="text/html")
        provider, endpoint = provider_of(request), endpoint_of(request)
        api = (
            endpoint.api if endpoint else next((api for api in APIS.values() if api.provider == provider), APIS["chat"])
        )
        body = api.error(self.status, f"attncompress: {self}")
        return Response(json.dumps(body), self.status, media_type="application/json")


def endpoint_of(request: HTTPConnection) -> Endpoint | None:
    path = request.scope["path"].rstrip("/")
    for route, endpoint in _ENDPOINTS.items():
        if found := route.search(path):
            return endpoint._replace(model=found.groupdict().get("model"))
    return None


def provider_of(request: HTTPConnection) -> str | None:
    """Whose API this is, if the route or the client shows it. A wrong guess would hand a key to the other provider."""
    if endpoint := endpoint_of(request):
        return endpoint.api.provider
    headers = request.headers
    agent, authorization = headers.get("user-agent", "").lower(), headers.get("authorization", "")
    # First, because Anthropic's clients call the clouds too, with the clouds' keys.
    if authorization.startswith("AWS4-") or _BEDROCK_ROUTE.search(request.scope["path"]):
        return "aws"
    if any(name.startswith("x-goog-") for name in headers) or _GOOGLE_ROUTE.search(request.scope["path"]):
        return "google"
    if "sk-ant-" in authorization or any(name == "x-api-key" or name.startswith("anthropic-") for name in headers):
        return "anthropic"
    if "claude" in agent or "anthropic" in agent:
        return "anthropic"
    return "openai" if "openai" in agent or "codex" in agent else None
