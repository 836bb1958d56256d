"""mini-swe-agent's .traj.json files, versions 1 and 2."""

from collections.abc import Iterator
from typing import Any

from attncompress.formats.events import dig
from attncompress.logs.log import Log

NAME = "mini-swe-agent"


def matches(value: Any) -> bool:
    return str(dig(value, "trajectory_format")).startswith("mini-swe-agent")


def read(value: Any) -> Iterator[Log]:
    # With the Responses API, it keeps each whole reply in place of the reply's items.
    items = (
        item
        for entry in value["messages"]
        for item in (entry["output"] if entry.get("object") == "response" else [entry])
        if item.get("role") != "exit"
    )
    messages = [{key: field for key, field in item.items() if key != "extra"} for item in items]
    yield Log(messages, model=dig(value, "info", "config", "model", "model_name"))
