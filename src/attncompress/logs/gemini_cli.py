"""Gemini CLI's sessions, ~/.gemini/tmp/*/chats/: a header, then messages and changes to them. Older ones are JSON."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from attncompress.formats.events import dig
from attncompress.formats.wrapped import strings_in
from attncompress.history.turns import Message
from attncompress.logs.log import Compaction, Log, assistant, objects, tool_call, tool_result
from attncompress.logs.replies import Reply, count, seconds, word

NAME = "Gemini CLI"

Entries = dict[str, dict[str, Any]]
"""Messages by id, in order."""


def files(home: Path, environ: Mapping[str, str]) -> Iterator[Path]:
    """A subagent's log is in a folder named after its parent. Resuming an old session copies it to a new name."""
    found = set(Path(environ.get("GEMINI_CLI_HOME") or home, ".gemini", "tmp").glob("*/chats/**/*.json*"))
    return (file for file in found if file.suffix == ".jsonl" or file.with_suffix(".jsonl") not in found)


def matches(value: Any) -> bool:
    header = value[0] if isinstance(value, list) and value else value
    return isinstance(header, dict) and {"sessionId", "projectHash"} <= header.keys()


def read(value: Any) -> Iterator[Log]:
    lines = objects(value) or [value]
    entries: Entries = {}
    paid: dict[str, Reply] = {}
    is_compacted = False
    for line in lines:
        written = objects(dig(line, "$set", "messages") or line.get("messages"))
        dropped = entries.keys() - {m["id"] for m in written} if written else dig(line, "$patch", "removeIds") or ()
        if any(id in paid for id in dropped):
            # A compaction. Its summary may have been written already.
            end = max(n for n, id in enumerate(entries, 1) if id in paid or n == 1)
            yield _log(lines[0], dict(list(entries.items())[:end]), paid, is_compacted=is_compacted)
            paid = {}
            is_compacted = True
        for id in dropped:
            entries.pop(id, None)
        if not written and "id" in line:
            written = [line]
        for entry in written:
            # A message is written again whenever it grows.
            if entry.get("tokens") and not dig(entries, entry["id"], "tokens"):
                paid[entry["id"]] = _reply(entry)
            entries[entry["id"]] = entry
        entries = _changed(entries, line)
    yield _log(lines[0], entries, paid, is_compacted=is_compacted)


def _changed(entries: Entries, line: dict[str, Any]) -> Entries:
    """Patches to a message's text are passed over: they mask old outputs, and we want those as they arrived."""
    if "$rewindTo" in line:
        ids = list(entries)
        return {id: entries[id] for id in ids[: ids.index(line["$rewindTo"]) if line["$rewindTo"] in ids else 0]}
    for id in dig(line, "$patch", "orderIds") or ():
        if id in entries:
            entries[id] = entries.pop(id)
    return entries


def _log(header: dict[str, Any], entries: Entries, paid: dict[str, Reply], *, is_compacted: bool) -> Log:
    messages: list[Message] = []
    positions, answered = {}, set[str]()
    for id, entry in entries.items():
        content, calls = entry.get("content"), objects(entry.get("toolCalls"))
        blocks = [{"text": content}] if isinstance(content, str) else objects(content)
        text = "\n".join(block["text"] for block in blocks if block.get("text") and not block.get("thought"))
        if entry["type"] == "gemini":
            positions[id], answered = len(messages), set()
            made = calls or _all(blocks, "functionCall")
            messages.append(assistant(text, [tool_call(c.get("id", ""), c["name"], c.get("args") or {}) for c in made]))
        # Newer versions write a result twice: with its call, and as a user's message.
        for result in _all([*(p for call in calls for p in objects(call.get("result"))), *blocks], "functionResponse"):
            if (call_id := result.get("id", "")) not in answered:
                answered.add(call_id)
                messages.append(tool_result(call_id, "\n".join(t for t, _ in strings_in(result.get("response"), ()))))
        if entry["type"] == "user" and text:
            messages.append({"role": "user", "content": text})
    replies = tuple(replace(reply, position=positions.get(id)) for id, reply in paid.items())
    model = next((reply.model for reply in reversed(replies) if reply.model), None)
    kept = next((reply.position for reply in replies if reply.position is not None), 0)
    # The first message after a compaction is its summary.
    prompts = [message for message in messages[1:kept][-1:] if message["role"] == "user"]
    return Log(
        messages,
        format="chat",
        model=model,
        first_input_tokens=replies[0].context if replies else 0,
        kept=kept,
        replies=replies,
        session=word(header["sessionId"]),
        subagent=str(header["sessionId"]) if header.get("kind") == "subagent" else None,
        compaction=Compaction(new_messages=prompts) if is_compacted else None,
    )


def parent_session(file: Path) -> str | None:
    """The id of the session that started the subagent in this file."""
    return file.parent.name if file.parent.parent.name == "chats" else None


def _all(blocks: list[dict[str, Any]], kind: str) -> list[dict[str, Any]]:
    return objects([block.get(kind) for block in blocks])


def _reply(entry: dict[str, Any]) -> Reply:
    tokens = entry["tokens"]
    read, thoughts = count(tokens, "cached"), count(tokens, "thoughts")
    return Reply(
        None,
        input=max(count(tokens, "input") - read, 0),
        cache_read=read,
        output=count(tokens, "output") + thoughts,
        reasoning=thoughts or None,
        thinks=thoughts > 0,
        time=seconds(entry.get("timestamp")),
        model=word(entry.get("model")),
        id=word(entry["id"]),
    )
