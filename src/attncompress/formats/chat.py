"""OpenAI Chat Completions."""

from collections.abc import Iterator

from attncompress.formats.events import (
    Event,
    Instruction,
    Returned,
    Said,
    UserText,
    joined_text,
    make_call,
    parts,
    texts,
)
from attncompress.history.turns import Message

_SEALED = ("redacted_thinking", "reasoning.encrypted")


def events(message: Message, position: int) -> Iterator[Event]:
    role, content = message.get("role"), message.get("content")
    if role in ("system", "developer"):
        yield Instruction(joined_text(content))
    elif role == "assistant":
        yield Said(joined_text(content), signed=_signed(message))
        for _, call in parts(message.get("tool_calls")):
            if isinstance(inner := call.get("function") or call.get("custom"), dict):
                arguments = inner.get("arguments", inner.get("input"))
                yield Said(call=make_call(inner.get("name"), arguments), call_id=call.get("id"))
        if isinstance(legacy := message.get("function_call"), dict):
            yield Said(call=make_call(legacy.get("name"), legacy.get("arguments")))
    elif role in ("tool", "function"):
        for text, path in texts(content, (position, "content")):
            yield Returned(text, path, message.get("tool_call_id"))
    elif role == "user":
        yield from (UserText(text, path) for text, path in texts(content, (position, "content")))


def _signed(message: Message) -> bool:
    """Gateways carry signed thinking in this format: LiteLLM in thinking_blocks, OpenRouter in reasoning_details."""
    fields = ("thinking_blocks", "reasoning_details", "content")
    blocks = (block for name in fields for _, block in parts(message.get(name)))
    return any(block.get("signature") or block.get("type") in _SEALED for block in blocks)
