"""Leave out the model's thinking, wherever a format keeps it."""

from collections.abc import Iterator, Sequence

from attncompress.history.turns import Message

_FIELDS = ("thinking_blocks", "reasoning_details", "reasoning_content", "reasoning")
_BLOCKS = ("thinking", "redacted_thinking", "reasoning")


def without_thinking(messages: Sequence[Message], stored: bool) -> Iterator[Message]:
    """`stored`: OpenAI looks items up by their ids, and refuses one that it knows to follow missing reasoning."""
    follows_reasoning = False
    for message in messages:
        if message.get("type") == "reasoning":
            follows_reasoning = True
            continue
        is_reply = message.get("role") == "assistant"
        follows_reasoning &= is_reply or message.get("type") in ("function_call", "custom_tool_call")
        unwanted = (*_FIELDS * is_reply, *("id",) * (stored and follows_reasoning))
        kept = {key: value for key, value in message.items() if key not in unwanted}
        if is_reply and isinstance(content := message.get("content"), list) and content:
            kept["content"] = [part for part in content if not (isinstance(part, dict) and part.get("type") in _BLOCKS)]
            if not (kept["content"] or kept.get("tool_calls")):
                continue
        yield message if kept == message else kept
