"""Bedrock's Converse. A block has no type: its one key says what it is."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar

from attncompress.billing.prices import Usage
from attncompress.formats.anthropic import MOST_BREAKPOINTS
from attncompress.formats.api import EMPTY_REPLY, Api, Body, Caching, EndpointKind, Tool, declared_tool
from attncompress.formats.events import Event, Instruction, Returned, Said, UserText, dig, make_call, parts
from attncompress.formats.wrapped import strings_in
from attncompress.history.turns import Message, Path

_PLAIN_BLOCKS = {"text", "toolUse", "toolResult", "reasoningContent", "cachePoint"}
_BLOCKS = {*_PLAIN_BLOCKS, "image", "document", "guardContent"}


class Converse(Api):
    name = "converse"
    provider = "aws"
    routes: ClassVar[Mapping[str, EndpointKind]] = {"/model/(?P<model>.+)/converse(?:-stream)?": "reply"}

    def recognises(self, messages: Sequence[Message], body: Body) -> bool:
        blocks = (block for message in messages for _, block in parts(message.get("content")))
        return any("type" not in block and not _BLOCKS.isdisjoint(block) for block in blocks)

    def foreign(self, message: Message) -> str | None:
        if message.get("role") not in ("user", "assistant", "system") or "parts" in message:
            return "a role or `parts` that Converse lacks"
        if any("type" in block for _, block in parts(message.get("content"))):
            return "a block with a `type`"
        return None

    def events(self, message: Message, position: int) -> Iterator[Event]:
        role = message.get("role")
        content = message.get("content")
        if role == "system":
            yield Instruction(_joined(content))
        elif role == "assistant":
            thinking = _blocks_of_kind(content, "reasoningContent")
            signed = any(dig(block, "reasoningText", "signature") or "redactedContent" in block for block in thinking)
            yield Said(text=_joined(content), signed=signed)
            for use in _blocks_of_kind(content, "toolUse"):
                yield Said(call=make_call(use.get("name"), use.get("input")), call_id=use.get("toolUseId"))
        else:
            for index, block in parts(content):
                yield from _result_events(block.get("toolResult"), (position, "content", index, "toolResult"))
            for index, text in _texts(content):
                yield UserText(text, (position, "content", index, "text"))

    def user_message(self, text: str) -> Message:
        return {"role": "user", "content": [{"text": text}]}

    def without_thinking(self, messages: Sequence[Message], body: Body) -> Iterator[Message]:
        for message in messages:
            if not _blocks_of_kind(message.get("content"), "reasoningContent"):
                yield message
                continue
            kept = [block for block in message["content"] if dig(block, "reasoningContent") is None]
            # Roles have to alternate, so the message cannot be left out.
            yield {**message, "content": kept or [{"text": EMPTY_REPLY}]}

    def is_plain(self, message: Message) -> bool:
        content = message.get("content")
        results = _blocks_of_kind(content, "toolResult")
        result_parts = [part for result in results for _, part in parts(result.get("content"))]
        has_plain_blocks = all(block.keys() <= _PLAIN_BLOCKS for _, block in parts(content))
        return message.get("role") != "system" and has_plain_blocks and all("text" in part for part in result_parts)

    def without_work(self, messages: Sequence[Message]) -> list[Message]:
        texts = (text for message in super().without_work(messages) for _, text in _texts(message.get("content")))
        return list(map(self.user_message, texts))

    def alternating(self, messages: list[Message]) -> list[Message]:
        joined: list[Message] = []
        for message in messages:
            if joined and joined[-1].get("role") == message.get("role") == "user":
                joined[-1] = {**joined[-1], "content": [*joined[-1]["content"], *message["content"]]}
            else:
                joined.append(message)
        return joined

    def counts_in(self, event: Any) -> Iterator[tuple[str, Any]]:
        yield from super().counts_in(event)
        for _, granted in parts(dig(event, "usage", "cacheDetails")):
            yield f"written for {granted.get('ttl')}", granted.get("inputTokens")

    def usage(self, counts: Mapping[str, int]) -> Usage | None:
        if "inputTokens" not in counts:
            return None
        read = counts.get("cacheReadInputTokens")
        written = counts.get("cacheWriteInputTokens", 0)
        says_lifetime = "written for 5m" in counts or "written for 1h" in counts
        return Usage(
            input=counts["inputTokens"] + (read or 0) + written,
            read=read,
            written=written,
            output=counts.get("outputTokens", 0),
            long_written=counts.get("written for 1h", 0) if says_lifetime else None,
        )

    def error(self, status: int, message: str) -> dict[str, Any]:
        return {"message": message}

    def system(self, body: Body) -> str:
        return _joined(body.get("system")) or super().system(body)

    def cached_tools(self, body: Body) -> str:
        return repr(_among_tools(body, "toolSpec"))

    def cached_parameters(self, body: Body) -> str:
        fields = body.get("additionalModelRequestFields")
        return super().cached_parameters(fields if isinstance(fields, dict) else {})

    def tools(self, body: Body) -> Iterator[Tool]:
        return map(declared_tool, _among_tools(body, "toolSpec"))

    def breakpoints_in(self, message: Message) -> list[dict[str, Any]]:
        return _blocks_of_kind(message.get("content"), "cachePoint")

    def caching(self, breakpoints: Sequence[dict[str, Any]], body: Body, model: str | None) -> Caching:
        caching = super().caching(breakpoints, body, model)
        if not (body and breakpoints):
            return caching
        others = _blocks_of_kind(body.get("system"), "cachePoint") + _among_tools(body, "cachePoint")
        return replace(caching, free_breakpoints=max(MOST_BREAKPOINTS - len(breakpoints) - len(others), 0))

    def add_breakpoint(self, messages: list[Message], position: int, body: Body) -> None:
        message = messages[position]
        # Lifetimes must not grow along the request, so the new breakpoint copies the client's next one.
        point = next((point for later in messages[position:] for point in self.breakpoints_in(later)), None)
        blocks = [block for _, block in parts(message.get("content"))]
        if point and blocks and (blocks[-1].get("toolResult") or blocks[-1].get("text")):
            messages[position] = {**message, "content": [*message["content"], {"cachePoint": dict(point)}]}

    def may_lose_outputs(self, body: Body) -> bool:
        fields = body.get("additionalModelRequestFields")
        return isinstance(fields, dict) and super().may_lose_outputs(fields)


def _result_events(result: Any, result_path: Path) -> Iterator[Returned]:
    """The texts of a `toolResult`, each of whose parts is a text or a JSON value."""
    for index, part in parts(dig(result, "content")):
        key = "text" if "text" in part else "json"
        for text, path in strings_in(part.get(key), (*result_path, "content", index, key)):
            yield Returned(
                text=text, path=path, call_id=result.get("toolUseId"), failed=result.get("status") == "error"
            )


def _blocks_of_kind(blocks: Any, kind: str) -> list[dict[str, Any]]:
    """What each block with the key `kind` holds under that key."""
    return [block[kind] for _, block in parts(blocks) if isinstance(block.get(kind), dict)]


def _among_tools(body: Body, kind: str) -> list[dict[str, Any]]:
    return _blocks_of_kind(dig(body.get("toolConfig"), "tools"), kind)


def _texts(blocks: Any) -> list[tuple[int, str]]:
    return [(index, block["text"]) for index, block in parts(blocks) if isinstance(block.get("text"), str)]


def _joined(blocks: Any) -> str:
    return "\n".join(text for _, text in _texts(blocks))
