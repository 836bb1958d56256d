"""Codex's rollouts, ~/.codex/sessions/**/rollout-*.jsonl: Responses items among other events."""

import re
from collections.abc import Iterator
from typing import Any

from attncompress.formats.events import dig, texts
from attncompress.history.turns import Message
from attncompress.logs.log import COPIED, Log, objects

NAME = "Codex"

_TIME_ORDERED_ID = re.compile(r"[0-9a-f]{8}-[0-9a-f]{4}-7[0-9a-f-]{21}")
_CONTEXT = re.compile(r"\s*(# AGENTS\.md instructions.*|<(\w+)\b.*</\2>\s*)", re.DOTALL)

Line = dict[str, Any]


def matches(value: Any) -> bool:
    return any(line.get("type") in ("session_meta", "response_item") for line in objects(value))


def read(value: Any) -> Iterator[Log]:
    lines = _without_rollbacks(_with_copies_marked(objects(value)))
    sessions = (line for line in lines if line.get("type") == "session_meta")
    rules = next(filter(None, (dig(line, "payload", "base_instructions", "text") for line in sessions)), None)
    opening = [{"role": "system", "content": rules}] if rules else []
    items, model, first_input, kept, copied = list(opening), None, 0, 0, 0
    for line in lines:
        payload = line.get("payload") or {}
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
                    yield Log(items, "responses", model, first_input, kept=kept, copied=copied, forks=True)
                summary = {"role": "user", "content": payload.get("message") or ""}
                items = opening + list(map(_item, payload.get("replacement_history") or [summary]))
                first_input, kept, copied = 0, len(items), 0
    if items != opening:
        yield Log(items, "responses", model, first_input, kept=kept, copied=copied, forks=True)


def _with_copies_marked(lines: list[Line]) -> list[Line]:
    """A fork opens with its parent's turns, under new timestamps. Their ids are older than the fork's own."""
    own = next((line for line in lines if line.get("type") == "session_meta" and not line.get(COPIED)), {})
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
            del live[starts[-turns:][0] :], starts[-turns:]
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
