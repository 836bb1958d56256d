"""mini-swe-agent's .traj.json files, versions 1 and 2."""

from collections.abc import Iterator
from typing import Any

from attncompress.formats.events import dig
from attncompress.history.turns import Message
from attncompress.logs.log import Log
from attncompress.logs.replies import openai_reply

NAME = "mini-swe-agent"


def matches(value: Any) -> bool:
    return str(dig(value, "trajectory_format")).startswith("mini-swe-agent")


def read(value: Any) -> Iterator[Log]:
    messages: list[Message] = []
    replies = []
    for entry in value["messages"]:
        # With the Responses API, it keeps each whole reply in place of the reply's items.
        is_whole = entry.get("object") == "response"
        replies.append(openai_reply(len(messages), entry if is_whole else dig(entry, "extra", "response")))
        items = (item for item in (entry["output"] if is_whole else [entry]) if item.get("role") != "exit")
        messages += ({key: field for key, field in item.items() if key != "extra"} for item in items)
    yield Log(messages, model=dig(value, "info", "config", "model", "model_name"), replies=tuple(replies))
