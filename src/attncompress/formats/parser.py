"""From a payload to a request. An agent sends its whole history each time, so only what is new gets read."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import compress, count
from operator import ne
from threading import Lock
from typing import Any

from cachetools import LRUCache

from attncompress.errors import FormatError
from attncompress.formats.anthropic import BedrockClaude, Messages, VertexClaude
from attncompress.formats.api import MESSAGES, Api, Body, Place
from attncompress.formats.assemble import assemble
from attncompress.formats.chat import Chat
from attncompress.formats.converse import Converse
from attncompress.formats.events import block_types, dig
from attncompress.formats.gemini import Gemini
from attncompress.formats.request import Request
from attncompress.formats.responses import Responses
from attncompress.history.turns import History, Message

APIS: dict[str, Api] = {
    api.name: api for api in (Gemini(), Converse(), Chat(), Messages(), Responses(), VertexClaude(), BedrockClaude())
}
"""The wire APIs by name, in the order in which they are tried on a request of unknown format."""

REMEMBERED_CHARS = 32_000_000
"""Room for the remembered requests of usual size."""
REMEMBERED_CONVERSATIONS = 1024
"""The most requests that fit in that room, however small they are."""
LARGE_CHARS = 8_000_000
"""A request larger than this is remembered apart from the others, which it would otherwise push out."""
REMEMBERED_LARGE_CHARS = 160_000_000
"""Room for the large requests. One that is larger still is remembered alone, until the next large one comes."""
MOVING_MESSAGES = 8
"""Clients move their breakpoints among about this many of the newest messages."""
OPENING_MESSAGES = 3
"""Requests that share fewer leading messages than this may belong to different conversations."""

_VALUE_CHARS = 100
"""The memory that one JSON value takes beside its text, roughly."""
_ROLES = ("system", "developer", "user", "assistant", "tool", "function", "model")
_PLACES = {MESSAGES: APIS["chat"]} | {place: api for api in APIS.values() for place in api.places if place != MESSAGES}
"""Each path at which a body may hold its history, and the API to assume for it."""
_EXPECTED = "expected OpenAI Chat Completions, OpenAI Responses, Anthropic Messages, Gemini or Bedrock Converse"


@dataclass(frozen=True, eq=False, kw_only=True)
class _ParsedRequest:
    """A request that the parser remembers. The lists have one entry for each message."""

    owner: str
    api: Api
    messages: list[Message] = field(default_factory=list)
    """Copies of the messages, because callers change theirs in place."""
    sizes: list[int] = field(default_factory=list)
    """The memory that each message takes, roughly, in characters."""
    breakpoints: list[list[dict[str, Any]]] = field(default_factory=list)
    history: History = field(default_factory=History)


class Parser:
    """Reads requests, and remembers them so that the next one of a conversation costs only its new messages.

    It keeps each conversation's latest request, and the main one behind a side request. Safe for threads.
    """

    def __init__(self) -> None:
        self._usual: LRUCache[_ParsedRequest, int] = LRUCache(REMEMBERED_CHARS, getsizeof=int)
        self._large: LRUCache[_ParsedRequest, int] = LRUCache(REMEMBERED_LARGE_CHARS, getsizeof=int)
        self._lock = Lock()

    def __call__(self, payload: Any, format: str | None = None, owner: str = "") -> Request:
        """Read a message list, or a request body that holds one."""
        body = payload if isinstance(payload, Mapping) else None
        place, messages = history_in(payload)
        overlaps = self._overlaps(owner, messages)
        earlier, shared = max(overlaps.items(), key=lambda pair: pair[1], default=(None, 0))
        known_api = earlier.api if earlier and _shows_format(earlier, shared) else None
        api = _api_of(messages, body or {}, place=place, format=format, known=known_api)
        if not earlier or earlier.api is not api:
            earlier = _ParsedRequest(owner=owner, api=api)
            shared = 0
        _refuse_foreign(api, messages, shared)
        parsed = _continued(earlier, shared, messages[shared:])
        self._remember(parsed, _superseded(overlaps, len(messages)))
        system_texts = [text for text in (api.system(body or {}), parsed.history.system) if text]
        return Request(
            messages=messages,
            api=api,
            history=replace(parsed.history, system="\n".join(system_texts)),
            breakpoints=[found for of_message in parsed.breakpoints for found in of_message],
            body=body,
            place=place,
        )

    def clear(self) -> None:
        with self._lock:
            self._usual.clear()
            self._large.clear()

    def _overlaps(self, owner: str, messages: list[Message]) -> dict[_ParsedRequest, int]:
        """For each remembered request of this owner, how many leading messages it shares with these."""
        with self._lock:
            candidates = [parsed for parsed in (*self._usual, *self._large) if parsed.owner == owner]
        return {parsed: _shared_start(parsed.messages, messages) for parsed in candidates}

    def _remember(self, parsed: _ParsedRequest, superseded: list[_ParsedRequest]) -> None:
        weight = sum(parsed.sizes) + REMEMBERED_CHARS // REMEMBERED_CONVERSATIONS
        memory = self._large if weight > LARGE_CHARS else self._usual
        with self._lock:
            for earlier in superseded:
                self._usual.pop(earlier, None)
                self._large.pop(earlier, None)
            if parsed.history.turns:
                memory[parsed] = min(weight, int(memory.maxsize))


def parse(payload: Any, format: str | None = None) -> Request:
    """Read one request, remembering nothing."""
    return Parser()(payload, format)


def history_in(payload: Any) -> tuple[Place, list[Message]]:
    """Where in a body the messages are, and the messages."""
    place = MESSAGES
    given = payload
    if isinstance(payload, Mapping):
        for place in _PLACES:
            given = dig(payload.get(place[0]), *place[1:])
            if given is not None:
                break
    if place != MESSAGES and isinstance(given, str):
        given = [_PLACES[place].user_message(given)]
    if not isinstance(given, list | tuple):
        raise FormatError(
            "unknown format: expected a list of messages, or an object with `messages`, `input` or `contents`"
        )
    return place, [_as_message(item, position) for position, item in enumerate(given)]


def _as_message(item: Any, position: int) -> Message:
    """An item of a history as a dict. Agents often append an SDK's own reply objects, which become what it sends."""
    message = item if isinstance(item, dict) else _plain(item)
    if not isinstance(message, dict) or not (
        message.get("role") or message.get("type") or message.get("id") or message.get("parts")
    ):
        raise FormatError(f"unknown format: message {position} is not an object with a role or a type; {_EXPECTED}")
    for key in ("content", "tool_calls", "parts"):
        value = message.get(key)
        if isinstance(value, list) and any(hasattr(part, "model_dump") for part in value):
            message = {**message, key: [_plain(part) for part in value]}
    return message


def _plain(value: Any) -> Any:
    """An SDK's pydantic object as the JSON that the SDK would send. Any other value is returned as it is."""
    if not hasattr(value, "model_dump"):
        return value
    omitted = getattr(value, "__api_exclude__", None)
    return value.model_dump(mode="json", by_alias=True, exclude_unset=True, exclude=omitted)


def _continued(earlier: _ParsedRequest, shared: int, new_messages: list[Message]) -> _ParsedRequest:
    """The request that has the first `shared` messages of an earlier one, and then these new messages."""
    api = earlier.api
    messages = earlier.messages[:shared]
    sizes = earlier.sizes[:shared]
    breakpoints = earlier.breakpoints[:shared]
    for message in new_messages:
        copy, size = _copy(message)
        messages.append(copy)
        sizes.append(size)
        breakpoints.append(api.breakpoints_in(copy))
    return _ParsedRequest(
        owner=earlier.owner,
        api=api,
        messages=messages,
        sizes=sizes,
        breakpoints=breakpoints,
        history=assemble(messages, api.read, earlier.history, shared),
    )


def _superseded(overlaps: Mapping[_ParsedRequest, int], length: int) -> list[_ParsedRequest]:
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
    """How many leading messages two lists have in common."""
    # This runs over every message of every remembered request, so the loop is left to C.
    differing_positions = compress(count(), map(ne, first, second))
    try:
        return next(differing_positions, min(len(first), len(second)))
    except RecursionError:
        return 0


def _copy(message: Message) -> tuple[Message, int]:
    """A deep copy of a message that shares only its texts, and the copy's rough size in characters."""
    root = dict(message)
    size = 0
    waiting: list[Any] = [root]
    while waiting:
        container = waiting.pop()
        entries = container.items() if isinstance(container, dict) else enumerate(container)
        for key, value in entries:
            size += _VALUE_CHARS
            if isinstance(value, str):
                size += len(value)
            elif isinstance(value, dict | list):
                container[key] = value.copy()
                waiting.append(container[key])
        if size > 2**32:
            raise FormatError("a message holds itself, or more than 4 GB")
    return root, size


def _shows_format(earlier: _ParsedRequest, shared: int) -> bool:
    """Whether the first `shared` messages of a remembered request hold a tool call, which settles their format."""
    return any(turn.calls and turn.start < shared for turn in earlier.history.turns[:3])


def _api_of(messages: Sequence[Message], body: Body, *, place: Place, format: str | None, known: Api | None) -> Api:
    """The API that `format` names, or else the one shown by the history's place, an earlier request or the messages."""
    if format is not None:
        if format not in APIS:
            raise FormatError(f"unknown format {format!r}; the formats are {', '.join(APIS)}")
        return APIS[format]
    if place != MESSAGES:
        return _PLACES[place]
    if known:
        return known
    if messages and not any(map(_has_known_role, messages)):
        raise FormatError(f"unknown format: no message has a role that we know; {_EXPECTED}")
    api = next((api for api in APIS.values() if api.recognises(messages, body)), _PLACES[place])
    if not isinstance(api, Converse) and "None" in block_types(messages):
        raise FormatError(f"unknown format: a content block has no type; {_EXPECTED}")
    return api


def _has_known_role(message: Message) -> bool:
    """Whether a message has a role of some API, or is of a kind that needs none."""
    return message.get("role") in _ROLES or "call_id" in message or "parts" in message


def _refuse_foreign(api: Api, messages: Sequence[Message], start: int) -> None:
    for position, message in enumerate(messages[start:], start):
        sign = api.foreign(message)
        if sign:
            raise FormatError(f"unknown format: read as {api.name}, message {position} has {sign}; {_EXPECTED}")
