"""Read from a client's own hints whether a request belongs to the main conversation."""

import json
from collections.abc import Mapping
from typing import Any

from attncompress.formats.api import cache_controls
from attncompress.formats.events import dig, parts
from attncompress.history.prompts import RequestKind

CLAUDE_CLASS = "x-claude-code-request-class"
"""Claude Code sends this header when CLAUDE_CODE_GATEWAY_HINT_HEADERS is set."""
CODEX_METADATA = "x-codex-turn-metadata"

_CLAUDE_KINDS: dict[str, RequestKind] = {
    "main": "main",
    "subagent": "subagent",
    "workflow": "subagent",
    "compaction": "side",
    "auxiliary": "side",
}
_SUBAGENT_HEADERS = ("x-claude-code-agent-id", "x-openai-subagent", "x-parent-session-id")


def request_kind(headers: Mapping[str, str], body: Any) -> RequestKind | None:
    """The kind that the client states or shows. None if it gives no hint."""
    if kind := _CLAUDE_KINDS.get(headers.get(CLAUDE_CLASS, "")):
        return kind
    if "x-claude-code-session-id" in headers and _leaves_last_message_uncached(body):
        return "side"
    metadata = _codex_metadata(headers, body)
    if metadata.get("request_kind", "turn") != "turn":
        return "side"
    source = str(metadata.get("thread_source", "user"))
    if "side" in source:
        return "side"
    if source != "user" or any(name in headers for name in _SUBAGENT_HEADERS):
        return "subagent"
    return None


def _codex_metadata(headers: Mapping[str, str], body: Any) -> dict[str, Any]:
    """Codex repeats the header in the body, where no gateway strips it."""
    text = headers.get(CODEX_METADATA) or dig(body, "client_metadata", CODEX_METADATA)
    try:
        metadata = json.loads(text)
    except (TypeError, ValueError, RecursionError):
        return {}
    return metadata if isinstance(metadata, dict) else {}


def _leaves_last_message_uncached(body: Any) -> bool:
    """Claude Code caches a request to its end, unless it will not go on from there: then to the message before."""
    messages = [message for _, message in parts(dig(body, "messages"))]
    if len(messages) < 2 or messages[-1].get("role") != "user":
        return False
    return any(cache_controls([messages[-2]])) and not any(cache_controls([messages[-1]]))
