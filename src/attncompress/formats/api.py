"""The base class of the wire APIs. Each API has a module with a subclass, and an entry in `APIS`."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, NamedTuple

from attncompress.billing.models import UNKNOWN, family_of
from attncompress.billing.prices import Usage
from attncompress.formats.events import Event, NotPlain, dig, joined_text, parts
from attncompress.history.turns import Message

Body = Mapping[str, Any]
EndpointKind = Literal["reply", "count", "compact"]
Place = tuple[str, ...]
"""The keys that lead from a body to its history."""

MESSAGES: Place = ("messages",)
SYSTEM_ROLES = ("system", "developer")
EMPTY_REPLY = "(no reply)"
"""Stands for a reply that held nothing but thinking, where leaving it out would put the roles in an invalid order."""
LIFETIMES = {"5m": 300.0, "30m": 1800.0, "1h": 3600.0, "12h": 43200.0}
"""The seconds that each `ttl` of a cache entry stands for."""

# Claude Code opens its system prompt with this line, which may differ each time. The provider takes it out.
_ATTRIBUTION = re.compile(r"\Ax-anthropic-billing-header:.*\n?")
_USAGE_DETAILS = (
    ("prompt_tokens_details",),
    ("input_tokens_details",),
    ("cache_creation",),
    ("prompt_tokens_details", "cache_creation_token_details"),
)
_FOREIGN_BLOCKS = {"toolUse", "toolResult", "functionCall", "functionResponse", "tool-call", "tool-result"}


@dataclass(frozen=True)
class Caching:
    """How the provider caches one request. By default, the cache keeps any prefix for an unknown time."""

    enabled: bool = True
    """There is a cache. Only replies can show otherwise: a gateway may add the breakpoints that a request lacks."""
    breakpoints: bool = False
    """Entries exist only at breakpoints, so a deep edit misses the whole history unless a breakpoint precedes it."""
    lifetime: float | None = None
    """The fewest seconds for which this request's new entry lives. The price of a write depends on it."""
    expiry: float | None = None
    """The idle seconds after which no entry is left."""
    free_breakpoints: int = 0
    """How many breakpoints the client has left unused, for a method to place."""


class Tool(NamedTuple):
    """A tool that a request declares."""

    name: str
    description: str
    runs_scripts: bool = False
    """The tool's input is JavaScript that calls the other tools, as with Codex's `exec`."""
    entry: Mapping[str, Any] | None = None
    """The tool's whole definition in the request."""


class Api(ABC):
    """One wire API: how to read its requests and replies, and how its provider caches.

    The methods get an empty body where the caller gave only a list of messages.
    """

    name: ClassVar[str]
    provider: ClassVar[str]
    """The provider that requests in this API go to by default."""
    places: ClassVar[tuple[Place, ...]] = (MESSAGES,)
    """Where in a body the history may be."""
    refuses_in_stream: ClassVar[bool] = False
    """A streamed request that is too long gets a 200, and then an error as an event."""
    routes: ClassVar[Mapping[str, EndpointKind]]
    """The endpoints, each by a pattern for the end of its path, since gateways put a prefix first.

    A group named `model` matches the model's name.
    """

    @abstractmethod
    def recognises(self, messages: Sequence[Message], body: Body) -> bool:
        """Whether the messages or the body show something that only this API has."""

    @abstractmethod
    def events(self, message: Message, position: int) -> Iterator[Event]:
        """What the message at this position of the history holds, in terms common to all APIs."""

    @abstractmethod
    def without_thinking(self, messages: Sequence[Message], body: Body) -> Iterator[Message]:
        """The messages with the model's thinking left out, in a form that the provider accepts."""

    def is_plain(self, message: Message) -> bool:
        """Whether a message holds only text, thinking, the model's own calls, and results in text."""
        return False

    def read(self, message: Message, position: int) -> Iterator[Event]:
        """The message's `events`, and whether it keeps its turn from being folded."""
        yield from self.events(message, position)
        if not self.is_plain(message):
            yield NotPlain()

    def may_fold(self, model: str | None) -> bool:
        """Whether this model is known to accept a history that lacks whole turns, and has a user's note in their place.

        Other makers' models may need all their thinking back, or refuse a user's message after a tool's result.
        """
        family = family_of(model)
        return family is not UNKNOWN and family.optional_thinking

    def may_follow_fold(self, message: Message, body: Body) -> bool:
        """Whether a turn that starts with this message is valid without the turn before it."""
        return True

    def without_work(self, messages: Sequence[Message]) -> list[Message]:
        """What stays of the plain messages of folded turns: those of the user and the system."""
        return [message for message in messages if message.get("role") in ("user", *SYSTEM_ROLES)]

    def joined_system_messages(self, messages: Sequence[Message]) -> list[Message]:
        """System messages that a fold has brought together, in a form that the provider accepts."""
        return list(messages)

    def alternating(self, messages: list[Message]) -> list[Message]:
        """The messages of a history with folds, joined where the API does not allow two of one role in a row."""
        return messages

    @abstractmethod
    def usage(self, counts: Mapping[str, int]) -> Usage | None:
        """A reply's usage, from the counts that `counts_in` has found in it. None if they lack the input's."""

    def foreign(self, message: Message) -> str | None:
        """Words for what shows that a message is in another API's format, or None if nothing does.

        Read in the wrong format, a message's tool results would go unnoticed.
        """
        if "parts" in message and "content" not in message:
            return "`parts`"
        for _, block in parts(message.get("content")):
            # A block of Converse or Gemini has no type: its key says what it is.
            kinds = [str(block["type"])] if "type" in block else block.keys()
            foreign_kinds = _FOREIGN_BLOCKS.intersection(kinds)
            if foreign_kinds:
                return f"a `{min(foreign_kinds)}` block"
        return None

    def user_message(self, text: str) -> Message:
        return {"role": "user", "content": text}

    def counts_in(self, event: Any) -> Iterator[tuple[str, Any]]:
        """The token counts in a reply, or in one event of its stream."""
        for holder in (event, dig(event, "message"), dig(event, "response")):
            usage = dig(holder, "usage")
            details = (dig(usage, *keys) for keys in _USAGE_DETAILS)
            for counts in (usage, *details):
                if isinstance(counts, dict):
                    yield from counts.items()

    def lost_reasoning(self, event: Any) -> int:
        """How many pieces of thinking the provider says it dropped, because something before them had changed."""
        lost = 0
        for holder in (event, dig(event, "message"), dig(event, "response")):
            for _, change in parts(dig(holder, "input_transformations")):
                is_mismatch = change.get("reason") in ("prefix_mismatch", "prefix_binding_mismatch")
                if is_mismatch and change.get("type") != "thinking_mismatch_allowed":
                    lost += 1
        return lost

    def error(self, status: int, message: str) -> dict[str, Any]:
        """The body of an error reply, in the shape that this API's clients expect."""
        kind = "api_error" if status >= 500 else "invalid_request_error"
        return {"error": {"message": message, "type": kind, "param": None, "code": None}}

    def system(self, body: Body) -> str:
        """The system prompt that the body holds outside its messages."""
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
        """The tool definitions that the provider caches ahead of the system prompt. Deferred tools come later."""
        declared = (entry for _, entry in parts(body.get("tools")) if not entry.get("defer_loading"))
        return repr([{key: value for key, value in entry.items() if key != "cache_control"} for entry in declared])

    def tools(self, body: Body) -> Iterator[Tool]:
        """The declared tools that the client runs, as opposed to the provider."""
        for _, entry in parts(body.get("tools")) + parts(body.get("functions")):
            yield declared_tool(entry)

    def breakpoints_in(self, message: Message) -> list[dict[str, Any]]:
        """The cache breakpoints in a message. Gateways accept Anthropic's `cache_control` in other formats too."""
        return list(cache_controls([message]))

    def caching(self, breakpoints: Sequence[dict[str, Any]], body: Body, model: str | None) -> Caching:
        """How the provider caches a request whose history has these breakpoints."""
        controls = [*breakpoints, *cache_controls([{"cache_control": body.get("cache_control")}])]
        if controls:
            lifetimes = [LIFETIMES.get(str(control.get("ttl", "5m")), float("inf")) for control in controls]
            return Caching(breakpoints=True, lifetime=lifetimes[-1], expiry=max(lifetimes))
        family = family_of(model)
        lifetime = LIFETIMES.get(str(dig(body, "prompt_cache_options", "ttl")))
        # A stated lifetime is a minimum, so the entry may well outlive it.
        expiry = 2 * lifetime if lifetime else family.expiry
        return Caching(breakpoints=family.breakpoints and bool(body), lifetime=lifetime, expiry=expiry)

    def add_breakpoint(self, messages: list[Message], position: int, body: Body) -> None:
        """Put a breakpoint at the end of a message, if it takes one. An API that has `free_breakpoints` needs this."""
        raise NotImplementedError

    def is_held_by_server(self, messages: Sequence[Message], body: Body) -> bool:
        """Whether the provider holds earlier turns that this request only refers to."""
        return False

    def is_compacting(self, messages: Sequence[Message]) -> bool:
        """Whether the reply will replace the history, so that a new cut would only spoil the cache hit."""
        return False

    def may_lose_outputs(self, body: Body) -> bool:
        """Whether the provider may clear or summarise old outputs, without any later request showing it."""
        management = body.get("context_management")
        edits = parts(dig(management, "edits") or management)
        named = any(str(edit.get("type")).startswith(("clear_tool_uses", "compact")) for _, edit in edits)
        return named or body.get("truncation") == "auto"

    def dropping_voided_thinking(self, body: Body, headers: Mapping[str, str]) -> tuple[Body, dict[str, str]]:
        """The body, and headers to add, that ask the provider to drop voided thinking in place of refusing."""
        return body, {}


def declared_tool(entry: Mapping[str, Any], namespace: str = "") -> Tool:
    """The tool that an entry in a request's list of tools declares."""
    inner = next((entry[key] for key in ("function", "custom") if isinstance(entry.get(key), dict)), entry)
    name = str(inner.get("name") or entry.get("type"))
    return Tool(
        name=namespace + name,
        description=str(inner.get("description") or ""),
        runs_scripts=entry.get("type") == "custom" and name == "exec",
        entry=entry,
    )


def cache_controls(blocks: Any, depth: int = 4) -> Iterator[dict[str, Any]]:
    """Each `cache_control` in a list of blocks or messages, in the prompt's order, down to `depth` nested lists."""
    for _, block in parts(blocks):
        source = block.get("source")
        inner = source.get("content") if isinstance(source, dict) else block.get("content")
        if depth and isinstance(inner, list):
            yield from cache_controls(inner, depth - 1)
        if isinstance(block.get("cache_control"), dict):
            yield block["cache_control"]
