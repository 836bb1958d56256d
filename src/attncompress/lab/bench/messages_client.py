"""A run as a client of the Messages API would have sent it, with cache breakpoints."""

from collections.abc import Iterator
from itertools import takewhile
from typing import Any

from attncompress import formats
from attncompress.formats.events import Event, Instruction, Returned, Said, UserText
from attncompress.history.turns import Message
from attncompress.replay.run import Run

_BREAKPOINT = {"cache_control": {"type": "ephemeral"}}


def as_anthropic(run: Run) -> Run:
    """The same history in the Messages format, without its usage. Signed thinking stays signed."""
    events = [event for message in run.messages for event in formats.APIS[run.format].events(message, 0)]
    first_events = takewhile(lambda event: isinstance(event, Instruction), events)
    opening = [event.text for event in first_events if isinstance(event, Instruction)]
    messages: list[Message] = []
    for event in events[len(opening) :]:
        for role, block in _blocks(event):
            if not messages or messages[-1]["role"] != role:
                messages.append({"role": role, "content": []})
            messages[-1]["content"].append(block)
    # A turn in which nothing was said has no Messages form, and one request must be left to count.
    replies = sum(message["role"] == "assistant" for message in messages)
    inherited = min(run.inherited, max(replies - 1, 0))
    return Run(
        messages,
        "anthropic",
        system="\n".join(filter(None, [run.system, *opening])),
        model=run.priced_as or run.model,
        kind=run.kind,
        unrecorded_tokens=run.unrecorded_tokens,
        inherited=inherited,
        kept=min(run.kept, inherited),
    )


def requests_with_breakpoints(run: Run) -> Iterator[dict[str, Any]]:
    """The bodies of a Messages run. As in Claude Code, two breakpoints precede the history and one ends it."""
    tools = [{"name": "tool", "input_schema": {"type": "object"}} | _BREAKPOINT]
    for body in run.requests():
        messages = body["messages"]
        if messages:
            *blocks, last_block = messages[-1]["content"]
            messages[-1] = {**messages[-1], "content": [*blocks, last_block | _BREAKPOINT]}
        yield {"tools": tools, "system": [_text(run.system) | _BREAKPOINT], "messages": messages}


def _blocks(event: Event) -> Iterator[tuple[str, dict[str, Any]]]:
    match event:
        case Said():
            if event.signed:
                yield "assistant", {"type": "thinking", "thinking": "", "signature": "recorded"}
            if event.text:
                yield "assistant", _text(event.text)
            if call := event.call:
                yield "assistant", {"type": "tool_use", "id": event.call_id, "name": call.name, "input": call.arguments}
        case Returned():
            result = {"tool_use_id": event.call_id, "content": event.text, "is_error": event.failed}
            yield "user", {"type": "tool_result", **result}
        case Instruction():
            yield "system", _text(event.text)
        case UserText():
            yield "user", _text(event.text)


def _text(text: str) -> dict[str, Any]:
    return {"type": "text", "text": text}
