"""Which session a request belongs to.

A session is what the user's client calls one, under the client's id. It holds its side requests, subagents, resumes
and compactions. For a client that sends no id, each conversation is a session.
"""

from collections.abc import Mapping
from typing import NamedTuple

from cachetools import LRUCache

from attncompress.history.text import digest
from attncompress.result import Result
from attncompress.stats.names import client_in, parent_id_in, session_id_in, side_thread_in

REMEMBERED_SESSIONS = 4096
TITLE_SECONDS = 60
"""Codex asks for a title beside a session's first request, so the two arrive within this time of each other."""


class Membership(NamedTuple):
    """A request's session, and its link to a request that came before that session was known."""

    session: str
    """Empty if the session is not known yet."""
    link: str = ""
    """A request with no session waits under this key. The next one that has a session and this key takes it in."""


class _Latest(NamedTuple):
    """The session that a client used last."""

    session: str
    first_seen: float
    """Seconds since the epoch."""


class SessionFinder:
    """Finds the sessions of the requests of one process. Not safe to share between threads."""

    def __init__(self) -> None:
        self._roots: LRUCache[tuple[str, str], str] = LRUCache(REMEMBERED_SESSIONS)
        """By owner and any id that a client has sent: the user's session that this id is a part of."""
        self._latest: LRUCache[tuple[str, str], _Latest] = LRUCache(REMEMBERED_SESSIONS)
        """By owner and client."""

    def find(self, *, owner: str, headers: Mapping[str, str], result: Result | None, arrived: float) -> Membership:
        own_id = session_id_in(headers)
        if own_id is None:
            return _by_content(result)
        client = client_in(headers)
        latest = self._latest.get((owner, client))
        session = self._roots.get((owner, own_id))

        parent = parent_id_in(headers)
        if session is None and parent:
            session = self._roots.get((owner, parent), parent)
        side_thread = side_thread_in(headers)
        if session is None and side_thread:
            # The thread has an id of its own, and does not name the session that it serves.
            if latest is None:
                return Membership("", link=f"client {client}")
            if side_thread == "thread_title" and arrived - latest.first_seen > TITLE_SECONDS:
                return Membership("", link=f"client {client}")
            session = latest.session
        if session is None:
            session = own_id

        self._roots[owner, own_id] = session
        if latest is None or latest.session != session:
            self._latest[owner, client] = _Latest(session, first_seen=arrived)
        return Membership(session, link=f"client {client}")


def _by_content(result: Result | None) -> Membership:
    """The session of a request with no id: its conversation, which is known from the second request on."""
    if result is None:
        return Membership("")
    history = result.request.history
    is_second_request = len(history.turns) == 1 and result.context.previous is None
    if history.turns and not is_second_request:
        return Membership(result.conversation)
    link = f"task {digest(history.task)}"
    return Membership(result.conversation if is_second_request else "", link=link)
