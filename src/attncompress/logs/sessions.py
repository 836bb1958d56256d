"""Recorded sessions: Chat Completions messages, each reply with the provider's counts and its time."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

from attncompress.formats.events import dig
from attncompress.history.turns import Message
from attncompress.logs.log import Compaction, Log, chat_fields, objects, signed, summary_message
from attncompress.logs.replies import Reply, count, word

NAME = "recorded sessions"

_CLIENTS = {"claude-code": "Claude Code", "codex": "Codex", "opencode": "OpenCode"}


def matches(value: Any) -> bool:
    messages = objects(dig(value, "messages"))
    return bool(word(dig(value, "agent"))) and any(dig(m, "usage", "cache_write_1h") is not None for m in messages)


def read(value: Any) -> Iterator[Log]:
    """After a compaction the agent saw the opening, the user's messages, and a summary that was not recorded."""
    model = word(value.get("model"))
    entries = value["messages"]
    first_reply = next((n for n, entry in enumerate(entries) if entry.get("role") == "assistant"), 0)
    compactions = [n for n, entry in enumerate(entries) if entry.get("compacted") and n > first_reply]
    for start, end in pairwise([0, *compactions, len(entries)]):
        kept = [entry for n, entry in enumerate(entries[:start]) if n < first_reply or entry.get("person")]
        if start:
            kept.append(summary_message())
        stretch = kept + entries[start:end]
        yield Log(
            [_message(entry, model) for entry in stretch],
            format="chat",
            model=model,
            kept=len(kept),
            replies=tuple(_reply(n, entry, model) for n, entry in enumerate(stretch) if "usage" in entry),
            client=_CLIENTS.get(value["agent"], value["agent"]),
            compaction=Compaction() if start else None,
        )


def _message(entry: Message, model: str | None) -> Message:
    # The recording says that Claude thought, and leaves out the blocks that its client sent back.
    if entry.get("thinks") and "claude" in str(model):
        return signed(chat_fields(entry))
    return chat_fields(entry)


def _reply(position: int, entry: Message, model: str | None) -> Reply:
    return Reply(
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
