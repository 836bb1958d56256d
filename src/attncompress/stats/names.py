"""What a session, its client and its tools are called. docs/settings.md says which of these names may be stored.

A name is stored as a count with the key `KIND:NAME`. The store deletes such counts after a week.
"""

import re
from collections.abc import Mapping

from attncompress.history.secrets import redacted
from attncompress.history.text import digest

LONGEST_NAME = 100

_PARENT_HEADER = "x-parent-session-id"
"""OpenCode gives each subagent a session of its own, and names the session that started it in this header."""

_SESSION_HEADERS = ("x-claude-code-session-id", "session-id", "x-session-id")
_CODEX_METADATA_HEADER = "x-codex-turn-metadata"
_CODEX_SUBAGENT_HEADER = "x-openai-subagent"
_CODEX_THREAD_SOURCE = re.compile(r'"thread_source":\s*"([^"]*)"')
_CODEX_FORKED_FROM = re.compile(r'"forked_from_thread_id":\s*"([^"]*)"')
_SESSION_ID = re.compile(r"\w[\w-]{7,99}")
_CLIENT = re.compile(r"claude|codex|opencode|gemini|litellm|[A-Za-z][\w.-]{0,19}(?=/)")


def named(kind: str, name: str) -> str:
    """The key of a count that holds a name, shortened and without secrets."""
    short = redacted(name[: 4 * LONGEST_NAME])[:LONGEST_NAME]
    return f"{kind}:{short.encode(errors='replace').decode()}"


def is_named(key: str) -> bool:
    """Whether a count's key holds a name."""
    return ":" in key


def figures_in(counts: Mapping[str, float]) -> dict[str, float]:
    """The counts whose keys hold no name."""
    return {key: value for key, value in counts.items() if not is_named(key)}


def without_namespace(tool: str) -> str:
    """Codex defines a tool as `NAMESPACE.NAME`, and calls it by its name alone."""
    return tool.rpartition(".")[2]


def shadow_of(owner: str) -> str:
    """The owner of what an owner's requests leave in the store in shadow. No real request or figure finds that."""
    return digest("shadow", owner)


def folder_key(folder: str) -> str:
    """What the store keeps in place of a folder's path. Empty for no folder."""
    return digest("folder", folder) if folder else ""


def client_in(headers: Mapping[str, str]) -> str:
    """The client's name, or "" if its user agent gives none."""
    found = _CLIENT.match(headers.get("user-agent", ""))
    return found[0] if found else ""


def session_id_in(headers: Mapping[str, str]) -> str | None:
    """The session id that the client has sent with a request."""
    return next((headers[name] for name in _SESSION_HEADERS if _is_id(headers.get(name, ""))), None)


def parent_id_in(headers: Mapping[str, str]) -> str | None:
    """The id of the session that started this request's, for OpenCode's subagents and Codex's side chats."""
    parent = headers.get(_PARENT_HEADER, "")
    forked_from = _CODEX_FORKED_FROM.search(headers.get(_CODEX_METADATA_HEADER, ""))
    # A fork that the user makes is a session of its own.
    if forked_from and side_thread_in(headers):
        parent = forked_from[1]
    return parent if _is_id(parent) else None


def side_thread_in(headers: Mapping[str, str]) -> str | None:
    """What Codex has opened this request's thread for, such as `thread_title`. None for the user's and subagents'."""
    found = _CODEX_THREAD_SOURCE.search(headers.get(_CODEX_METADATA_HEADER, ""))
    if found is None or found[1] in ("user", "subagent") or _CODEX_SUBAGENT_HEADER in headers:
        return None
    return found[1]


def session_in(headers: Mapping[str, str]) -> str | None:
    """The id by which the user can resume this request's session. None for a subagent's or a side thread's request."""
    if _PARENT_HEADER in headers or _CODEX_SUBAGENT_HEADER in headers or side_thread_in(headers):
        return None
    return session_id_in(headers)


def _is_id(value: str) -> bool:
    """Whether a value may be stored as a session's id. One that looks like a secret may not."""
    return bool(_SESSION_ID.fullmatch(value)) and redacted(value) == value
