"""Trae-Agent's trajectory.json. Each interaction lists only the messages that were new in its request."""

from collections.abc import Iterator
from typing import Any

from attncompress.formats.events import dig
from attncompress.history.turns import Message
from attncompress.logs.log import Log, assistant, tool_call, tool_result
from attncompress.logs.replies import Reply, count, seconds, word

NAME = "Trae-Agent"


def matches(value: Any) -> bool:
    return isinstance(value, dict) and "llm_interactions" in value


def read(value: Any) -> Iterator[Log]:
    interactions = value["llm_interactions"]
    messages: list[Message] = []
    replies = []
    for interaction in interactions:
        messages += map(_message, interaction["input_messages"])
        reply = interaction["response"]
        calls = [tool_call(call["call_id"], call["name"], call["arguments"]) for call in reply.get("tool_calls") or ()]
        replies.append(_reply(len(messages), interaction))
        messages.append(assistant(reply.get("content"), calls))
    first_input = dig(interactions[0], "response", "usage", "input_tokens") if interactions else 0
    yield Log(messages, "chat", value.get("model"), first_input, replies=tuple(replies))


def _reply(position: int, interaction: Message) -> Reply:
    usage = interaction["response"].get("usage")
    read, written = count(usage, "cache_read_input_tokens"), count(usage, "cache_creation_input_tokens")
    # It passes on each provider's own input count, and only Anthropic's leaves out the cached tokens.
    cached = 0 if interaction.get("provider") == "anthropic" else read + written
    return Reply(
        position,
        input=max(count(usage, "input_tokens") - cached, 0),
        cache_read=read,
        cache_write_5m=written,
        output=count(usage, "output_tokens"),
        reasoning=count(usage, "reasoning_tokens") or None,
        thinks=count(usage, "reasoning_tokens") > 0,
        time=seconds(interaction.get("timestamp")),
        model=word(interaction.get("model")),
    )


def _message(entry: Message) -> Message:
    if result := entry.get("tool_result"):
        error = f"\nError: {result['error']}" if result.get("error") else ""
        return tool_result(result["call_id"], f"{result.get('result') or ''}{error}".strip())
    return {"role": entry["role"], "content": entry.get("content") or ""}
