"""Which arm of the hold-out a session is in: the one that is cut, or the one that is held out and runs in shadow."""

import hashlib
import json
import logging
from collections.abc import Mapping
from dataclasses import astuple, dataclass
from threading import Lock
from typing import Any

from cachetools import LRUCache

from attncompress import formats
from attncompress.errors import FormatError, StoreError
from attncompress.formats.request import Request
from attncompress.history.prompts import RequestKind
from attncompress.history.text import digest
from attncompress.stats.names import parent_id_in, session_id_in, side_thread_in
from attncompress.stats.sessions import REMEMBERED_SESSIONS
from attncompress.store.base import Record, Store
from attncompress.store.codec import reporting_damage

SALT = b"attncompress hold-out"
"""Keeps our draw apart from any other that is made from the same ids. It is fixed, so that all replicas agree."""

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Place:
    """A request's place in the hold-out."""

    is_held_out: bool = False
    session: str = ""
    """A hash of the id of the user's session. Empty if the request is counted in neither arm."""
    share: float = 0.0
    """The share of sessions that was being held out when this one was drawn."""


OUTSIDE = Place()
"""The place of a request that takes no part, and is compressed as usual."""


class Arms:
    """Draws each new session's arm, and keeps it in the store for its resumes and for other replicas.

    Safe to share between threads.
    """

    def __init__(self, store: Store, share: float) -> None:
        self._store = store
        self._share = share
        self._places: LRUCache[tuple[str, str], Place] = LRUCache(REMEMBERED_SESSIONS)
        """By owner and any id that a client has sent."""
        self._lock = Lock()

    def remembered(self, owner: str, headers: Mapping[str, str]) -> Place | None:
        """A request's place, if it is known without a look at the store."""
        own_id = session_id_in(headers) if self._share else None
        if own_id is None:
            return OUTSIDE
        with self._lock:
            return self._places.get((owner, own_id))

    def place_of(
        self,
        payload: Any,
        *,
        format: str | None,
        owner: str,
        headers: Mapping[str, str],
        kind: RequestKind | None = None,
    ) -> Place:
        """A request's place. This never raises."""
        known = self.remembered(owner, headers)
        if known:
            return known
        own_id = session_id_in(headers) or ""
        parent = parent_id_in(headers)
        if side_thread_in(headers) and not parent:
            return OUTSIDE  # The thread does not name the session that it serves.
        try:
            place = self._stored(owner, own_id)
            if place is None and parent:
                place = self._stored(owner, parent) or OUTSIDE
            if place is None:
                place = self._first_place(formats.parse(payload, format), own_id, kind)
            return self._keep(owner, own_id, place) if place else self._uncounted(own_id)
        except (StoreError, FormatError):
            return self._uncounted(parent or own_id)

    def take_out(self, owner: str, headers: Mapping[str, str]) -> None:
        """End a session's part in the hold-out. What has been counted for it stays in its arm."""
        own_id = session_id_in(headers) or ""
        with self._lock:
            self._places[owner, own_id] = OUTSIDE
        try:
            self._keep(owner, own_id, OUTSIDE, replace=True)
        except StoreError as error:
            log.warning("only this process remembers that a session has left the hold-out: %s", error)

    def _first_place(self, request: Request, own_id: str, kind: RequestKind | None) -> Place | None:
        """The place of a session that has none yet. None if this request cannot show whether the session is new."""
        turns = len(request.history.turns)
        if turns > 1:
            # It may have been cut before. Sending it whole would lose its cache, and its bound thinking.
            return OUTSIDE
        # A client may ask for a title, or check its quota, before it resumes an old session.
        looks_like_work = turns > 0 or any(request.api.tools(request.body or {}))
        is_users_own = kind == "main" if kind else looks_like_work
        if not is_users_own:
            return None
        return Place(is_held_out=self._is_drawn(own_id), session=digest("session", own_id), share=self._share)

    def _uncounted(self, session_id: str) -> Place:
        """The place for one request whose session is not settled: in the arm that the session would be drawn for."""
        return Place(is_held_out=self._is_drawn(session_id))

    def _is_drawn(self, session_id: str) -> bool:
        hashed = hashlib.blake2b(session_id.encode(), key=SALT, digest_size=6).digest()
        return int.from_bytes(hashed) < self._share * 2**48

    def _stored(self, owner: str, session_id: str) -> Place | None:
        records = self._store.records(owner, [_key(session_id)])
        return _place_in(records[0]) if records else None

    def _keep(self, owner: str, session_id: str, place: Place, *, replace: bool = False) -> Place:
        """Store a place, or renew it. Returns the one that stands, which may be another replica's."""
        key = _key(session_id)
        record = Record(action_hash=key, key="", conversation=key, body=json.dumps(astuple(place)).encode())
        standing = _place_in(self._store.save(owner, record, {}, replace=replace))
        with self._lock:
            self._places[owner, session_id] = standing
        return standing


def _key(session_id: str) -> str:
    return digest("arm", session_id)


def _place_in(record: Record) -> Place:
    with reporting_damage():
        return Place(*json.loads(record.body))
