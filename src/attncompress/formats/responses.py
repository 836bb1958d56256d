"""OpenAI Responses."""

from collections.abc import Iterator

from attncompress.formats import chat
from attncompress.formats.events import Event, Returned, Said, is_by_program, make_call, parts, texts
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


def events(item: Message, position: int) -> Iterator[Event]:
    kind = str(item.get("type") or "message")
    call_id = item.get("call_id") or item.get("id")
    if kind == "message":
        yield from chat.events(item, position)
    elif kind == "reasoning":
        yield Said(signed=True)
    elif is_by_program(item) and kind not in _ARGUMENTS:
        return
    elif kind == "shell_call_output":
        for index, chunk in parts(item.get("output")):
            for stream in ("stdout", "stderr"):
                for text, path in texts(chunk.get(stream), (position, "output", index, stream)):
                    yield Returned(text, path, call_id)
    if kind in _ARGUMENTS:
        name = item.get("name") or kind.removesuffix("_call")
        yield Said(call=make_call(name, item.get(_ARGUMENTS[kind]), is_by_program(item)), call_id=call_id)
    if kind in _RESULTS:
        for text, path in texts(item.get(_RESULTS[kind]), (position, _RESULTS[kind])):
            yield Returned(text, path, call_id)
