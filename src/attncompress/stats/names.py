"""What a session, its client and its tools are called. docs/settings.md says which of these names may be stored.

A name is stored as a count with the key `KIND:NAME`. The store deletes such counts after a week.
"""

import re
from collections.abc import Mapping

from attncompress.history.secrets import redacted
from attncompress.history.text import digest

LONGEST_NAME = 100

PARENT_HEADER = "x-parent-session-id"
"""OpenCode gives each subagent a session of its own, and names the session that started it in this header."""

_SESSION_HEADERS = ("x-claude-code-session-id", "session-id", "x-session-id")
_CODEX_SUBAGENT_HEADER = "x-openai-subagent"
_CODEX_THREAD_SOURCE = re.compile(r'"thread_source":\s*"([^"]*)"')
_SESSION_ID = re.compile(r"\w[\w-]{7,99}")
_CLIENT = re.compile(r"claude|codex|opencode|gemini|litellm|[A-Za-z][\w.-]{0,19}(?=/)")


def named(kind: str, name: str) -> str:
    """The key of a count that holds a name, shortened and without secrets."""
    short = redacted(name[: 4 * LONGEST_NAME])[:LONGEST_NAME]
    return f"{kind}:{short.encode(errors='replace').decode()}"


def is_named(key: str) -> bool:
    """Whether a count's key holds a name."""
    return ":" in key


def shadow_of(owner: str) -> str:
    """The owner of what an owner's requests leave in the store in shadow. No real request or figure finds that."""
    return digest("shadow", owner)


def client_in(headers: Mapping[str, str]) -> str:
    """The client's name, or "" if its user agent gives none."""
    found = _CLIENT.match(headers.get("user-agent", ""))
    return found[0] if found else ""


def session_id_in(headers: Mapping[str, str], names: tuple[str, ...] = _SESSION_HEADERS) -> str | None:
    """The first session id in the headers with these names. A value that looks like a secret is no id."""
    for name in names:
        value = headers.get(name, "")
        if _SESSION_ID.fullmatch(value) and redacted(value) == value:
            return value
    return None


def side_thread_in(headers: Mapping[str, str]) -> str | None:
    """What Codex has opened this request's thread for, such as `thread_title`. None for the user's and subagents'."""
    found = _CODEX_THREAD_SOURCE.search(headers.get("x-codex-turn-metadata", ""))
    if found is None or found[1] in ("user", "subagent") or _CODEX_SUBAGENT_HEADER in headers:
        return None
    return found[1]


def session_in(headers: Mapping[str, str]) -> str | None:
    """The id by which the user can resume this request's session. None for a subagent's or a side thread's request."""
    if PARENT_HEADER in headers or _CODEX_SUBAGENT_HEADER in headers or side_thread_in(headers):
        return None
    return session_id_in(headers)
