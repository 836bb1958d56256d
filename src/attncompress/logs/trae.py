"""Trae-Agent's trajectory.json. Each interaction lists only the messages that were new in its request."""

from collections.abc import Iterator
from typing import Any

from attncompress.formats.events import dig
from attncompress.history.turns import Message
from attncompress.logs.log import Log, assistant, tool_call, tool_result

NAME = "Trae-Agent"


def matches(value: Any) -> bool:
    return isinstance(value, dict) and "llm_interactions" in value


def read(value: Any) -> Iterator[Log]:
    interactions = value["llm_interactions"]
    messages: list[Message] = []
    for interaction in interactions:
        messages += map(_message, interaction["input_messages"])
        reply = interaction["response"]
        calls = [tool_call(call["call_id"], call["name"], call["arguments"]) for call in reply.get("tool_calls") or ()]
        messages.append(assistant(reply.get("content"), calls))
    first_input = dig(interactions[0], "response", "usage", "input_tokens") if interactions else 0
    yield Log(messages, "chat", value.get("model"), first_input)


def _message(entry: Message) -> Message:
    if result := entry.get("tool_result"):
        error = f"\nError: {result['error']}" if result.get("error") else ""
        return tool_result(result["call_id"], f"{result.get('result') or ''}{error}".strip())
    return {"role": entry["role"], "content": entry.get("content") or ""}
