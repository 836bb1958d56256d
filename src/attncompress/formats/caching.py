"""What a request says about its prompt cache, and how a spare breakpoint is added."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from attncompress.formats.events import is_by_program, parts
from attncompress.history.turns import Message

MOST_BREAKPOINTS = 4
_LIFETIMES = {"5m": 300.0, "30m": 1800.0, "1h": 3600.0, "12h": 43200.0}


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
    spare: int = 0
    """Breakpoints that the client left unused, and that we can place."""


def read_caching(messages: Sequence[Message], body: Mapping[str, Any] | None, format: str) -> Caching:
    controls = list(_history_controls(messages, body))
    # Without the body, we can see neither automatic caching nor how many breakpoints are taken.
    known = format == "anthropic" and body is not None
    if not controls:
        options = (body or {}).get("prompt_cache_options")
        lifetime = _LIFETIMES.get(str(options.get("ttl"))) if isinstance(options, dict) else None
        # Other makers' Messages endpoints cache any prefix.
        return Caching(breakpoints="claude" in str((body or {}).get("model")).lower(), lifetime=lifetime)
    lifetimes = [_LIFETIMES.get(str(control.get("ttl", "5m")), float("inf")) for control in controls]
    taken = len(controls) + sum(1 for field in ("system", "tools") for _ in _controls((body or {}).get(field)))
    spare = max(MOST_BREAKPOINTS - taken, 0) if known else 0
    return Caching(breakpoints=True, lifetime=lifetimes[-1], expiry=max(lifetimes), spare=spare)


def with_breakpoint(messages: Sequence[Message], position: int, body: Mapping[str, Any] | None) -> Message:
    """The assistant message at this position, with a breakpoint on its last block if that is allowed."""
    message = messages[position]
    # Lifetimes must not grow along the request, so the new one copies the client's next.
    control = next(_history_controls(messages[position:], body), None)
    content = message.get("content")
    blocks = [{"type": "text", "text": content}] if isinstance(content, str) else list(content or ())
    last = blocks[-1] if blocks and isinstance(blocks[-1], dict) else {}
    takes_one = (last.get("type") == "tool_use" and not is_by_program(last)) or last.get("text")
    if control is None or last.get("cache_control") or not takes_one:
        return message
    return {**message, "content": [*blocks[:-1], {**last, "cache_control": dict(control)}]}


def _history_controls(messages: Sequence[Message], body: Mapping[str, Any] | None) -> Iterator[dict[str, Any]]:
    yield from _controls(list(messages))
    if body and isinstance(body.get("cache_control"), dict):
        yield body["cache_control"]


def _controls(blocks: Any, depth: int = 4) -> Iterator[dict[str, Any]]:
    for _, block in parts(blocks):
        source = block.get("source")
        inner = source.get("content") if isinstance(source, dict) else block.get("content")
        if depth and isinstance(inner, list):
            yield from _controls(inner, depth - 1)
        if isinstance(block.get("cache_control"), dict):
            yield block["cache_control"]
