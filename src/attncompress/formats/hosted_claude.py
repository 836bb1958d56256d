"""Messages as Vertex and Bedrock serve it, with the model in the path."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from attncompress.formats.anthropic import Messages
from attncompress.formats.api import Body, EndpointKind
from attncompress.history.turns import Message


class _Hosted(Messages):
    def recognises(self, messages: Sequence[Message], body: Body) -> bool:
        """Only the route tells it from Messages."""
        return False

    def dropping_voided_thinking(self, body: Body, headers: Mapping[str, str]) -> tuple[Body, dict[str, str]]:
        """A cloud may lack that beta, and an unknown one is a 400. Voided thinking is left out instead."""
        return body, {}


class VertexClaude(_Hosted):
    name, provider = "vertex", "google"
    routes: ClassVar[Mapping[str, EndpointKind]] = {
        "/publishers/anthropic/models/count-tokens:rawPredict": "count",
        "/publishers/anthropic/models/(?P<model>[^/:]+):(?:rawPredict|streamRawPredict)": "reply",
    }


class BedrockClaude(_Hosted):
    name, provider = "bedrock", "aws"
    # Other providers' models take bodies of their own here. An ARN may stand for any.
    routes: ClassVar[Mapping[str, EndpointKind]] = {
        "/model/(?P<model>arn:.+|[^/]*claude[^/]*)/invoke(?:-with-response-stream)?": "reply"
    }

    def error(self, status: int, message: str) -> dict[str, Any]:
        return {"message": message}
