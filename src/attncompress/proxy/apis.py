"""Which API and provider a request is for, and how the proxy refuses one in that API's words."""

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
    """The model, if the path names it."""


_ENDPOINTS = {
    re.compile(f"{route}$"): Endpoint(api, kind) for api in APIS.values() for route, kind in api.routes.items()
}
_BEDROCK_ROUTE = re.compile(r"/model/.+/(?:invoke[a-z-]*|count-tokens)$|/(?:inference-profiles|foundation-models)\b")
_GOOGLE_ROUTE = re.compile(r"/v1internal\b|/publishers/[^/]+/models\b")


class Refusal(Exception):
    """An error that the proxy answers itself, with this HTTP status, in place of a reply from the provider."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status

    def response(self, request: HTTPConnection) -> Response:
        """The refusal as a page for a browser, or else as an error in the shape that the client expects."""
        if request.scope.get("method") == "GET" and "text/html" in request.headers.get("accept", ""):
            from attncompress.display.render import render  # Only a browser needs jinja2.

            page = render("attncompress.proxy", "refusal.html", status=self.status, message=str(self))
            return Response(page.encode(errors="replace"), self.status, media_type="text/html")
        body = _api_of(request).error(self.status, f"attncompress: {self}")
        return Response(json.dumps(body), self.status, media_type="application/json")


def endpoint_of(request: HTTPConnection) -> Endpoint | None:
    """The endpoint that a request calls, or None if its route holds no history."""
    path = request.scope["path"].rstrip("/")
    for route, endpoint in _ENDPOINTS.items():
        found = route.search(path)
        if found:
            return endpoint._replace(model=found.groupdict().get("model"))
    return None


def provider_of(request: HTTPConnection) -> str | None:
    """The provider that a request is for, if its route or its client shows it.

    There is no guess, because a wrong one would hand a key to another provider.
    """
    endpoint = endpoint_of(request)
    if endpoint:
        return endpoint.api.provider
    headers = request.headers
    agent = headers.get("user-agent", "").lower()
    authorization = headers.get("authorization", "")
    # The clouds come first, because Anthropic's clients call the clouds too, with the clouds' keys.
    if authorization.startswith("AWS4-") or _BEDROCK_ROUTE.search(request.scope["path"]):
        return "aws"
    if any(name.startswith("x-goog-") for name in headers) or _GOOGLE_ROUTE.search(request.scope["path"]):
        return "google"
    if "sk-ant-" in authorization or any(name == "x-api-key" or name.startswith("anthropic-") for name in headers):
        return "anthropic"
    if "claude" in agent or "anthropic" in agent:
        return "anthropic"
    if "openai" in agent or "codex" in agent:
        return "openai"
    return None


def _api_of(request: HTTPConnection) -> Api:
    """The API whose errors a request's client most likely understands."""
    endpoint = endpoint_of(request)
    if endpoint:
        return endpoint.api
    provider = provider_of(request)
    return next((api for api in APIS.values() if api.provider == provider), APIS["chat"])
