"""What the proxy has learned about a model's server, kept where every replica finds it."""

import logging
from threading import Lock

from cachetools import TTLCache

from attncompress.errors import StoreError
from attncompress.history.text import digest
from attncompress.store.base import IDLE_SECONDS, Record, Store

# These words are a part of the stored keys.
LOSES_REASONING = "a model loses reasoning after an edit"
REFUSES_BREAKPOINTS = "a model's server refuses our cache breakpoints"
REFUSES_FOLDS = "a model's server refuses a history with folded turns"
_CONVERSATION = "proxy notes"

log = logging.getLogger(__name__)


class Quirks:
    """Each quirk is stored as an empty record of one conversation, so it expires once nobody relies on it."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._known: TTLCache[tuple[str, str], bool] = TTLCache(maxsize=4096, ttl=IDLE_SECONDS / 2)
        self._lock = Lock()

    def has(self, owner: str, quirk: str, *subject: str) -> bool:
        """Whether this quirk is known of the subject, which is a model, or an API and a model."""
        key = digest("note", quirk, *subject)
        with self._lock:
            if (owner, key) in self._known:
                return True
        try:
            is_stored = bool(self._store.records(owner, [key]))
        except StoreError:
            return False
        if is_stored:
            # Saving it again keeps it from expiring.
            self.add(owner, quirk, *subject)
        return is_stored

    def add(self, owner: str, quirk: str, *subject: str) -> None:
        key = digest("note", quirk, *subject)
        with self._lock:
            self._known[owner, key] = True
        try:
            self._store.save(owner, Record(action_hash=key, key="", conversation=_CONVERSATION, body=b""), {})
        except StoreError as error:
            log.warning("only this process remembers that %s: %s", quirk, error)
