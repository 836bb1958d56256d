"""One conversation out of a log, and the pieces that readers build it from."""

import json
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

from attncompress.history.text import BYTES_PER_TOKEN
from attncompress.history.turns import Message
from attncompress.logs.extras import Extra, Name
from attncompress.logs.replies import Reply

COPIED = "attncompress_copied"
"""Marks the lines of a log that are another session's."""

SUMMARY_TOKENS = 2500
"""The size that a compaction's summary is taken to have."""

_CHAT_FIELDS = ("role", "content", "tool_calls", "tool_call_id", "thinking_blocks", "reasoning_details")


@dataclass(frozen=True, kw_only=True)
class Compaction:
    """The client replaced a conversation's history with a summary."""

    was_asked_for: bool = False
    """The user asked for it, so it would have come here whatever the size of the context."""
    new_messages: Sequence[Message] | None = None
    """What was said between it and the next reply, without the summary. None for all that follows `Log.kept`."""


@dataclass(frozen=True)
class Log:
    """One conversation, or one stretch of it between compactions."""

    payload: Any
    """A message list or a request body, ready for `Compressor.compress`."""
    format: str | None = None
    """None leaves it to detection."""
    model: str | None = None
    first_input_tokens: int = 0
    """The provider's count for the first request. It covers prompts and tools that the log leaves out."""
    _: KW_ONLY
    name: str = ""
    kept: int = 0
    """Leading messages that its first request already held, such as the turns that a compaction kept."""
    copied: int = 0
    """Leading messages that another run sent in the same order, such as a fork's parent."""
    forks: bool = False
    """Its client forks sessions by copying them, so a start that it shares with another run is no coincidence."""
    replies: tuple[Reply, ...] = ()
    """Those whose usage the log records, in order."""
    client: str | None = None
    project: str | None = None
    """The folder that the agent worked in."""
    session: str | None = None
    """The client's id for it, which its parts between compactions and its subagents share."""
    subagent: str | None = None
    """The client's id for the subagent whose conversation this is. It may be empty. None for the main conversation."""
    compaction: Compaction | None = None
    """The compaction that this stretch follows."""
    priced_as: str | None = None
    """The model that a replay takes every request to have gone to, in place of the recorded ones."""
    extras: tuple[Extra, ...] = ()
    """The skill lists, tool definitions and hook output that its requests carried, where the log records them."""
    extras_used: frozenset[Name] = frozenset()
    """The extras that the agent or the user made use of."""

    def as_model(self, model: str | None) -> "Log":
        """This log, to be priced and treated as if all of it had gone to this model. None changes nothing."""
        return replace(self, model=model, priced_as=model) if model else self


def objects(value: Any) -> list[dict[str, Any]]:
    """The objects in a list. Nothing, for any other value."""
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def chat_fields(entry: Message) -> Message:
    """A Chat Completions message without the agent's own bookkeeping."""
    return {key: entry[key] for key in _CHAT_FIELDS if entry.get(key) is not None}


def assistant(text: Any, calls: list[Message]) -> Message:
    return {"role": "assistant", "content": text or "", **({"tool_calls": calls} if calls else {})}


def signed(message: Message) -> Message:
    """With a stand-in for signed thinking that the log does not hold."""
    return {"thinking_blocks": [{"type": "thinking", "thinking": "", "signature": "recorded"}], **message}


def summary_message() -> Message:
    """A stand-in for a compaction's summary that the log does not hold. No agent quotes it."""
    return {"role": "user", "content": "The work so far. ".ljust(BYTES_PER_TOKEN * SUMMARY_TOKENS, ".")}


def tool_call(call_id: str, name: str, arguments: Any) -> Message:
    text = arguments if isinstance(arguments, str) else json.dumps(arguments, ensure_ascii=False)
    return {"id": call_id, "type": "function", "function": {"name": name, "arguments": text}}


def tool_result(call_id: str, content: Any) -> Message:
    return {"role": "tool", "tool_call_id": call_id, "content": content or ""}
