"""Recall at a gateway, for a client that has no `expand`: we add the tool, and answer it before the client sees."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel

from attncompress.billing.models import family_of
from attncompress.formats.events import make_call, parts
from attncompress.history.turns import Message
from attncompress.recall import tool

_FUNCTION = {"name": tool.NAME, "description": tool.DESCRIPTION, "parameters": tool.SCHEMA}
DECLARATIONS: dict[str, dict[str, Any]] = {
    "chat": {"type": "function", "function": _FUNCTION},
    "responses": {"type": "function", **_FUNCTION, "strict": False},
    "anthropic": {"name": tool.NAME, "description": tool.DESCRIPTION, "input_schema": tool.SCHEMA},
}

_FREE_CHOICE = (None, "auto", {"type": "auto"})


def are_possible(body: Mapping[str, Any], models: Sequence[str]) -> bool:
    """Whether we can add `expand` to this request, and answer its calls without the client's knowing.

    A stream would show the call to the client. Bound thinking would need the hidden turn in every later request.
    """
    names = [_name(declared) for _, declared in parts(body.get("tools"))]
    may_think = [model for model in models if "claude" in model.lower() or body.get("thinking")]
    return (
        bool(names)
        and tool.NAME not in names
        and not (body.get("stream") or body.get("background"))
        and body.get("n") in (None, 1)
        and body.get("tool_choice") in _FREE_CHOICE
        and not any(family_of(model).binds for model in may_think)
    )


def without_expand(tools: Sequence[Message]) -> list[Message]:
    return [declared for declared in tools if _name(declared) != tool.NAME]


@dataclass(frozen=True)
class Reply:
    """A model's reply without its calls to the client's tools. It can make those again once it has the text."""

    format: str
    messages: list[Message]
    calls: list[Message]

    def answered(self, answer: Callable[[Mapping[str, Any]], tool.Answer]) -> list[Message]:
        """The reply and its results, to follow the history."""
        answers = [(call, answer(_arguments(call))) for call in self.calls]
        results: list[Message]
        if self.format == "chat":
            results = [{"role": "tool", "tool_call_id": call["id"], "content": found.text} for call, found in answers]
        elif self.format == "responses":
            results = [
                {"type": "function_call_output", "call_id": call["call_id"], "output": found.text}
                for call, found in answers
            ]
        else:
            blocks = [
                {"type": "tool_result", "tool_use_id": call["id"], "content": found.text, "is_error": found.failed}
                for call, found in answers
            ]
            results = [{"role": "user", "content": blocks}]
        return [*self.messages, *results]


def recalling_reply(response: Any) -> Reply | None:
    """The reply in a response, if it calls `expand`. The response has the provider's format, not the client's."""
    body = response.model_dump(exclude_none=True) if isinstance(response, BaseModel) else response
    if "choices" in body:
        message = body["choices"][0]["message"]
        calls = [call for call in message.get("tool_calls") or () if _name(call) == tool.NAME]
        return Reply(format="chat", messages=[{**message, "tool_calls": calls}], calls=calls) if calls else None
    items = body.get("output") or body.get("content") or []
    kept = [item for item in items if not _is_call(item) or _name(item) == tool.NAME]
    calls = [item for item in kept if _is_call(item)]
    if not calls:
        return None
    if "output" in body:
        return Reply(format="responses", messages=kept, calls=calls)
    return Reply(format="anthropic", messages=[{"role": "assistant", "content": kept}], calls=calls)


def _is_call(item: Message) -> bool:
    return "call_id" in item or item.get("type") == "tool_use"


def _name(entry: Message) -> Any:
    function = entry.get("function")
    return (function if isinstance(function, dict) else entry).get("name")


def _arguments(call: Message) -> dict[str, Any]:
    inner = call.get("function", call)
    return make_call(tool.NAME, inner.get("arguments", inner.get("input"))).arguments
