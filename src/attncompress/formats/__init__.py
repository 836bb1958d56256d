"""The three wire formats, behind one view of a history."""

from collections.abc import Mapping, Sequence
from typing import Any

from pydantic import BaseModel

from attncompress.errors import FormatError
from attncompress.formats import anthropic, chat, responses
from attncompress.formats.assemble import Events, assemble
from attncompress.formats.caching import read_caching
from attncompress.formats.events import joined_text, parts
from attncompress.formats.request import Request
from attncompress.history.turns import Message

__all__ = ["FORMATS", "Request", "parse"]

FORMATS: dict[str, Events] = {"chat": chat.events, "responses": responses.events, "anthropic": anthropic.events}

_ROLES = ("system", "developer", "user", "assistant", "tool", "function")
_ANTHROPIC_BLOCKS = ("tool_use", "tool_result", "thinking", "redacted_thinking")
_FOREIGN_BLOCKS = {"toolUse", "toolResult", "functionCall", "functionResponse", "tool-call", "tool-result"}
_EXPECTED = "expected OpenAI Chat Completions, OpenAI Responses or Anthropic Messages"


def parse(payload: Any, format: str | None = None) -> Request:
    """Read a message list, or a request body with `messages` or `input`."""
    if format is not None and format not in FORMATS:
        raise FormatError(f"unknown format {format!r}; the formats are {', '.join(FORMATS)}")
    body = payload if isinstance(payload, Mapping) else None
    field = "input" if body is not None and "input" in body and "messages" not in body else "messages"
    given = payload if body is None else body.get(field)
    if field == "input" and isinstance(given, str):
        given = [{"role": "user", "content": given}]
    if not isinstance(given, list | tuple):
        raise FormatError("unknown format: expected a list of messages, or an object with `messages` or `input`")
    messages = [_as_message(item, position) for position, item in enumerate(given)]
    _refuse_foreign(messages)
    format = format or ("responses" if field == "input" else _detect(messages, body or {}))
    system = joined_text(body.get("system") or body.get("instructions")) if body else ""
    history = assemble(messages, FORMATS[format], system)
    return Request(messages, format, history, read_caching(messages, body, format), body, field)


def _as_message(item: Any, position: int) -> Message:
    """Agents often append the SDKs' own reply objects to their history. Those become the dicts that the SDKs send."""
    message = _plain(item)
    if not isinstance(message, dict) or not (message.get("role") or message.get("type") or message.get("id")):
        raise FormatError(f"unknown format: message {position} is not an object with a role or a type; {_EXPECTED}")
    for field in ("content", "tool_calls"):
        if isinstance(value := message.get(field), list) and any(isinstance(part, BaseModel) for part in value):
            message = {**message, field: [_plain(part) for part in value]}
    return message


def _plain(value: Any) -> Any:
    if not isinstance(value, BaseModel):
        return value
    omitted = getattr(value, "__api_exclude__", None)
    return value.model_dump(mode="json", by_alias=True, exclude_unset=True, exclude=omitted)


def _refuse_foreign(messages: Sequence[Message]) -> None:
    """Other formats have roles and contents too. Read as one of ours, their results would pass for nothing."""
    for position, message in enumerate(messages):
        if "parts" in message and "content" not in message:
            raise FormatError(f"unknown format: message {position} has `parts`, as Gemini's do; {_EXPECTED}")
        for _, block in parts(message.get("content")):
            if found := _FOREIGN_BLOCKS.intersection([str(block["type"])] if "type" in block else block):
                raise FormatError(f"unknown format: message {position} has a `{min(found)}` block; {_EXPECTED}")


def _detect(messages: Sequence[Message], body: Mapping[str, Any]) -> str:
    blocks = {str(block.get("type")) for message in messages for _, block in parts(message.get("content"))}
    if "None" in blocks:
        raise FormatError(f"unknown format: a content block has no type, as in Bedrock's Converse; {_EXPECTED}")
    if any(message.get("role") in ("tool", "function") or message.get("tool_calls") for message in messages):
        return "chat"
    if blocks.intersection(_ANTHROPIC_BLOCKS) or "system" in body:
        return "anthropic"
    if messages and not any(message.get("role") in _ROLES or "call_id" in message for message in messages):
        raise FormatError(f"unknown format: no message has a role that we know; {_EXPECTED}")
    if blocks & {"input_text", "output_text"} or any("role" not in message for message in messages):
        return "responses"
    return "chat"
