"""Anthropic Messages, also as Vertex and Bedrock serve it.

Results of server tools and MCP connectors are the provider's own, and are never cut.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar

from attncompress.billing.models import family_of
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
    is_only_text,
    joined_text,
    make_call,
    parts,
    texts,
)
from attncompress.history.text import wording
from attncompress.history.turns import Message

MOST_BREAKPOINTS = 4
BINDING_BETA = "thinking-binding-controls-2026-08-01"
COUNTER_TIMES = 5
"""A system message that comes this often in one fold with other numbers is a counter, such as of the tokens left."""

_ERRORS = {401: "authentication_error", 403: "permission_error", 404: "not_found_error", 413: "request_too_large"}


class Messages(Api):
    name = "anthropic"
    provider = "anthropic"
    # OpenAI's threads have messages too.
    routes: ClassVar[Mapping[str, EndpointKind]] = {
        r"^(?!.*/threads/).*/messages": "reply",
        "/messages/count_tokens": "count",
    }

    def recognises(self, messages: Sequence[Message], body: Body) -> bool:
        own = {"tool_use", "tool_result", "thinking", "redacted_thinking"}
        return "system" in body or not own.isdisjoint(block_types(messages))

    def events(self, message: Message, position: int) -> Iterator[Event]:
        role = message.get("role")
        content = message.get("content")
        if role == "system":
            yield Instruction(joined_text(content))
        elif role == "assistant":
            yield Said(text=joined_text(content))
            for _, block in parts(content):
                if block.get("type") == "tool_use":
                    call = make_call(block.get("name"), block.get("input"), by_program=is_by_program(block))
                    yield Said(call=call, call_id=block.get("id"))
                elif block.get("type") == "redacted_thinking" or block.get("signature"):
                    yield Said(signed=True)
        elif role == "user":
            for index, block in parts(content):
                if block.get("type") == "tool_result":
                    failed = bool(block.get("is_error"))
                    for text, path in texts(block.get("content"), (position, "content", index, "content")):
                        yield Returned(text=text, path=path, call_id=block.get("tool_use_id"), failed=failed)
            for text, path in texts(content, (position, "content")):
                yield UserText(text, path)

    def without_thinking(self, messages: Sequence[Message], body: Body) -> Iterator[Message]:
        return Chat().without_thinking(messages, body)

    def is_plain(self, message: Message) -> bool:
        content = message.get("content")
        if message.get("role") == "system":
            # Further fields hold settings, or say for how long the message is shown.
            return message.keys() == {"role", "content"} and is_only_text(content)
        return all(_is_plain_block(block) for _, block in parts(content))

    def may_fold(self, model: str | None) -> bool:
        return family_of(model).optional_thinking

    def without_work(self, messages: Sequence[Message]) -> list[Message]:
        kept = []
        for message in super().without_work(messages):
            if blocks := [block for block in _blocks(message) if dig(block, "type") != "tool_result"]:
                kept.append({**message, "content": blocks})
        return kept

    def joined_system_messages(self, messages: Sequence[Message]) -> list[Message]:
        """One message, since two in a row are not known to be valid. Of a repeat or a counter, the latest stays."""
        if not messages:
            return []
        blocks = [block for message in messages for block in _blocks(message)]
        wordings = [wording(block["text"]) for block in blocks]
        times = Counter(wordings)
        latest = {}
        for block, words in zip(blocks, wordings, strict=True):
            latest[words if times[words] >= COUNTER_TIMES else block["text"]] = block
        return [{"role": "system", "content": list(latest.values())}]

    def usage(self, counts: Mapping[str, int]) -> Usage | None:
        if "input_tokens" not in counts:
            return None
        read = counts.get("cache_read_input_tokens")
        written = counts.get("cache_creation_input_tokens", 0)
        return Usage(
            input=counts["input_tokens"] + (read or 0) + written,
            read=read,
            written=written,
            output=counts.get("output_tokens", 0),
            long_written=counts.get("ephemeral_1h_input_tokens"),
        )

    def error(self, status: int, message: str) -> dict[str, Any]:
        kind = _ERRORS.get(status) or super().error(status, message)["error"]["type"]
        return {"type": "error", "error": {"type": kind, "message": message}}

    def caching(self, breakpoints: Sequence[dict[str, Any]], body: Body, model: str | None) -> Caching:
        caching = super().caching(breakpoints, body, model)
        if not body:
            # There is no telling how many breakpoints the system prompt and the tools have taken.
            return caching
        if not breakpoints and not body.get("cache_control"):
            return caching
        taken = len(breakpoints)
        for blocks in ([{"cache_control": body.get("cache_control")}], body.get("system"), body.get("tools")):
            taken += len(list(cache_controls(blocks)))
        return replace(caching, free_breakpoints=max(MOST_BREAKPOINTS - taken, 0))

    def add_breakpoint(self, messages: list[Message], position: int, body: Body) -> None:
        # Lifetimes must not grow along the request, so the new breakpoint copies the client's next one.
        control = next(cache_controls([*messages[position:], {"cache_control": body.get("cache_control")}]), None)
        if not control:
            return
        message = messages[position]
        blocks = _blocks(message)
        if not blocks or not isinstance(blocks[-1], dict):
            return
        last = blocks[-1]
        takes_breakpoint = last.get("type") == "tool_result" or last.get("text")
        if not takes_breakpoint or last.get("cache_control"):
            return
        if position and _has_call_by_program(messages[position - 1]):
            return
        messages[position] = {**message, "content": [*blocks[:-1], {**last, "cache_control": dict(control)}]}

    def is_held_by_server(self, messages: Sequence[Message], body: Body) -> bool:
        return bool(body.get("thread")) and dig(body, "thread", "type") != "create"

    def dropping_voided_thinking(self, body: Body, headers: Mapping[str, str]) -> tuple[Body, dict[str, str]]:
        # The models that bind their thinking think by default.
        thinking = body.get("thinking") or {"type": "adaptive"}
        if dig(thinking, "type") not in ("enabled", "adaptive"):
            return body, {}
        given = thinking.get("block_binding")
        binding = dict(given) if isinstance(given, dict) else {}
        binding["prefix_mismatch_behavior"] = "drop_block"
        betas = [beta.strip() for beta in headers.get("anthropic-beta", "").split(",") if beta.strip()]
        betas.append(BINDING_BETA)
        added_headers = {"anthropic-beta": ",".join(dict.fromkeys(betas))}
        return {**body, "thinking": {**thinking, "block_binding": binding}}, added_headers


class _HostedClaude(Messages):
    """Messages as a cloud serves it, with the model in the path."""

    def recognises(self, messages: Sequence[Message], body: Body) -> bool:
        """Never: only the route tells a cloud's API from Anthropic's own."""
        return False

    def dropping_voided_thinking(self, body: Body, headers: Mapping[str, str]) -> tuple[Body, dict[str, str]]:
        """Ask for nothing: a cloud may lack the beta, and an unknown beta is a 400. Voided thinking is left out."""
        return body, {}


class VertexClaude(_HostedClaude):
    name = "vertex"
    provider = "google"
    routes: ClassVar[Mapping[str, EndpointKind]] = {
        "/publishers/anthropic/models/count-tokens:rawPredict": "count",
        "/publishers/anthropic/models/(?P<model>[^/:]+):(?:rawPredict|streamRawPredict)": "reply",
    }


class BedrockClaude(_HostedClaude):
    name = "bedrock"
    provider = "aws"
    # Other providers' models take bodies of their own here. An ARN may stand for any.
    routes: ClassVar[Mapping[str, EndpointKind]] = {
        "/model/(?P<model>arn:.+|[^/]*claude[^/]*)/invoke(?:-with-response-stream)?": "reply"
    }

    def error(self, status: int, message: str) -> dict[str, Any]:
        return {"message": message}


def _blocks(message: Message) -> list[Any]:
    content = message.get("content")
    return [{"type": "text", "text": content}] if isinstance(content, str) else list(content or ())


def _is_plain_block(block: dict[str, Any]) -> bool:
    if block.get("type") == "tool_result":
        return is_only_text(block.get("content"))
    return block.get("type") in ("text", "thinking", "redacted_thinking", "tool_use") and not is_by_program(block)


def _has_call_by_program(message: Message) -> bool:
    return any(is_by_program(block) for _, block in parts(message.get("content")))
