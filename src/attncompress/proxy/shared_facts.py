"""Small facts that later requests need, whichever replica they reach."""

import logging
from threading import Lock

from cachetools import TTLCache

from attncompress.errors import StoreError
from attncompress.history.text import digest
from attncompress.store.base import IDLE_SECONDS, Record, Store

_CONVERSATION = "proxy notes"

log = logging.getLogger(__name__)


class SharedFacts:
    """They are kept as the records of one conversation, so they expire once nobody relies on them."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._known: TTLCache[tuple[str, str], bool] = TTLCache(4096, IDLE_SECONDS / 2)
        self._lock = Lock()

    def has(self, owner: str, *fact: str) -> bool:
        key = digest("note", *fact)
        with self._lock:
            if (owner, key) in self._known:
                return True
        try:
            found = bool(self._store.records(owner, [key]))
        except StoreError:
            return False
        if found:
            self.add(owner, *fact)
        return found

    def add(self, owner: str, *fact: str) -> None:
        key = digest("note", *fact)
        with self._lock:
            self._known[owner, key] = True
        try:
            self._store.save(owner, Record(key, "", _CONVERSATION, b""), {})
        except StoreError as error:
            log.warning("only this process remembers that %s: %s", fact[0], error)
