"""Codex's rollouts, ~/.codex/sessions/**/rollout-*.jsonl: Responses items among other events."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from attncompress.formats.events import dig, texts
from attncompress.history.turns import Message
from attncompress.logs.documents import PACKED
from attncompress.logs.log import COPIED, Compaction, Log, objects
from attncompress.logs.parents import CODEX_FOLDERS
from attncompress.logs.replies import Reply, count, seconds, word

NAME = "Codex"

_TIME_ORDERED_ID = re.compile(r"[0-9a-f]{8}-[0-9a-f]{4}-7[0-9a-f-]{21}")
_CONTEXT = re.compile(r"\s*(# AGENTS\.md instructions.*|<(\w+)\b.*</\2>\s*)", re.DOTALL)
_REPLY = "attncompress_reply"

Line = dict[str, Any]


def files(home: Path, environ: Mapping[str, str]) -> Iterator[Path]:
    for folder in CODEX_FOLDERS:
        for pattern in ("*.jsonl", f"*.jsonl{PACKED}"):
            yield from Path(environ.get("CODEX_HOME") or home / ".codex", folder).rglob(pattern)


def matches(value: Any) -> bool:
    return any(line.get("type") in ("session_meta", "response_item") for line in objects(value))


def read(value: Any) -> Iterator[Log]:
    lines = _without_rollbacks(_with_replies(_with_copies_marked(objects(value))))
    sessions = (line for line in lines if line.get("type") == "session_meta")
    rules = next(filter(None, (dig(line, "payload", "base_instructions", "text") for line in sessions)), None)
    opening = [{"role": "system", "content": rules}] if rules else []
    items = list(opening)
    model = None
    first_input = 0
    kept = 0
    copied = 0
    compaction = None
    project = next(filter(None, (word(dig(line, "payload", "cwd")) for line in lines if not line.get(COPIED))), None)
    own = next((line.get("payload") for line in objects(value) if _is_own_start(line)), None)
    thread = word(dig(own, "id"))
    parent = word(dig(own, "source", "subagent", "thread_spawn", "parent_thread_id"))
    is_subagent = dig(own, "source", "subagent") is not None
    replies: list[Reply] = []

    def log() -> Log:
        return Log(
            items,
            format="responses",
            model=model,
            first_input_tokens=first_input,
            kept=kept,
            copied=copied,
            forks=True,
            replies=tuple(replies),
            project=project,
            session=word(dig(own, "session_id")) or parent or thread,
            subagent=(thread or "") if is_subagent else None,
            compaction=compaction,
        )

    for index, line in enumerate(lines):
        payload = line.get("payload") or {}
        if reply := line.get(_REPLY):
            replies.append(replace(reply, position=len(items) if line.get("type") == "response_item" else None))
        match line.get("type"):
            case "turn_context":
                model = payload.get("model", model)
            case "event_msg" if not first_input:
                first_input = dig(payload, "info", "last_token_usage", "input_tokens") or 0
                # A subagent is given its parent's words without their counts, so its first count covers them.
                kept = max(kept, copied) if first_input and not line.get(COPIED) else kept
            case "response_item":
                items.append(_item(payload))
                copied = len(items) if line.get(COPIED) else copied
            case "compacted":
                if items != opening and not line.get(COPIED):
                    yield log()
                summary = {"role": "user", "content": payload.get("message") or ""}
                items = opening + list(map(_item, payload.get("replacement_history") or [summary]))
                first_input = 0
                kept = len(items)
                copied = 0
                replies = []
                compaction = Compaction(was_asked_for=_is_a_task_of_its_own(lines, index))
    if items != opening:
        yield log()


def _is_a_task_of_its_own(lines: list[Line], index: int) -> bool:
    """Whether the compaction on this line was all that its task did, as when the user types /compact."""

    def first_mark(others: Iterable[Line]) -> str | None:
        for line in others:
            if line.get("type") == "response_item" and _is_request(line["payload"]):
                return "request"
            if _event(line) in ("task_started", "task_complete"):
                return str(_event(line))
        return None

    return first_mark(reversed(lines[:index])) == "task_started" and first_mark(lines[index:]) == "task_complete"


def _with_replies(lines: list[Line]) -> list[Line]:
    """A count follows its reply, and is repeated until the next. Put it on the reply's first item, if there is one."""
    lines, model, counted = list(lines), None, None
    waiting: list[int] = []
    for index, line in enumerate(lines):
        payload = line.get("payload") or {}
        if line.get("type") == "turn_context":
            model = word(payload.get("model")) or model
        elif line.get("type") == "response_item" and _is_the_agents(payload):
            # An interrupted reply gets no count.
            follows_on = waiting and not any(map(_is_input, lines[waiting[-1] + 1 : index]))
            waiting = [*waiting, index] if follows_on else [index]
        elif _event(line) == "token_count" and count(payload, "info", "last_token_usage", "input_tokens"):
            usage, total = payload["info"]["last_token_usage"], payload["info"].get("total_token_usage")
            if (usage, total) != counted:
                first, items = min(waiting, default=index), [lines[n]["payload"] for n in waiting]
                lines[first] = lines[first] | {_REPLY: _reply(lines[first], items, usage, model)}
                counted, waiting = (usage, total), []
    return lines


def _reply(first: Line, items: list[Message], usage: Any, model: str | None) -> Reply:
    """Codex's input count includes the cached tokens."""
    read, written = count(usage, "cached_input_tokens"), count(usage, "cache_write_input_tokens")
    reasoning = count(usage, "reasoning_output_tokens")
    return Reply(
        None,
        input=max(count(usage, "input_tokens") - read - written, 0),
        cache_read=read,
        cache_write_5m=written,
        output=count(usage, "output_tokens"),
        reasoning=reasoning,
        thinks=reasoning > 0 or any(item.get("type") == "reasoning" for item in items),
        time=seconds(first.get("timestamp")),
        model=model,
        id=next(filter(None, (word(item.get("call_id") or item.get("id")) for item in items)), None),
        copied=bool(first.get(COPIED)),
    )


def _is_the_agents(item: Message) -> bool:
    return item.get("role") == "assistant" or str(item.get("type")).endswith(("reasoning", "_call"))


def _is_own_start(line: Line) -> bool:
    return line.get("type") == "session_meta" and not line.get(COPIED)


def _is_input(line: Line) -> bool:
    return line.get("type") == "response_item" and dig(line, "payload", "role") == "user"


def _with_copies_marked(lines: list[Line]) -> list[Line]:
    """A fork opens with its parent's turns, under new timestamps. Their ids are older than the fork's own."""
    own = next((line for line in lines if _is_own_start(line)), {})
    thread, first = str(dig(own, "payload", "id")), dig(own, "payload", "subagent_history_start_ordinal")
    if not first and not dig(own, "payload", "forked_from_id"):
        return lines
    for start, line in enumerate(lines):
        turn = str(dig(line, "payload", "turn_id"))
        is_later = _event(line) == "task_started" and turn >= thread
        if (is_later and all(map(_TIME_ORDERED_ID.fullmatch, (turn, thread)))) or (
            first and line.get("ordinal", 0) >= first
        ):
            return [*(earlier | {COPIED: True} for earlier in lines[:start]), *lines[start:]]
    return lines


def _without_rollbacks(lines: list[Line]) -> list[Line]:
    """A rollback undoes a person's last few messages and all that followed them, compactions too."""
    live: list[Line] = []
    starts: list[int] = []
    begun = None
    for line in lines:
        if _event(line) == "task_started":
            begun = len(live)
        elif line.get("type") == "response_item" and _is_request(line["payload"]):
            starts.append(len(live) if begun is None else begun)
            begun = None
        elif _event(line) == "thread_rolled_back" and starts and (turns := line["payload"]["num_turns"]) > 0:
            undone = slice(starts[-turns:][0], None)
            # Their replies were paid for all the same.
            live[undone] = [{_REPLY: gone[_REPLY]} for gone in live[undone] if _REPLY in gone]
            del starts[-turns:]
            begun = None
        live.append(line)
    return live


def _event(line: Line) -> Any:
    return dig(line, "payload", "type") if line.get("type") == "event_msg" else None


def _is_request(item: Message) -> bool:
    """Codex sends its own notes, on the environment for one, as user messages too."""
    said = [text for text, _ in texts(item.get("content"), ())]
    is_context = said and all(map(_CONTEXT.fullmatch, said))
    return item.get("type") == "agent_message" or (item.get("role") == "user" and not is_context)


def _item(payload: Message) -> Message:
    return {key: field for key, field in payload.items() if not key.startswith("internal_")}
