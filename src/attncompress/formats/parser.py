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
from attncompress.formats.api import Api, Body
from attncompress.formats.assemble import assemble
from attncompress.formats.chat import Chat
from attncompress.formats.events import block_types, parts
from attncompress.formats.request import Request
from attncompress.formats.responses import Responses
from attncompress.history.turns import History, Message

APIS: dict[str, Api] = {api.name: api for api in (Chat(), Messages(), Responses())}
"""In the order in which they are tried."""

REMEMBERED_CHARS = 32_000_000
REMEMBERED_CONVERSATIONS = 1024
MOVING_MESSAGES = 8
"""Clients move their breakpoints among about this many of the newest."""

_VALUE_CHARS = 100
_ROLES = ("system", "developer", "user", "assistant", "tool", "function")
_FOREIGN_BLOCKS = {"toolUse", "toolResult", "functionCall", "functionResponse", "tool-call", "tool-result"}
_EXPECTED = "expected OpenAI Chat Completions, OpenAI Responses or Anthropic Messages"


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
    """Remembers the latest request of each live conversation. Safe to share between threads."""

    def __init__(self) -> None:
        self._recent: LRUCache[_Parsed, int] = LRUCache(REMEMBERED_CHARS, getsizeof=int)
        self._lock = Lock()

    def __call__(self, payload: Any, format: str | None = None, owner: str = "") -> Request:
        """Read a message list, or a request body that holds one."""
        body = payload if isinstance(payload, Mapping) else None
        field, messages = _messages(payload, body)
        earlier, shared = self._closest(owner, messages)
        api = _api(
            format, field, messages, body or {}, earlier.api if earlier and _is_settled(earlier, shared) else None
        )
        if not earlier or earlier.api is not api:
            earlier, shared = _Parsed(owner, api, [], [], [], History()), 0
        _refuse_foreign(messages, shared)
        new = list(map(_copy, messages[shared:]))
        copies = [*earlier.messages[:shared], *(copy for copy, _ in new)]
        parsed = _Parsed(
            *(owner, api, copies),
            sizes=[*earlier.sizes[:shared], *(size for _, size in new)],
            breakpoints=[*earlier.breakpoints[:shared], *map(api.breakpoints_in, copies[shared:])],
            history=assemble(copies, api.events, earlier.history, shared),
        )
        self._remember(parsed, earlier if shared >= max(len(earlier.messages) - MOVING_MESSAGES, 3) else None)
        history = replace(
            parsed.history, system="\n".join(filter(None, [api.system(body or {}), parsed.history.system]))
        )
        breakpoints = [found for some in parsed.breakpoints for found in some]
        return Request(messages, api, history, breakpoints, body, field)

    def clear(self) -> None:
        with self._lock:
            self._recent.clear()

    def _closest(self, owner: str, messages: list[Message]) -> tuple[_Parsed | None, int]:
        with self._lock:
            candidates = [parsed for parsed in self._recent if parsed.owner == owner]
        shared = ((parsed, _shared_start(parsed.messages, messages)) for parsed in candidates)
        return max(shared, key=lambda pair: pair[1], default=(None, 0))

    def _remember(self, parsed: _Parsed, outgrown: _Parsed | None) -> None:
        weight = sum(parsed.sizes) + REMEMBERED_CHARS // REMEMBERED_CONVERSATIONS
        with self._lock:
            if outgrown:
                self._recent.pop(outgrown, None)
            if parsed.history.turns and weight <= REMEMBERED_CHARS:
                self._recent[parsed] = weight


def parse(payload: Any, format: str | None = None) -> Request:
    return Parser()(payload, format)


def _messages(payload: Any, body: Body | None) -> tuple[str, list[Message]]:
    field = next((api.field for api in APIS.values() if api.field in (body or ())), Api.field)
    given = payload if body is None else body.get(field)
    if field == Responses.field and isinstance(given, str):
        given = [{"role": "user", "content": given}]
    if not isinstance(given, list | tuple):
        raise FormatError("unknown format: expected a list of messages, or an object with `messages` or `input`")
    return field, list(map(_as_message, given, count()))


def _as_message(item: Any, position: int) -> Message:
    """Agents often append the SDKs' own reply objects to their history. Those become the dicts that the SDKs send."""
    message = item if isinstance(item, dict) else _plain(item)
    if not isinstance(message, dict) or not (message.get("role") or message.get("type") or message.get("id")):
        raise FormatError(f"unknown format: message {position} is not an object with a role or a type; {_EXPECTED}")
    for field in ("content", "tool_calls"):
        if isinstance(value := message.get(field), list) and any(hasattr(part, "model_dump") for part in value):
            message = {**message, field: [_plain(part) for part in value]}
    return message


def _plain(value: Any) -> Any:
    if not hasattr(value, "model_dump"):
        return value
    omitted = getattr(value, "__api_exclude__", None)
    return value.model_dump(mode="json", by_alias=True, exclude_unset=True, exclude=omitted)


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


def _api(format: str | None, field: str, messages: Sequence[Message], body: Body, known: Api | None) -> Api:
    if format is not None and format not in APIS:
        raise FormatError(f"unknown format {format!r}; the formats are {', '.join(APIS)}")
    candidates = [api for api in APIS.values() if api.field == field or field == Api.field]
    if format or len(candidates) == 1:
        return APIS[format] if format else candidates[0]
    if known:
        return known
    if "None" in block_types(messages):
        raise FormatError(f"unknown format: a content block has no type, as in Bedrock's Converse; {_EXPECTED}")
    if messages and not any(message.get("role") in _ROLES or "call_id" in message for message in messages):
        raise FormatError(f"unknown format: no message has a role that we know; {_EXPECTED}")
    return next((api for api in candidates if api.recognises(messages, body)), candidates[0])


def _refuse_foreign(messages: Sequence[Message], start: int) -> None:
    """Other formats have roles and contents too. Read as one of ours, their results would pass for nothing."""
    for position, message in enumerate(messages[start:], start):
        if "parts" in message and "content" not in message:
            raise FormatError(f"unknown format: message {position} has `parts`, as Gemini's do; {_EXPECTED}")
        for _, block in parts(message.get("content")):
            if found := _FOREIGN_BLOCKS.intersection([str(block["type"])] if "type" in block else block):
                raise FormatError(f"unknown format: message {position} has a `{min(found)}` block; {_EXPECTED}")
