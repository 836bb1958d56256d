"""OpenAI Responses."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar

from attncompress.billing.models import family_of
from attncompress.billing.prices import Usage
from attncompress.formats.api import Api, Body, Caching, EndpointKind, Tool, declared_tool
from attncompress.formats.chat import Chat
from attncompress.formats.events import Event, Returned, Said, block_types, dig, is_by_program, make_call, parts, texts
from attncompress.history.turns import Message

_ARGUMENTS = {
    "function_call": "arguments",
    "custom_tool_call": "input",
    "shell_call": "action",
    "local_shell_call": "action",
    "apply_patch_call": "operation",
    "mcp_call": "arguments",
    "program": "code",
}
_RESULTS = {
    "function_call_output": "output",
    "custom_tool_call_output": "output",
    "local_shell_call_output": "output",
    "apply_patch_call_output": "output",
    "mcp_call": "output",
    "program_output": "result",
}


class Responses(Api):
    name, provider, places = "responses", "openai", (("input",),)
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
        elif is_by_program(message) and kind not in _ARGUMENTS:
            return
        elif kind == "shell_call_output":
            for index, chunk in parts(message.get("output")):
                for stream in ("stdout", "stderr"):
                    for text, path in texts(chunk.get(stream), (position, "output", index, stream)):
                        yield Returned(text, path, call_id)
        if kind in _ARGUMENTS:
            name = message.get("name") or kind.removesuffix("_call")
            yield Said(call=make_call(name, message.get(_ARGUMENTS[kind]), is_by_program(message)), call_id=call_id)
        if kind in _RESULTS:
            for text, path in texts(message.get(_RESULTS[kind]), (position, _RESULTS[kind])):
                yield Returned(text, path, call_id)

    def without_thinking(self, messages: Sequence[Message], body: Body) -> Iterator[Message]:
        follows_reasoning = False
        for item in messages:
            if item.get("type") == "reasoning":
                follows_reasoning = True
                continue
            follows_reasoning &= item.get("role") == "assistant" or item.get("type") in (
                "function_call",
                "custom_tool_call",
            )
            # OpenAI looks stored items up by their ids, and refuses one that it knows to follow missing reasoning.
            is_known = follows_reasoning and "id" in item and body.get("store") is not False
            yield {key: value for key, value in item.items() if key != "id"} if is_known else item

    def usage(self, counts: Mapping[str, int]) -> Usage | None:
        if "input_tokens" not in counts:
            return None
        written, output = counts.get("cache_write_tokens", 0), counts.get("output_tokens", 0)
        return Usage(counts["input_tokens"], counts.get("cached_tokens"), written, output)

    def uncached_system(self, body: Body, model: str | None) -> str:
        return self.system(body) if family_of(model).appends_instructions else ""

    def tools(self, body: Body) -> Iterator[Tool]:
        added = (item for _, item in parts(body.get("input")) if item.get("type") == "additional_tools")
        for declared in (body.get("tools"), *(item.get("tools") for item in added)):
            for _, entry in parts(declared):
                if entry.get("type") == "namespace":
                    yield from (declared_tool(inner, f"{entry.get('name')}.") for _, inner in parts(entry.get("tools")))
                elif dig(entry, "environment", "type") in (None, "local"):
                    yield declared_tool(entry)

    def caching(self, breakpoints: Sequence[dict[str, Any]], body: Body, model: str | None) -> Caching:
        caching = super().caching(breakpoints, body, model)
        # Of the four entries that a request may write, the implicit one and the client's own need some.
        takes_them = body and not breakpoints and "gpt" in family_of(model).names and family_of(model).breakpoints
        return replace(caching, free_breakpoints=2) if takes_them else caching

    def add_breakpoint(self, messages: list[Message], position: int, body: Body) -> None:
        item = messages[position]
        is_result = item.get("type") in ("function_call_output", "custom_tool_call_output") and not is_by_program(item)
        field = "output" if is_result else "content" if item.get("role") in ("user", "developer", "system") else ""
        content = item.get(field)
        blocks = [{"type": "input_text", "text": content}] if isinstance(content, str) else content
        if isinstance(blocks, list) and blocks and dig(blocks[-1], "text"):
            marked = {"prompt_cache_breakpoint": {"mode": "explicit"}, **blocks[-1]}
            messages[position] = {**item, field: [*blocks[:-1], marked]}

    def is_held_by_server(self, messages: Sequence[Message], body: Body) -> bool:
        # A reference may leave out its type.
        refers = (item.get("type") == "item_reference" or item.keys() == {"id"} for item in messages)
        return bool(body.get("previous_response_id") or body.get("conversation")) or any(refers)

    def is_compacting(self, messages: Sequence[Message]) -> bool:
        return any(item.get("type") == "compaction_trigger" for item in messages[-1:])
