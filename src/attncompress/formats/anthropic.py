"""Anthropic Messages. Results of server tools and MCP connectors are the provider's own, and stay."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar

from attncompress.billing.prices import Usage
from attncompress.formats.api import Api, Body, Caching, EndpointKind, cache_controls
from attncompress.formats.chat import Chat
from attncompress.formats.events import (
    Event,
    Instruction,
    Returned,
    Said,
    UserText,
    block_types,
    dig,
    is_by_program,
    joined_text,
    make_call,
    parts,
    texts,
)
from attncompress.history.turns import Message

MOST_BREAKPOINTS = 4
BINDING_BETA = "thinking-binding-controls-2026-08-01"

_ERRORS = {401: "authentication_error", 403: "permission_error", 404: "not_found_error", 413: "request_too_large"}


class Messages(Api):
    name = provider = "anthropic"
    # OpenAI's threads have messages too.
    routes: ClassVar[Mapping[str, EndpointKind]] = {
        r"^(?!.*/threads/).*/messages": "reply",
        "/messages/count_tokens": "count",
    }

    def recognises(self, messages: Sequence[Message], body: Body) -> bool:
        own = {"tool_use", "tool_result", "thinking", "redacted_thinking"}
        return "system" in body or not own.isdisjoint(block_types(messages))

    def events(self, message: Message, position: int) -> Iterator[Event]:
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

    def without_thinking(self, messages: Sequence[Message], body: Body) -> Iterator[Message]:
        return Chat().without_thinking(messages, body)

    def usage(self, counts: Mapping[str, int]) -> Usage | None:
        if "input_tokens" not in counts:
            return None
        read, written = counts.get("cache_read_input_tokens"), counts.get("cache_creation_input_tokens", 0)
        return Usage(counts["input_tokens"] + (read or 0) + written, read, written, counts.get("output_tokens", 0))

    def error(self, status: int, message: str) -> dict[str, Any]:
        kind = _ERRORS.get(status) or super().error(status, message)["error"]["type"]
        return {"type": "error", "error": {"type": kind, "message": message}}

    def caching(self, breakpoints: Sequence[dict[str, Any]], body: Body, model: str | None) -> Caching:
        caching = super().caching(breakpoints, body, model)
        # Without the body, we cannot see how many breakpoints are taken.
        if not (body and (breakpoints or body.get("cache_control"))):
            return caching
        others = [{"cache_control": body.get("cache_control")}], body.get("system"), body.get("tools")
        taken = len(breakpoints) + sum(1 for blocks in others for _ in cache_controls(blocks))
        return replace(caching, free_breakpoints=max(MOST_BREAKPOINTS - taken, 0))

    def add_breakpoint(self, messages: list[Message], position: int, body: Body) -> None:
        while position and _refuses_breakpoint(messages[position]):
            position -= 1
        message = messages[position]
        # Lifetimes must not grow along the request, so the new one copies the client's next.
        control = next(cache_controls([*messages[position:], {"cache_control": body.get("cache_control")}]), None)
        content = message.get("content")
        blocks = [{"type": "text", "text": content}] if isinstance(content, str) else list(content or ())
        last = blocks[-1] if blocks and isinstance(blocks[-1], dict) else {}
        calls = (block for message in messages[:position][-1:] for _, block in parts(message.get("content")))
        takes_one = (last.get("type") == "tool_result" or last.get("text")) and not any(map(is_by_program, calls))
        if control and takes_one and not last.get("cache_control"):
            messages[position] = {**message, "content": [*blocks[:-1], {**last, "cache_control": dict(control)}]}

    def is_held_by_server(self, messages: Sequence[Message], body: Body) -> bool:
        return bool(body.get("thread")) and dig(body, "thread", "type") != "create"

    def dropping_voided_thinking(self, body: Body, headers: Mapping[str, str]) -> tuple[Body, dict[str, str]]:
        # The models that bind their thinking think by default.
        thinking = body.get("thinking") or {"type": "adaptive"}
        if dig(thinking, "type") not in ("enabled", "adaptive"):
            return body, {}
        own = thinking.get("block_binding")
        binding = {**(own if isinstance(own, dict) else {}), "prefix_mismatch_behavior": "drop_block"}
        betas = [*filter(None, map(str.strip, headers.get("anthropic-beta", "").split(","))), BINDING_BETA]
        added = {"anthropic-beta": ",".join(dict.fromkeys(betas))}
        return {**body, "thinking": {**thinking, "block_binding": binding}}, added


def _refuses_breakpoint(message: Message) -> bool:
    """True for a system message that is shown for one turn only, or that holds settings and no text."""
    if message.get("role") != "system":
        return False
    return message.get("clear_at") not in (None, "never") or not joined_text(message.get("content"))
