"""SWE-agent's .traj files. `history` holds every message, before its history processors shorten any."""

import json
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from attncompress.history import Message
from attncompress.logs.log import Log, chat_fields, dig

NAME = "SWE-agent"


def matches(value: Any) -> bool:
    return isinstance(value, dict) and {"trajectory", "history"} <= value.keys()


def read(value: Any) -> Iterator[Log]:
    config = value.get("replay_config")
    if isinstance(config, str):
        with suppress(ValueError, RecursionError):
            config = json.loads(config)
    yield Log([_message(entry) for entry in value["history"]], "chat", dig(config, "agent", "model", "name"))


def _message(entry: Message) -> Message:
    call_ids = entry.get("tool_call_ids")
    return chat_fields({**entry, "tool_call_id": call_ids[0]} if call_ids else entry)
