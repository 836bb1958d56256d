"""Which API a request calls, and how that API words an error."""

import json
from typing import Literal, NamedTuple

from starlette.requests import HTTPConnection
from starlette.responses import Response

Maker = Literal["anthropic", "openai"]


class Endpoint(NamedTuple):
    """A route whose body holds a history."""

    format: str
    purpose: Literal["reply", "count", "compact"]


_ENDPOINTS = {
    "/chat/completions": Endpoint("chat", "reply"),
    "/responses": Endpoint("responses", "reply"),
    "/responses/input_tokens": Endpoint("responses", "count"),
    "/responses/compact": Endpoint("responses", "compact"),
    "/messages": Endpoint("anthropic", "reply"),
    "/messages/count_tokens": Endpoint("anthropic", "count"),
}
_ANTHROPIC_ERRORS = {
    401: "authentication_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
}


class Refusal(Exception):
    """The proxy answers this request itself."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status

    def response(self, request: HTTPConnection) -> Response:
        message, kind = f"attncompress: {self}", "api_error" if self.status >= 500 else "invalid_request_error"
        if maker_of(request) == "anthropic":
            body = {"type": "error", "error": {"type": _ANTHROPIC_ERRORS.get(self.status, kind), "message": message}}
            return Response(json.dumps(body), self.status, media_type="application/json")
        error = {"message": message, "type": kind, "param": None, "code": None}
        return Response(json.dumps({"error": error}), self.status, media_type="application/json")


def endpoint_of(request: HTTPConnection) -> Endpoint | None:
    # Gateways put their own prefix first, so only the end counts. OpenAI's threads have messages too.
    path = request.scope["path"].rstrip("/")
    if "/threads/" in path:
        return None
    return next((endpoint for ending, endpoint in _ENDPOINTS.items() if path.endswith(ending)), None)


def maker_of(request: HTTPConnection) -> Maker | None:
    """Whose API this is, if the route or the client shows it. A wrong guess would hand a key to the other maker."""
    if endpoint := endpoint_of(request):
        return "anthropic" if endpoint.format == "anthropic" else "openai"
    headers = request.headers
    agent, authorization = headers.get("user-agent", "").lower(), headers.get("authorization", "")
    if "sk-ant-" in authorization or any(name == "x-api-key" or name.startswith("anthropic-") for name in headers):
        return "anthropic"
    if "claude" in agent or "anthropic" in agent:
        return "anthropic"
    return "openai" if "openai" in agent or "codex" in agent else None
