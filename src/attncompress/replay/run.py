"""A recorded run, as the series of requests that its client sent."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import takewhile
from typing import Any

from attncompress import formats
from attncompress.billing.models import UNKNOWN, family_of
from attncompress.formats.events import Event, Instruction, Returned, Said
from attncompress.history.turns import History, Message
from attncompress.logs import Log, Reply
from attncompress.logs.log import signed
from attncompress.replay.prompt import Prompts

_BREAKPOINT = {"cache_control": {"type": "ephemeral"}}


@dataclass(frozen=True)
class Run:
    messages: list[Message]
    format: str
    system: str = ""
    """The system prompt, where it is a field of the body."""
    unrecorded_tokens: int = 0
    """System prompt and tools that the provider counted and the log leaves out."""
    breakpoints: bool = False
    inherited: int = 0
    """Leading turns that are history only: their requests are replayed, and not counted."""
    kept: int = 0
    """Those of them that were never requests of this conversation, and so left nothing in the cache."""
    replies: Mapping[int, Reply] = field(default_factory=dict)
    """The recorded usage, by turn."""

    @classmethod
    def of(cls, log: Log) -> "Run":
        """The log's own breakpoints are removed: they show only where they stood on its last request."""
        request = formats.parse(log.payload, log.format)
        body = request.body or {}
        starts = [turn.start for turn in request.history.turns]
        kept, copied = bisect_left(starts, log.kept), bisect_left(starts, log.copied)
        unrecorded = max(log.first_input_tokens - request.history.until(kept).tokens, 0)
        system = request.api.system(body)
        messages = list(map(_unmarked, request.messages))
        placed = ((reply.position, reply) for reply in reversed(log.replies) if reply.position is not None)
        replies = {turn: reply for position, reply in placed if (turn := bisect_right(starts, position) - 1) >= 0}
        if request.format == "chat" and _would_sign(log):
            messages = [signed(message) if message.get("role") == "assistant" else message for message in messages]
        return cls(
            messages, request.format, system, unrecorded, inherited=max(kept, copied), kept=kept, replies=replies
        )

    @cached_property
    def history(self) -> History:
        return formats.parse({"system": self.system, "messages": self.messages}, self.format).history

    @cached_property
    def prompts(self) -> Prompts:
        return Prompts(self.format, self.messages, self.system, self.unrecorded_tokens)

    def requests(self) -> Iterator[dict[str, Any]]:
        """The body that each turn answered."""
        return (self.body(turn.start) for turn in self.history.turns)

    def body(self, length: int) -> dict[str, Any]:
        messages = self.messages[:length]
        if not self.breakpoints:
            return {"system": self.system, "messages": messages}
        # As Claude Code does: two breakpoints before the history and one at its end, which leaves one spare.
        for last in messages[-1:]:
            messages[-1] = {**last, "content": [*last["content"][:-1], last["content"][-1] | _BREAKPOINT]}
        tools = [{"name": "tool", "input_schema": {"type": "object"}} | _BREAKPOINT]
        return {"tools": tools, "system": [_text(self.system) | _BREAKPOINT], "messages": messages}

    def as_anthropic(self) -> "Run":
        """The same run from a client of the Messages API that sets breakpoints. Signed thinking stays signed."""
        events = [event for message in self.messages for event in formats.APIS[self.format].events(message, 0)]
        opening = [event.text for event in takewhile(lambda event: isinstance(event, Instruction), events)]
        messages: list[Message] = []
        for role, block in (found for event in events[len(opening) :] for found in _blocks(event)):
            if not messages or messages[-1]["role"] != role:
                messages.append({"role": role, "content": []})
            messages[-1]["content"].append(block)
        system = "\n".join(filter(None, [self.system, *opening]))
        # A turn in which nothing was said has no Messages form, and one request must be left to count.
        inherited = min(self.inherited, max(sum(message["role"] == "assistant" for message in messages) - 1, 0))
        marked = replace(self, messages=messages, format="anthropic", system=system, breakpoints=True, replies={})
        return replace(marked, inherited=inherited, kept=min(self.kept, inherited))


def _would_sign(log: Log) -> bool:
    """It is replayed as another model, which binds its thinking. Those think by default."""
    family, recorded = family_of(log.model), {family_of(reply.model) for reply in log.replies}
    return family.binds and family is not UNKNOWN and bool(recorded) and family not in recorded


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
        case _:
            yield "system" if isinstance(event, Instruction) else "user", _text(event.text)


def _text(text: str) -> dict[str, Any]:
    return {"type": "text", "text": text}


def _unmarked(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_unmarked, value))
    if not isinstance(value, dict):
        return value
    return {key: _unmarked(item) if key == "content" else item for key, item in value.items() if key != "cache_control"}
