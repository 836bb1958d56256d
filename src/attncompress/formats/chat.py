"""OpenAI Chat Completions, and what gateways add to it."""

from collections.abc import Iterator, Mapping, Sequence
from typing import ClassVar

from attncompress.billing.prices import Usage
from attncompress.formats.api import EMPTY_REPLY, SYSTEM_ROLES, Api, Body, EndpointKind
from attncompress.formats.events import (
    Event,
    Instruction,
    Returned,
    Said,
    UserText,
    dig,
    is_only_text,
    joined_text,
    make_call,
    parts,
    texts,
)
from attncompress.history.turns import Message

_ENCRYPTED_THINKING = ("redacted_thinking", "reasoning.encrypted")
_THINKING_FIELDS = ("thinking_blocks", "reasoning_details", "reasoning_content", "reasoning")
_REPLY_FIELDS = ("content", "tool_calls", "function_call", "refusal", "audio")
_THINKING_BLOCKS = ("thinking", "redacted_thinking", "reasoning")
# Frameworks repeat a reply's calls among its blocks.
_PLAIN_REPLY_BLOCKS = ("text", "output_text", "tool_use", "tool_call", "function_call", *_THINKING_BLOCKS)


class Chat(Api):
    name = "chat"
    provider = "openai"
    routes: ClassVar[Mapping[str, EndpointKind]] = {"/chat/completions": "reply"}

    def recognises(self, messages: Sequence[Message], body: Body) -> bool:
        return any(message.get("role") in ("tool", "function") or message.get("tool_calls") for message in messages)

    def events(self, message: Message, position: int) -> Iterator[Event]:
        role = message.get("role")
        content = message.get("content")
        if role in SYSTEM_ROLES:
            yield Instruction(joined_text(content))
        elif role == "assistant":
            yield Said(text=joined_text(content), signed=_has_signed_thinking(message))
            for _, call in parts(message.get("tool_calls")):
                inner = call.get("function") or call.get("custom")
                if isinstance(inner, dict):
                    arguments = inner.get("arguments", inner.get("input"))
                    yield Said(call=make_call(inner.get("name"), arguments), call_id=call.get("id"))
            legacy_call = message.get("function_call")
            if isinstance(legacy_call, dict):
                yield Said(call=make_call(legacy_call.get("name"), legacy_call.get("arguments")))
        elif role in ("tool", "function"):
            for text, path in texts(content, (position, "content")):
                yield Returned(text=text, path=path, call_id=message.get("tool_call_id"))
        elif role == "user":
            for text, path in texts(content, (position, "content")):
                yield UserText(text, path)

    def without_thinking(self, messages: Sequence[Message], body: Body) -> Iterator[Message]:
        for position, message in enumerate(messages):
            kept = _without_thinking(message) if message.get("role") == "assistant" else message
            if kept == message:
                yield message
            elif any(kept.get(field) for field in _REPLY_FIELDS):
                yield kept
            elif position and messages[position - 1].get("role") == "system":
                # Claude refuses a system message that no reply follows.
                yield {**kept, "content": EMPTY_REPLY}

    def is_plain(self, message: Message) -> bool:
        content = message.get("content")
        if message.get("role") != "assistant":
            return is_only_text(content)
        return not message.get("audio") and all(block.get("type") in _PLAIN_REPLY_BLOCKS for _, block in parts(content))

    def usage(self, counts: Mapping[str, int]) -> Usage | None:
        if "prompt_tokens" not in counts:
            return None
        names = ("cache_read_input_tokens", "cached_tokens", "prompt_cache_hit_tokens")
        read = next((counts[name] for name in names if name in counts), None)
        written = counts.get("cache_creation_input_tokens", counts.get("cache_write_tokens", 0))
        # Some providers count reasoning in the total only.
        output = max(counts.get("completion_tokens", 0), counts.get("total_tokens", 0) - counts["prompt_tokens"])
        long_written = counts.get("ephemeral_1h_input_tokens")
        return Usage(
            input=counts["prompt_tokens"], read=read, written=written, output=output, long_written=long_written
        )


def _has_signed_thinking(message: Message) -> bool:
    # LiteLLM carries signed thinking in thinking_blocks, and OpenRouter in reasoning_details.
    for field in ("thinking_blocks", "reasoning_details", "content"):
        for _, block in parts(message.get(field)):
            if block.get("signature") or block.get("type") in _ENCRYPTED_THINKING:
                return True
    return False


def _without_thinking(message: Message) -> Message:
    kept = {key: value for key, value in message.items() if key not in _THINKING_FIELDS}
    if isinstance(message.get("content"), list):
        kept["content"] = [part for part in message["content"] if dig(part, "type") not in _THINKING_BLOCKS]
    return kept
