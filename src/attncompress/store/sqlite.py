"""The default store: one SQLite file, shared by any number of processes."""

import json
import sqlite3
import time
import weakref
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from threading import Event, Lock, Thread

from attncompress.errors import StoreError
from attncompress.store.base import FORMAT_VERSION, IDLE_SECONDS, TALLY_DETAIL_SECONDS, TALLY_SECONDS, Record, Tally
from attncompress.store.sqlite_file import UnreadableFileError, file_at, pragma, waiting

SWEEP_SECONDS = 60.0

_MAINTENANCE_WAIT_SECONDS = 0.2
_RENEW_SECONDS = 1.0
"""Reading a blob renews its conversation at most this often, so that most reads write nothing."""
# The columns `spine` and `variant` hold a record's action hash and key.
_RECORDS = """SELECT spine, variant, name, body FROM records JOIN conversations ON conversations.id = conversation
    WHERE expires > ?"""
# Each blob comes with the live conversation that holds it and was used last.
_BLOBS = """SELECT key, data, conversations.id, used FROM blobs JOIN conversations ON conversations.id = (
        SELECT conversation FROM holds JOIN conversations AS holder ON holder.id = conversation
        WHERE blob = blobs.id AND holder.expires > ? ORDER BY holder.used DESC LIMIT 1)
    WHERE blobs.owner = ? AND key IN (SELECT value FROM json_each(?))"""
_OR_ADD_TO_IT = "ON CONFLICT DO UPDATE SET value = value + excluded.value"


class SqliteStore:
    """A `Store` in one SQLite file. A thread of its own erases what has expired."""

    def __init__(self, path: str, limit_bytes: int, lifetime_seconds: float) -> None:
        self._file = file_at(path)
        self.path = self._file.path
        self.location = str(self.path)
        self._limit = limit_bytes
        self._lifetime = lifetime_seconds
        self._stop_sweeping: Event | None = None
        """Ends the sweeping thread. None while there is no such thread."""
        self._starting = Lock()

    def records(self, owner: str, action_hashes: Sequence[str]) -> list[Record]:
        with self._reading() as db:
            query = f"{_RECORDS} AND records.owner = ? AND spine IN (SELECT value FROM json_each(?))"
            return [Record(*row) for row in db.execute(query, (time.time(), owner, json.dumps(action_hashes)))]

    def save(self, owner: str, record: Record, blobs: Mapping[str, bytes], *, replace: bool = False) -> Record:
        with self._writing() as db:
            key = (owner, record.action_hash, record.key)
            now = time.time()
            db.execute("DELETE FROM conversations WHERE expires <= ?", (now,))
            row = db.execute(f"{_RECORDS} AND records.owner = ? AND spine = ? AND variant = ?", (now, *key)).fetchone()
            standing = Record(*row) if row and not replace else record
            [(conversation,)] = db.execute(
                "INSERT INTO conversations (owner, name, used, expires) VALUES (?, ?, ?, ?) "
                "ON CONFLICT DO UPDATE SET used = excluded.used, expires = excluded.expires RETURNING id",
                (owner, standing.conversation, now, now + self._lifetime),
            )
            if standing == record:
                db.execute("REPLACE INTO records VALUES (?, ?, ?, ?, ?)", (*key, record.body, conversation))
                _save_blobs(db, owner, conversation, blobs, now)
                if pragma(db, "user_version") < FORMAT_VERSION:
                    # Older records stay as they are, but an older release could not read this one.
                    db.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
                self._make_room(db, now)
        return standing

    def blobs(self, owner: str, keys: Sequence[str]) -> dict[str, bytes]:
        if self._file.is_absent():
            return {}
        with waiting():
            with self._reading() as db:
                now = time.time()
                rows = db.execute(_BLOBS, (now, owner, json.dumps(keys))).fetchall()
            due_for_renewal = {holder for _, _, holder, used in rows if used < now - _RENEW_SECONDS}
            if due_for_renewal:
                self._renew(list(due_for_renewal), now)
        return {key: data for key, data, _, _ in rows}

    def latest(self, owner: str, conversation: str) -> Record | None:
        with self._reading() as db:
            query = f"{_RECORDS} AND conversations.owner = ? AND name = ? ORDER BY records.rowid DESC LIMIT 1"
            row = db.execute(query, (time.time(), owner, conversation)).fetchone()
            return Record(*row) if row else None

    def add_to_tally(self, owner: str, tally: Tally) -> None:
        with self._writing() as db:
            now = time.time()
            rows = [(owner, tally.day, tally.conversation, name, value, now) for name, value in tally.counts.items()]
            db.executemany(f"INSERT INTO tallies VALUES (?, ?, ?, ?, ?, ?) {_OR_ADD_TO_IT}", rows)

    def tallies(self, owner: str | None) -> list[Tally]:
        with self._reading() as db:
            rows = db.execute(
                "SELECT day, conversation, json_group_object(name, value) FROM tallies "
                "WHERE :owner IS NULL OR owner = :owner GROUP BY owner, day, conversation",
                {"owner": owner},
            )
            return [Tally(day, conversation, json.loads(counts)) for day, conversation, counts in rows]

    def purge(self) -> int:
        if self._file.is_absent():
            return 0
        try:
            with self._file.transaction() as db:
                if db.execute("PRAGMA integrity_check(1)").fetchone() != ("ok",):
                    raise UnreadableFileError
                count = db.execute("DELETE FROM conversations").rowcount
                db.execute("DELETE FROM tallies")
            with self._file.connection() as db:
                db.executescript("VACUUM; PRAGMA wal_checkpoint(TRUNCATE)")
        except UnreadableFileError:
            self._file.delete()
            return 0
        return count

    def size(self) -> int:
        with self._reading() as db:
            return _used_bytes(db)

    def close(self) -> None:
        if self._stop_sweeping:
            self._stop_sweeping.set()
        self._stop_sweeping = None
        self._file.close()

    def sweep(self) -> None:
        """Erase what has expired. This happens on opening, and every minute while the store is open."""
        now = time.time()
        with _maintenance():
            with self._file.transaction(optional=True) as db:
                db.execute("DELETE FROM conversations WHERE expires <= ?", (now,))
                _age_tallies(db, now)
            # The write-ahead log has copies of the erased pages. Do not wait to empty it: reads would queue behind.
            with self._file.connection() as db:
                db.executescript("PRAGMA busy_timeout = 0; PRAGMA wal_checkpoint(TRUNCATE)")

    def _renew(self, conversations: list[int], now: float) -> None:
        """Count these conversations as used now, if the file can be written without a long wait."""
        # Each keeps the lifetime that it was saved with: whoever recalls may have other settings.
        with _maintenance(), self._file.transaction(optional=True) as db:
            db.execute(
                "UPDATE conversations SET expires = expires - used + :now, used = :now "
                "WHERE id IN (SELECT value FROM json_each(:conversations))",
                {"now": now, "conversations": json.dumps(conversations)},
            )

    def _make_room(self, db: sqlite3.Connection, now: float) -> None:
        """Delete idle conversations, the longest idle first, until the store is within its limit."""
        oldest = "SELECT id FROM conversations WHERE used < ? ORDER BY used LIMIT 1"
        while _used_bytes(db) > self._limit:
            if not db.execute(f"DELETE FROM conversations WHERE id = ({oldest})", (now - IDLE_SECONDS,)).rowcount:
                raise StoreError(f"the store {self.location} is full of conversations in use; raise store_limit_mb")

    @contextmanager
    def _reading(self) -> Iterator[sqlite3.Connection]:
        with waiting():
            self._start_sweeping()
            with self._file.connection() as db:
                yield db

    @contextmanager
    def _writing(self) -> Iterator[sqlite3.Connection]:
        with waiting():
            self._start_sweeping()
            with self._file.transaction() as db:
                yield db

    def _start_sweeping(self) -> None:
        with self._starting:
            if self._stop_sweeping:
                return
            stop = Event()
            self._stop_sweeping = stop
        # The thread holds the store only weakly, so that a store that nobody closes can still be collected.
        weakref.finalize(self, stop.set)
        Thread(target=_keep_sweeping, args=(weakref.ref(self), stop), daemon=True).start()
        self.sweep()


@contextmanager
def _maintenance() -> Iterator[None]:
    """Wait only briefly and ignore failures: maintenance must not hold up a read of a locked or read-only file."""
    with waiting(_MAINTENANCE_WAIT_SECONDS), suppress(StoreError):
        yield


def _keep_sweeping(reference: "weakref.ref[SqliteStore]", stop: Event) -> None:
    while not stop.wait(SWEEP_SECONDS):
        store = reference()
        with suppress(StoreError):
            if store and not store._file.is_absent():
                store.sweep()
        del store  # Or the wait would keep it alive.


def _save_blobs(db: sqlite3.Connection, owner: str, conversation: int, blobs: Mapping[str, bytes], now: float) -> None:
    """Store the blobs, note that the conversation holds them, and check that they can be read back."""
    # What is there already is compared, not trusted: SQLite does not notice damage inside a value.
    query = """SELECT key, data FROM blobs CROSS JOIN holds ON blob = blobs.id AND conversation = ?
        WHERE owner = ? AND key IN (SELECT value FROM json_each(?))"""
    held = dict(db.execute(query, (conversation, owner, json.dumps(list(blobs)))))
    for key, data in blobs.items():
        if held.get(key) != data:
            [(blob,)] = db.execute(
                "INSERT INTO blobs (owner, key, data) VALUES (?, ?, ?) "
                "ON CONFLICT DO UPDATE SET data = excluded.data RETURNING id",
                (owner, key, data),
            )
            db.execute("INSERT OR IGNORE INTO holds VALUES (?, ?)", (conversation, blob))
    if len(db.execute(_BLOBS, (now, owner, json.dumps(list(blobs)))).fetchall()) != len(blobs):
        raise sqlite3.DatabaseError("what was saved cannot be found again")


def _age_tallies(db: sqlite3.Connection, now: float) -> None:
    """Sum each day's old tallies into one that names no conversation, and delete those past their time."""
    detail_since = now - TALLY_DETAIL_SECONDS
    db.execute("DELETE FROM tallies WHERE instr(name, ':') AND created < ?", (detail_since,))
    old = "FROM tallies WHERE conversation != '' AND created < ?"
    sums = f"SELECT owner, day, '', name, sum(value), min(created) {old} GROUP BY owner, day, name"
    db.execute(f"INSERT INTO tallies {sums} {_OR_ADD_TO_IT}", (detail_since,))
    db.execute(f"DELETE {old}", (detail_since,))
    db.execute("DELETE FROM tallies WHERE created < ?", (now - TALLY_SECONDS,))


def _used_bytes(db: sqlite3.Connection) -> int:
    return (pragma(db, "page_count") - pragma(db, "freelist_count")) * pragma(db, "page_size")
