"""What there is to know of one wire API. Each has a module with a subclass, and a place in `APIS`."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, NamedTuple

from attncompress.billing.models import family_of
from attncompress.billing.prices import Usage
from attncompress.formats.events import Event, dig, joined_text, parts
from attncompress.history.turns import Message

Body = Mapping[str, Any]
EndpointKind = Literal["reply", "count", "compact"]
Place = tuple[str, ...]
"""The keys that lead from a body to its history."""

MESSAGES: Place = ("messages",)
EMPTY_REPLY = "(no reply)"
"""Stands for a reply that held nothing but thinking, where leaving it out would put the roles in an invalid order."""
LIFETIMES = {"5m": 300.0, "30m": 1800.0, "1h": 3600.0, "12h": 43200.0}

# Claude Code opens its system prompt with this line, which may differ each time. The provider takes it out.
_ATTRIBUTION = re.compile(r"\Ax-anthropic-billing-header:.*\n?")
_FOREIGN_BLOCKS = {"toolUse", "toolResult", "functionCall", "functionResponse", "tool-call", "tool-result"}


@dataclass(frozen=True)
class Caching:
    """The defaults stand for a cache that keeps any prefix, for an unknown time."""

    enabled: bool = True
    """Only replies can show that there is none: a gateway may add the breakpoints that a request lacks."""
    breakpoints: bool = False
    """Entries exist only at breakpoints, so a deep edit misses the whole history unless one precedes it."""
    lifetime: float | None = None
    """The least time that this request's new entry lives. It sets the price of a write."""
    expiry: float | None = None
    """The idle time after which no entry is left."""
    free_breakpoints: int = 0
    """Breakpoints that the client left unused, and that we can place."""


class Tool(NamedTuple):
    name: str
    description: str
    runs_scripts: bool = False
    """Codex's `exec`: its input is JavaScript, which calls the other tools."""
    entry: Mapping[str, Any] | None = None
    """The whole definition."""


class Api(ABC):
    """Methods get an empty body where the caller gave only a list of messages."""

    name: ClassVar[str]
    provider: ClassVar[str]
    """Whose server speaks it by default."""
    places: ClassVar[tuple[Place, ...]] = (MESSAGES,)
    refuses_in_stream: ClassVar[bool] = False
    """A streamed request that is too long gets a 200, and then an error as an event."""
    routes: ClassVar[Mapping[str, EndpointKind]]
    """By a pattern for the end of the path: gateways put their own prefix first. A group `model` names the model."""

    @abstractmethod
    def recognises(self, messages: Sequence[Message], body: Body) -> bool:
        """Whether these show something that only this API has."""

    @abstractmethod
    def events(self, message: Message, position: int) -> Iterator[Event]: ...

    @abstractmethod
    def without_thinking(self, messages: Sequence[Message], body: Body) -> Iterator[Message]: ...

    @abstractmethod
    def usage(self, counts: Mapping[str, int]) -> Usage | None:
        """From the numbers that `counts_in` has found in a reply."""

    def foreign(self, message: Message) -> str | None:
        """What shows that it is in another format. Read as this one, its results would pass for nothing."""
        if "parts" in message and "content" not in message:
            return "`parts`"
        for _, block in parts(message.get("content")):
            if found := _FOREIGN_BLOCKS.intersection([str(block["type"])] if "type" in block else block):
                return f"a `{min(found)}` block"
        return None

    def user_message(self, text: str) -> Message:
        return {"role": "user", "content": text}

    def counts_in(self, event: Any) -> Iterator[tuple[str, Any]]:
        """The token counts in a reply, or in one event of its stream."""
        for holder in (event, dig(event, "message"), dig(event, "response")):
            usage = dig(holder, "usage")
            for counts in (usage, dig(usage, "prompt_tokens_details"), dig(usage, "input_tokens_details")):
                yield from counts.items() if isinstance(counts, dict) else ()

    def lost_reasoning(self, event: Any) -> int:
        """Pieces of thinking that the provider says it dropped, because something before them had changed."""
        holders = (event, dig(event, "message"), dig(event, "response"))
        return sum(
            change.get("reason") in ("prefix_mismatch", "prefix_binding_mismatch")
            and change.get("type") != "thinking_mismatch_allowed"
            for holder in holders
            for _, change in parts(dig(holder, "input_transformations"))
        )

    def error(self, status: int, message: str) -> dict[str, Any]:
        kind = "api_error" if status >= 500 else "invalid_request_error"
        return {"error": {"message": message, "type": kind, "param": None, "code": None}}

    def system(self, body: Body) -> str:
        text = joined_text(body.get("system") or body.get("instructions"))
        return _ATTRIBUTION.sub("", text)

    def uncached_system(self, body: Body, model: str | None) -> str:
        """The system prompt, if the provider reads it after the messages, where it disturbs no cache."""
        return ""

    def cached_parameters(self, body: Body) -> str:
        """The parameters that the provider writes into the prompt, so that changing one loses the cached messages."""
        thinking = body.get("thinking")
        effort = (
            dig(body, "output_config", "effort") or dig(body, "reasoning", "effort") or body.get("reasoning_effort")
        )
        is_fast = body.get("speed") == "fast"
        return repr([dig(thinking, "type"), dig(thinking, "budget_tokens"), effort, is_fast])

    def cached_tools(self, body: Body) -> str:
        """What the provider reads before the system prompt. Deferred tools come later, where they are found."""
        declared = (entry for _, entry in parts(body.get("tools")) if not entry.get("defer_loading"))
        return repr([{key: value for key, value in entry.items() if key != "cache_control"} for entry in declared])

    def tools(self, body: Body) -> Iterator[Tool]:
        """Those that the client runs."""
        for _, entry in parts(body.get("tools")) + parts(body.get("functions")):
            yield declared_tool(entry)

    def breakpoints_in(self, message: Message) -> list[dict[str, Any]]:
        """Gateways take Anthropic's in the other formats too."""
        return list(cache_controls([message]))

    def caching(self, breakpoints: Sequence[dict[str, Any]], body: Body, model: str | None) -> Caching:
        """`breakpoints` are those in the history."""
        controls = [*breakpoints, *cache_controls([{"cache_control": body.get("cache_control")}])]
        if not controls:
            family, lifetime = family_of(model), LIFETIMES.get(str(dig(body, "prompt_cache_options", "ttl")))
            # A stated lifetime is a minimum.
            return Caching(
                True, family.breakpoints and bool(body), lifetime, 2 * lifetime if lifetime else family.expiry
            )
        lifetimes = [LIFETIMES.get(str(control.get("ttl", "5m")), float("inf")) for control in controls]
        return Caching(breakpoints=True, lifetime=lifetimes[-1], expiry=max(lifetimes))

    def add_breakpoint(self, messages: list[Message], position: int, body: Body) -> None:
        """Put a breakpoint at the end of this message, if it takes one. Needed if `caching` has a spare one."""
        raise NotImplementedError

    def is_held_by_server(self, messages: Sequence[Message], body: Body) -> bool:
        """The provider has earlier turns that this request only names."""
        return False

    def is_compacting(self, messages: Sequence[Message]) -> bool:
        """The reply will replace the history, so a new cut would only spoil the cache hit."""
        return False

    def may_lose_outputs(self, body: Body) -> bool:
        """The provider may clear or summarise old outputs, without any later request showing it."""
        management = body.get("context_management")
        edits = parts(dig(management, "edits") or management)
        named = any(str(edit.get("type")).startswith(("clear_tool_uses", "compact")) for _, edit in edits)
        return named or body.get("truncation") == "auto"

    def dropping_voided_thinking(self, body: Body, headers: Mapping[str, str]) -> tuple[Body, dict[str, str]]:
        """The body, and headers to add, that ask the provider to drop voided thinking in place of refusing."""
        return body, {}


def declared_tool(entry: Mapping[str, Any], namespace: str = "") -> Tool:
    inner = next((entry[key] for key in ("function", "custom") if isinstance(entry.get(key), dict)), entry)
    name = str(inner.get("name") or entry.get("type"))
    description = str(inner.get("description") or "")
    return Tool(namespace + name, description, entry.get("type") == "custom" and name == "exec", entry)


def cache_controls(blocks: Any, depth: int = 4) -> Iterator[dict[str, Any]]:
    for _, block in parts(blocks):
        source = block.get("source")
        inner = source.get("content") if isinstance(source, dict) else block.get("content")
        if depth and isinstance(inner, list):
            yield from cache_controls(inner, depth - 1)
        if isinstance(block.get("cache_control"), dict):
            yield block["cache_control"]
