"""One conversation out of a log, and the pieces that readers build it from."""

import json
from dataclasses import dataclass
from typing import Any

from attncompress.history.turns import Message
from attncompress.logs.extras import Extra, Name
from attncompress.logs.replies import Reply

COPIED = "attncompress_copied"
"""Marks the lines of a log that are another session's."""

_CHAT_FIELDS = ("role", "content", "tool_calls", "tool_call_id", "thinking_blocks", "reasoning_details")


@dataclass(frozen=True)
class Log:
    payload: Any
    """A message list or a request body, ready for `Compressor.compress`."""
    format: str | None = None
    """None leaves it to detection."""
    model: str | None = None
    first_input_tokens: int = 0
    """The provider's count for the first request. It covers prompts and tools that the log leaves out."""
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
    extras: tuple[Extra, ...] = ()
    """The skill lists, tool definitions and hook output that its requests carried, where the log records them."""
    extras_used: frozenset[Name] = frozenset()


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


def tool_call(call_id: str, name: str, arguments: Any) -> Message:
    text = arguments if isinstance(arguments, str) else json.dumps(arguments, ensure_ascii=False)
    return {"id": call_id, "type": "function", "function": {"name": name, "arguments": text}}


def tool_result(call_id: str, content: Any) -> Message:
    return {"role": "tool", "tool_call_id": call_id, "content": content or ""}
