"""OpenAI Responses."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar

from attncompress.billing.models import family_of
from attncompress.billing.prices import Usage
from attncompress.formats.api import Api, Body, Caching, EndpointKind, Tool, declared_tool
from attncompress.formats.chat import Chat
from attncompress.formats.events import (
    Event,
    Returned,
    Said,
    block_types,
    dig,
    is_by_program,
    is_only_text,
    make_call,
    parts,
    texts,
)
from attncompress.history.turns import Message

# By an item's type: the field that holds a call's arguments, and the field that holds a result. An MCP call has both.
_ARGUMENTS_FIELD = {
    "function_call": "arguments",
    "custom_tool_call": "input",
    "shell_call": "action",
    "local_shell_call": "action",
    "apply_patch_call": "operation",
    "mcp_call": "arguments",
    "program": "code",
}
_RESULT_FIELD = {
    "function_call_output": "output",
    "custom_tool_call_output": "output",
    "local_shell_call_output": "output",
    "apply_patch_call_output": "output",
    "mcp_call": "output",
    "program_output": "result",
}
# Calls that the client runs, and their results in text.
_PLAIN_CALLS = ("function_call", "custom_tool_call", "local_shell_call", "apply_patch_call")
_PLAIN_RESULTS = tuple(f"{call}_output" for call in _PLAIN_CALLS)


class Responses(Api):
    name = "responses"
    provider = "openai"
    places = (("input",),)
    refuses_in_stream = True
    routes: ClassVar[Mapping[str, EndpointKind]] = {
        "/responses": "reply",
        "/responses/input_tokens": "count",
        "/responses/compact": "compact",
    }

    def recognises(self, messages: Sequence[Message], body: Body) -> bool:
        typed = not {"input_text", "output_text"}.isdisjoint(block_types(messages))
        return typed or any("role" not in message for message in messages)

    def events(self, message: Message, position: int) -> Iterator[Event]:
        kind = str(message.get("type") or "message")
        call_id = message.get("call_id") or message.get("id")
        if kind == "message":
            yield from Chat().events(message, position)
        elif kind == "reasoning":
            yield Said(signed=True)
        elif is_by_program(message) and kind not in _ARGUMENTS_FIELD:
            return
        elif kind == "shell_call_output":
            for index, chunk in parts(message.get("output")):
                for stream in ("stdout", "stderr"):
                    for text, path in texts(chunk.get(stream), (position, "output", index, stream)):
                        yield Returned(text=text, path=path, call_id=call_id)
        if kind in _ARGUMENTS_FIELD:
            name = message.get("name") or kind.removesuffix("_call")
            call = make_call(name, message.get(_ARGUMENTS_FIELD[kind]), by_program=is_by_program(message))
            yield Said(call=call, call_id=call_id)
        if kind in _RESULT_FIELD:
            field = _RESULT_FIELD[kind]
            for text, path in texts(message.get(field), (position, field)):
                yield Returned(text=text, path=path, call_id=call_id)

    def without_thinking(self, messages: Sequence[Message], body: Body) -> Iterator[Message]:
        follows_reasoning = False
        for item in messages:
            if item.get("type") == "reasoning":
                follows_reasoning = True
                continue
            is_call = item.get("type") in ("function_call", "custom_tool_call")
            if not is_call and item.get("role") != "assistant":
                follows_reasoning = False
            if follows_reasoning and "id" in item and body.get("store") is not False:
                # OpenAI looks stored items up by their ids, and refuses one that it knows to follow missing reasoning.
                yield {key: value for key, value in item.items() if key != "id"}
            else:
                yield item

    def is_plain(self, message: Message) -> bool:
        kind = message.get("type") or "message"
        if kind == "message":
            return is_only_text(message.get("content"))
        if is_by_program(message):
            return False
        if kind in _PLAIN_RESULTS:
            return is_only_text(message.get("output"))
        return kind == "reasoning" or kind in _PLAIN_CALLS

    def may_fold(self, model: str | None) -> bool:
        return family_of(model).optional_thinking

    def may_follow_fold(self, message: Message, body: Body) -> bool:
        """A stored call may have come in one reply with the turn before it, and is refused without that reasoning."""
        return message.get("type") not in _ARGUMENTS_FIELD or "id" not in message or body.get("store") is False

    def usage(self, counts: Mapping[str, int]) -> Usage | None:
        if "input_tokens" not in counts:
            return None
        return Usage(
            input=counts["input_tokens"],
            read=counts.get("cached_tokens"),
            written=counts.get("cache_write_tokens", 0),
            output=counts.get("output_tokens", 0),
        )

    def uncached_system(self, body: Body, model: str | None) -> str:
        return self.system(body) if family_of(model).appends_instructions else ""

    def tools(self, body: Body) -> Iterator[Tool]:
        entries = parts(body.get("tools"))
        for _, item in parts(body.get("input")):
            if item.get("type") == "additional_tools":
                entries += parts(item.get("tools"))
        for _, entry in entries:
            if entry.get("type") == "namespace":
                for _, inner in parts(entry.get("tools")):
                    yield declared_tool(inner, namespace=f"{entry.get('name')}.")
            elif dig(entry, "environment", "type") in (None, "local"):
                yield declared_tool(entry)

    def caching(self, breakpoints: Sequence[dict[str, Any]], body: Body, model: str | None) -> Caching:
        caching = super().caching(breakpoints, body, model)
        if not body or breakpoints:
            return caching
        family = family_of(model)
        if "gpt" in family.names and family.breakpoints:
            # A request may write four entries. Two are left for the implicit one and for the client's own.
            return replace(caching, free_breakpoints=2)
        return caching

    def add_breakpoint(self, messages: list[Message], position: int, body: Body) -> None:
        item = messages[position]
        if item.get("type") in ("function_call_output", "custom_tool_call_output") and not is_by_program(item):
            field = "output"
        elif item.get("role") in ("user", "developer", "system"):
            field = "content"
        else:
            return
        content = item.get(field)
        blocks = [{"type": "input_text", "text": content}] if isinstance(content, str) else content
        if isinstance(blocks, list) and blocks and dig(blocks[-1], "text"):
            marked = {"prompt_cache_breakpoint": {"mode": "explicit"}, **blocks[-1]}
            messages[position] = {**item, field: [*blocks[:-1], marked]}

    def is_held_by_server(self, messages: Sequence[Message], body: Body) -> bool:
        if body.get("previous_response_id") or body.get("conversation"):
            return True
        # A reference to a stored item may leave out its type.
        return any(item.get("type") == "item_reference" or item.keys() == {"id"} for item in messages)

    def is_compacting(self, messages: Sequence[Message]) -> bool:
        return bool(messages) and messages[-1].get("type") == "compaction_trigger"
