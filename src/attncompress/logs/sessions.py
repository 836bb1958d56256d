"""Recorded sessions: Chat Completions messages, each reply with the provider's counts and its time."""

from collections.abc import Iterator
from typing import Any

from attncompress.formats.events import dig
from attncompress.logs.log import Log, chat_fields, objects, signed
from attncompress.logs.replies import Reply, count, word

NAME = "recorded sessions"

_CLIENTS = {"claude-code": "Claude Code", "codex": "Codex", "opencode": "OpenCode"}


def matches(value: Any) -> bool:
    messages = objects(dig(value, "messages"))
    return bool(word(dig(value, "agent"))) and any(dig(m, "usage", "cache_write_1h") is not None for m in messages)


def read(value: Any) -> Iterator[Log]:
    model, entries = word(value.get("model")), value["messages"]
    replies = tuple(
        Reply(
            position,
            input=count(entry, "usage", "input"),
            cache_read=count(entry, "usage", "cache_read"),
            cache_write_5m=count(entry, "usage", "cache_write_5m"),
            cache_write_1h=count(entry, "usage", "cache_write_1h"),
            output=count(entry, "usage", "output"),
            reasoning=count(entry, "usage", "reasoning") or None,
            thinks=bool(entry.get("thinks")),
            elapsed=entry["time"] if isinstance(entry.get("time"), int | float) else None,
            model=model,
        )
        for position, entry in enumerate(entries)
        if "usage" in entry
    )
    # The recording says that Claude thought, and leaves out the blocks that its client sent back.
    messages = [
        signed(chat_fields(e)) if e.get("thinks") and "claude" in str(model) else chat_fields(e) for e in entries
    ]
    yield Log(messages, "chat", model, replies=replies, client=_CLIENTS.get(value["agent"], value["agent"]))
