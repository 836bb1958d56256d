"""Codex's rollouts, ~/.codex/sessions/**/rollout-*.jsonl: Responses items among other events."""

from collections.abc import Iterator
from typing import Any

from attncompress.history import Message
from attncompress.logs.log import Log, dig, objects

NAME = "Codex"


def matches(value: Any) -> bool:
    return any(line.get("type") in ("session_meta", "response_item") for line in objects(value))


def read(value: Any) -> Iterator[Log]:
    opening: list[Message] = []
    items: list[Message] = []
    model, first_input = None, 0
    for line in objects(value):
        payload = line.get("payload") or {}
        match line.get("type"):
            case "session_meta" if text := dig(payload, "base_instructions", "text"):
                opening = [{"role": "system", "content": text}]
            case "turn_context":
                model = payload.get("model", model)
            case "event_msg":
                first_input = first_input or dig(payload, "info", "last_token_usage", "input_tokens") or 0
            case "response_item":
                items.append(_item(payload))
            case "compacted":
                yield Log(items and opening + items, "responses", model, first_input)
                summary = {"role": "user", "content": payload.get("message") or ""}
                items, first_input = list(map(_item, payload.get("replacement_history") or [summary])), 0
    yield Log(items and opening + items, "responses", model, first_input)


def _item(payload: Message) -> Message:
    return {key: field for key, field in payload.items() if not key.startswith("internal_")}
