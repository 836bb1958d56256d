"""What a request says about its prompt cache, and how a spare breakpoint is added."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from attncompress.formats.events import parts
from attncompress.history import Message

MOST_BREAKPOINTS = 4
_LIFETIMES = {"5m": 300.0, "1h": 3600.0}


@dataclass(frozen=True)
class Caching:
    """The defaults stand for a cache that keeps any prefix, for an unknown time."""

    enabled: bool = True
    breakpoints: bool = False
    """Entries exist only at breakpoints, so a deep edit misses the whole history unless one precedes it."""
    lifetime: float | None = None
    spare: int = 0
    """Breakpoints that the client left unused, and that we can place."""


def read_caching(messages: Sequence[Message], body: Mapping[str, Any] | None, format: str) -> Caching:
    controls = list(_history_controls(messages, body))
    # Without the body, we can see neither automatic caching nor how many breakpoints are taken.
    known = format == "anthropic" and body is not None
    if not controls:
        # Other makers' Messages endpoints cache without being asked.
        return Caching(enabled=not (known and "claude" in str((body or {}).get("model", "")).lower()))
    lifetime = max(_LIFETIMES.get(str(control.get("ttl", "5m")), float("inf")) for control in controls)
    taken = len(controls) + sum(1 for field in ("system", "tools") for _ in _controls((body or {}).get(field)))
    return Caching(breakpoints=True, lifetime=lifetime, spare=max(MOST_BREAKPOINTS - taken, 0) if known else 0)


def with_breakpoint(messages: Sequence[Message], position: int, body: Mapping[str, Any] | None) -> Message:
    """The assistant message at this position, with a breakpoint on its last block if that is allowed."""
    message = messages[position]
    # Lifetimes must not grow along the request, so the new one copies the client's next.
    control = next(_history_controls(messages[position:], body), None)
    content = message.get("content")
    blocks = [{"type": "text", "text": content}] if isinstance(content, str) else list(content or ())
    last = blocks[-1] if blocks and isinstance(blocks[-1], dict) else {}
    if control is None or last.get("cache_control") or not (last.get("type") == "tool_use" or last.get("text")):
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
