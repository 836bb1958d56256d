"""SWE-agent's .traj files. `history` holds every message, before its history processors shorten any."""

import json
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from attncompress.formats.events import dig
from attncompress.history.turns import Message
from attncompress.logs.log import Log, chat_fields, objects

NAME = "SWE-agent"


def matches(value: Any) -> bool:
    attempts = objects(dig(value, "attempts"))
    return any(isinstance(run, dict) and {"trajectory", "history"} <= run.keys() for run in (value, *attempts))


def read(value: Any) -> Iterator[Log]:
    # After retries, the top level is a copy of the best attempt.
    for attempt in objects(value.get("attempts")) or [value]:
        config = attempt.get("replay_config")
        if isinstance(config, str):
            with suppress(ValueError, RecursionError):
                config = json.loads(config)
        history = attempt["history"]
        demonstration = max((n for n, entry in enumerate(history, 1) if entry.get("is_demo")), default=0)
        yield Log(list(map(_message, history)), "chat", dig(config, "agent", "model", "name"), kept=demonstration)


def _message(entry: Message) -> Message:
    call_ids = entry.get("tool_call_ids")
    return chat_fields({**entry, "tool_call_id": call_ids[0]} if call_ids else entry)
