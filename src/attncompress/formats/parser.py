"""From a payload to a request. An agent sends its whole history each time, so only what is new gets read."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import compress, count
from operator import ne
from threading import Lock
from typing import Any

from cachetools import LRUCache

from attncompress.errors import FormatError
from attncompress.formats.anthropic import Messages
from attncompress.formats.api import MESSAGES, Api, Body, Place
from attncompress.formats.assemble import assemble
from attncompress.formats.chat import Chat
from attncompress.formats.converse import Converse
from attncompress.formats.events import block_types, dig
from attncompress.formats.gemini import Gemini
from attncompress.formats.hosted_claude import BedrockClaude, VertexClaude
from attncompress.formats.request import Request
from attncompress.formats.responses import Responses
from attncompress.history.turns import History, Message

APIS: dict[str, Api] = {
    api.name: api for api in (Gemini(), Converse(), Chat(), Messages(), Responses(), VertexClaude(), BedrockClaude())
}
"""In the order in which they are tried."""

REMEMBERED_CHARS = 32_000_000
REMEMBERED_CONVERSATIONS = 1024
LARGE_CHARS = 8_000_000
"""A larger request is remembered apart from the others, which it would otherwise push out."""
REMEMBERED_LARGE_CHARS = 160_000_000
"""Room for the large requests. One that is larger still is remembered alone, until the next large one comes."""
MOVING_MESSAGES = 8
"""Clients move their breakpoints among about this many of the newest."""
OPENING_MESSAGES = 3
"""Requests that share fewer may belong to different conversations."""

_VALUE_CHARS = 100
_ROLES = ("system", "developer", "user", "assistant", "tool", "function", "model")
_PLACES = {MESSAGES: APIS["chat"]} | {place: api for api in APIS.values() for place in api.places if place != MESSAGES}
_EXPECTED = "expected OpenAI Chat Completions, OpenAI Responses, Anthropic Messages, Gemini or Bedrock Converse"


@dataclass(frozen=True, eq=False)
class _Parsed:
    """The lists have one entry for each message."""

    owner: str
    api: Api
    messages: list[Message]
    """Our own copies: callers change theirs in place."""
    sizes: list[int]
    breakpoints: list[list[dict[str, Any]]]
    history: History


class Parser:
    """Remembers each conversation's latest request, and the main one behind a side request. Safe for threads."""

    def __init__(self) -> None:
        self._usual: LRUCache[_Parsed, int] = LRUCache(REMEMBERED_CHARS, getsizeof=int)
        self._large: LRUCache[_Parsed, int] = LRUCache(REMEMBERED_LARGE_CHARS, getsizeof=int)
        self._lock = Lock()

    def __call__(self, payload: Any, format: str | None = None, owner: str = "") -> Request:
        """Read a message list, or a request body that holds one."""
        body = payload if isinstance(payload, Mapping) else None
        place, messages = history_in(payload)
        overlaps = self._overlaps(owner, messages)
        earlier, shared = max(overlaps.items(), key=lambda pair: pair[1], default=(None, 0))
        api = _api(
            format, place, messages, body or {}, earlier.api if earlier and _is_settled(earlier, shared) else None
        )
        if not earlier or earlier.api is not api:
            earlier, shared = _Parsed(owner, api, [], [], [], History()), 0
        _refuse_foreign(api, messages, shared)
        new = list(map(_copy, messages[shared:]))
        copies = [*earlier.messages[:shared], *(copy for copy, _ in new)]
        parsed = _Parsed(
            owner=owner,
            api=api,
            messages=copies,
            sizes=[*earlier.sizes[:shared], *(size for _, size in new)],
            breakpoints=[*earlier.breakpoints[:shared], *map(api.breakpoints_in, copies[shared:])],
            history=assemble(copies, api.events, earlier.history, shared),
        )
        self._remember(parsed, _superseded(overlaps, len(messages)))
        history = replace(
            parsed.history, system="\n".join(filter(None, [api.system(body or {}), parsed.history.system]))
        )
        breakpoints = [found for some in parsed.breakpoints for found in some]
        return Request(messages, api, history, breakpoints, body, place)

    def clear(self) -> None:
        with self._lock:
            self._usual.clear()
            self._large.clear()

    def _overlaps(self, owner: str, messages: list[Message]) -> dict[_Parsed, int]:
        """For each remembered request of this owner, how many leading messages it shares with these."""
        with self._lock:
            candidates = [parsed for parsed in (*self._usual, *self._large) if parsed.owner == owner]
        return {parsed: _shared_start(parsed.messages, messages) for parsed in candidates}

    def _remember(self, parsed: _Parsed, superseded: list[_Parsed]) -> None:
        weight = sum(parsed.sizes) + REMEMBERED_CHARS // REMEMBERED_CONVERSATIONS
        memory = self._large if weight > LARGE_CHARS else self._usual
        with self._lock:
            for earlier in superseded:
                self._usual.pop(earlier, None)
                self._large.pop(earlier, None)
            if parsed.history.turns:
                memory[parsed] = min(weight, int(memory.maxsize))


def parse(payload: Any, format: str | None = None) -> Request:
    return Parser()(payload, format)


def history_in(payload: Any) -> tuple[Place, list[Message]]:
    """Where in a body the messages are, and the messages."""
    place, given = MESSAGES, payload
    if isinstance(payload, Mapping):
        held = ((place, dig(payload.get(place[0]), *place[1:])) for place in _PLACES)
        place, given = next((pair for pair in held if pair[1] is not None), (MESSAGES, None))
    if place != MESSAGES and isinstance(given, str):
        given = [_PLACES[place].user_message(given)]
    if not isinstance(given, list | tuple):
        raise FormatError(
            "unknown format: expected a list of messages, or an object with `messages`, `input` or `contents`"
        )
    return place, list(map(_as_message, given, count()))


def _as_message(item: Any, position: int) -> Message:
    """Agents often append the SDKs' own reply objects to their history. Those become the dicts that the SDKs send."""
    message = item if isinstance(item, dict) else _plain(item)
    if not isinstance(message, dict) or not (
        message.get("role") or message.get("type") or message.get("id") or message.get("parts")
    ):
        raise FormatError(f"unknown format: message {position} is not an object with a role or a type; {_EXPECTED}")
    for field in ("content", "tool_calls", "parts"):
        if isinstance(value := message.get(field), list) and any(hasattr(part, "model_dump") for part in value):
            message = {**message, field: [_plain(part) for part in value]}
    return message


def _plain(value: Any) -> Any:
    if not hasattr(value, "model_dump"):
        return value
    omitted = getattr(value, "__api_exclude__", None)
    return value.model_dump(mode="json", by_alias=True, exclude_unset=True, exclude=omitted)


def _superseded(overlaps: Mapping[_Parsed, int], length: int) -> list[_Parsed]:
    """The remembered requests that a new one, of `length` messages, makes needless."""
    same_conversation = [
        parsed
        for parsed, shared in overlaps.items()
        if shared >= max(len(parsed.messages) - MOVING_MESSAGES, OPENING_MESSAGES)
    ]
    # A request that differs at its end and goes no further may be a side request, after which the main one goes on.
    unfinished = [parsed for parsed in same_conversation if len(parsed.messages) >= max(length, overlaps[parsed] + 1)]
    main = max(unfinished, key=lambda parsed: sum(parsed.sizes), default=None)
    return [parsed for parsed in same_conversation if parsed is not main]


def _shared_start(first: list[Message], second: list[Message]) -> int:
    try:
        return next(compress(count(), map(ne, first, second)), min(len(first), len(second)))
    except RecursionError:
        return 0


def _copy(message: Message) -> tuple[Message, int]:
    """A copy that shares only the texts, and about the memory that it holds."""
    root, size = dict(message), 0
    waiting: list[Any] = [root]
    while waiting:
        container = waiting.pop()
        for key, value in container.items() if isinstance(container, dict) else enumerate(container):
            size += _VALUE_CHARS + (len(value) if isinstance(value, str) else 0)
            if isinstance(value, dict | list):
                container[key] = value.copy()
                waiting.append(container[key])
        if size > 2**32:
            raise FormatError("a message holds itself, or more than 4 GB")
    return root, size


def _is_settled(earlier: _Parsed, shared: int) -> bool:
    """The shared messages hold a call, which shows their format."""
    return any(turn.calls and turn.start < shared for turn in earlier.history.turns[:3])


def _api(format: str | None, place: Place, messages: Sequence[Message], body: Body, known: Api | None) -> Api:
    if format is not None and format not in APIS:
        raise FormatError(f"unknown format {format!r}; the formats are {', '.join(APIS)}")
    if format or place != MESSAGES:
        return APIS[format] if format else _PLACES[place]
    if known:
        return known
    if messages and not any(m.get("role") in _ROLES or "call_id" in m or "parts" in m for m in messages):
        raise FormatError(f"unknown format: no message has a role that we know; {_EXPECTED}")
    api = next((api for api in APIS.values() if api.recognises(messages, body)), _PLACES[place])
    if not isinstance(api, Converse) and "None" in block_types(messages):
        raise FormatError(f"unknown format: a content block has no type; {_EXPECTED}")
    return api


def _refuse_foreign(api: Api, messages: Sequence[Message], start: int) -> None:
    for position, message in enumerate(messages[start:], start):
        if sign := api.foreign(message):
            raise FormatError(f"unknown format: read as {api.name}, message {position} has {sign}; {_EXPECTED}")
