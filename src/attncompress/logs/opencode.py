"""OpenCode's database, ~/.local/share/opencode/opencode.db: sessions, their messages, and each message's parts."""

import json
import sqlite3
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

from attncompress.errors import FormatError
from attncompress.formats.events import dig
from attncompress.history.turns import Message
from attncompress.logs.log import Compaction, Log, assistant, signed, tool_call, tool_result
from attncompress.logs.replies import Reply, count, word

NAME = "OpenCode"
SUFFIX = ".db"

_SESSIONS = "SELECT id, parent_id, directory FROM session ORDER BY time_created, id"
_MESSAGES = "SELECT id, data FROM message WHERE session_id = ? ORDER BY time_created, id"
_PARTS = "SELECT data FROM part WHERE message_id = ? ORDER BY id"


def files(home: Path, environ: Mapping[str, str]) -> Iterator[Path]:
    """Each release channel has a database of its own."""
    return Path(environ.get("XDG_DATA_HOME") or home / ".local/share", "opencode").glob(f"opencode*{SUFFIX}")


def read(file: Path, skip: Callable[[str], None]) -> Iterator[Log]:
    try:
        with closing(sqlite3.connect(f"{file.absolute().as_uri()}?mode=ro", uri=True)) as database:
            roots: dict[str, str] = {}
            for session, parent, folder in database.execute(_SESSIONS).fetchall():
                roots[session] = roots.get(parent, parent) if parent else session
                try:
                    logs = [log for log in _conversations(database, session) if log.payload]
                except (ValueError, LookupError, TypeError, AttributeError):
                    skip(f"session {session} of {file} is damaged; the rest is read")
                    continue
                subagent = session if parent else None
                for log in logs:
                    yield replace(log, client=NAME, project=word(folder), session=roots[session], subagent=subagent)
    except sqlite3.Error as error:
        raise FormatError(f"not a readable database of {NAME}: {error}") from None


def _conversations(database: sqlite3.Connection, session: str) -> Iterator[Log]:
    messages: list[Message] = []
    replies: list[Reply] = []
    model = None
    compaction = None
    was_asked_for = False

    def log() -> Log:
        kept = 1 if compaction else 0
        return Log(messages, format="chat", model=model, kept=kept, replies=tuple(replies), compaction=compaction)

    for key, data in database.execute(_MESSAGES, [session]).fetchall():
        entry, parts = json.loads(data), [json.loads(part) for (part,) in database.execute(_PARTS, [key])]
        text = "\n".join(part["text"] for part in parts if part["type"] == "text")
        if entry["role"] == "user":
            messages.append({"role": "user", "content": text})
            was_asked_for = any(part["type"] == "compaction" and part.get("auto") is False for part in parts)
            continue
        tools = [part for part in parts if part["type"] == "tool"]
        replies.append(reply := _reply(len(messages), entry, parts))
        model = reply.model or model
        said = assistant(text, [tool_call(t["callID"], t["tool"], t["state"].get("input", {})) for t in tools])
        messages.append(signed(said) if reply.thinks and "claude" in str(model) else said)
        messages += [tool_result(t["callID"], t["state"].get("output") or t["state"].get("error")) for t in tools]
        if entry.get("summary"):
            yield log()
            messages = [{"role": "user", "content": text}]
            replies = []
            compaction = Compaction(was_asked_for=was_asked_for)
    yield log()


def _reply(position: int, entry: Any, parts: list[Any]) -> Reply:
    tokens = entry.get("tokens")
    output, reasoning = count(tokens, "output"), count(tokens, "reasoning")
    reply = Reply(
        position,
        input=count(tokens, "input"),
        cache_read=count(tokens, "cache", "read"),
        cache_write_5m=count(tokens, "cache", "write"),
        reasoning=reasoning or None,
        thinks=reasoning > 0 or any(part["type"] == "reasoning" for part in parts),
        time=count(entry, "time", "created") / 1000 or None,
        model=word(entry.get("modelID")),
        id=next(filter(None, (word(dig(part, "callID")) for part in parts)), None),
    )
    # Older versions count the reasoning in the output too, which shows in the total.
    return replace(reply, output=output if count(tokens, "total") == reply.context + output else output + reasoning)
