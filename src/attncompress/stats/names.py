"""What a conversation and its tools are called. docs/settings.md says which of these may be stored."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from attncompress.history.secrets import redacted

LONGEST_NAME = 100

_SESSION_HEADERS = ("x-claude-code-session-id", "session-id", "x-session-id")
_SIDE_HEADERS = ("x-parent-session-id", "x-openai-subagent")
# Codex asks for a title in a session of its own.
_SIDE_THREAD = re.compile(r'"thread_source":\s*"(?!user")')
_SESSION = re.compile(r"\w[\w-]{7,99}")
_CLIENT = re.compile(r"claude|codex|opencode|gemini|litellm|[A-Za-z][\w.-]{0,19}(?=/)")


@dataclass
class Names:
    started: str
    """The day, and the server's local time if it is known."""
    client: str = ""
    project: str = ""
    model: str = ""
    session: str = ""
    """The client's own id for it, which its subagents may share."""

    @property
    def title(self) -> str:
        return " · ".join(filter(None, (self.started, self.client, self.project, self.model)))


def named(kind: str, name: str) -> str:
    """The key of a count that holds a name. The store keeps these for a week only."""
    return f"{kind}:{redacted(name[: 4 * LONGEST_NAME])[:LONGEST_NAME].encode(errors='replace').decode()}"


def client_in(headers: Mapping[str, str]) -> str:
    return found[0] if (found := _CLIENT.match(headers.get("user-agent", ""))) else ""


def session_in(headers: Mapping[str, str]) -> str | None:
    """The user's session, if this request is part of it."""
    if any(name in headers for name in _SIDE_HEADERS) or _SIDE_THREAD.search(headers.get("x-codex-turn-metadata", "")):
        return None
    return next((headers[name] for name in _SESSION_HEADERS if _SESSION.fullmatch(headers.get(name, ""))), None)
