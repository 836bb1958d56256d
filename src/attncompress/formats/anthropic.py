"""Anthropic Messages. Results of server tools and MCP connectors are the provider's own, and stay."""

from collections.abc import Iterator

from attncompress.formats.events import (
    Event,
    Instruction,
    Returned,
    Said,
    UserText,
    is_by_program,
    joined_text,
    make_call,
    parts,
    texts,
)
from attncompress.history.turns import Message


def events(message: Message, position: int) -> Iterator[Event]:
    role, content = message.get("role"), message.get("content")
    if role == "system":
        yield Instruction(joined_text(content))
    elif role == "assistant":
        yield Said(joined_text(content))
        for _, block in parts(content):
            if block.get("type") == "tool_use":
                call = make_call(block.get("name"), block.get("input"), is_by_program(block))
                yield Said(call=call, call_id=block.get("id"))
            elif block.get("type") == "redacted_thinking" or block.get("signature"):
                yield Said(signed=True)
    elif role == "user":
        for index, block in parts(content):
            if block.get("type") == "tool_result":
                for text, path in texts(block.get("content"), (position, "content", index, "content")):
                    yield Returned(text, path, block.get("tool_use_id"), failed=bool(block.get("is_error")))
        yield from (UserText(text, path) for text, path in texts(content, (position, "content")))
