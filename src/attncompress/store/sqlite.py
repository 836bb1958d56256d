"""The default store: one SQLite file, shared by any number of processes."""

import json
import os
import sqlite3
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from threading import RLock

from attncompress.errors import StoreError
from attncompress.store.base import FORMAT_VERSION, IDLE_SECONDS, Record, Tally

LOCK_WAIT_SECONDS = 5.0

_SCHEMA = (
    "CREATE TABLE conversations (id INTEGER PRIMARY KEY, owner TEXT, name TEXT, used REAL, UNIQUE (owner, name))",
    "CREATE INDEX conversations_by_use ON conversations (used)",
    """CREATE TABLE records (owner TEXT, spine TEXT, variant TEXT, body BLOB,
       conversation INTEGER REFERENCES conversations ON DELETE CASCADE, UNIQUE (owner, spine, variant))""",
    "CREATE INDEX records_by_conversation ON records (conversation)",
    "CREATE TABLE blobs (id INTEGER PRIMARY KEY, owner TEXT, key TEXT, data BLOB, UNIQUE (owner, key))",
    """CREATE TABLE holds (conversation INTEGER REFERENCES conversations ON DELETE CASCADE, blob INTEGER,
       PRIMARY KEY (conversation, blob)) WITHOUT ROWID""",
    "CREATE INDEX holds_by_blob ON holds (blob)",
    """CREATE TRIGGER release_blob AFTER DELETE ON holds WHEN NOT EXISTS (SELECT 1 FROM holds WHERE blob = old.blob)
       BEGIN DELETE FROM blobs WHERE id = old.blob; END""",
    """CREATE TABLE tallies (owner TEXT, day TEXT, conversation TEXT, name TEXT, value REAL,
       PRIMARY KEY (owner, day, conversation, name)) WITHOUT ROWID""",
)
_SIZE_PRAGMAS = ("page_count", "freelist_count", "page_size")
_RECORDS = "SELECT spine, variant, name, body FROM records JOIN conversations ON conversations.id = conversation"


class SqliteStore:
    def __init__(self, path: str, limit_bytes: int, lifetime_seconds: float) -> None:
        self.path = Path(path).expanduser().absolute()
        self._limit, self._lifetime = limit_bytes, lifetime_seconds
        self._lock = RLock()
        self._connection: sqlite3.Connection | None = None
        self._identity: tuple[int, int] | None = None

    def records(self, owner: str, spines: Sequence[str]) -> list[Record]:
        with self._database() as db:
            query = f"{_RECORDS} WHERE records.owner = ? AND spine IN (SELECT value FROM json_each(?))"
            return [Record(*row) for row in db.execute(query, (owner, json.dumps(spines)))]

    def save(self, owner: str, record: Record, blobs: Mapping[str, bytes], *, replace: bool = False) -> Record:
        key, now = (owner, record.spine, record.variant), time.time()
        with self._transaction() as db:
            row = db.execute(f"{_RECORDS} WHERE records.owner = ? AND spine = ? AND variant = ?", key).fetchone()
            standing = Record(*row) if row and not replace else record
            [(conversation,)] = db.execute(
                "INSERT INTO conversations (owner, name, used) VALUES (?, ?, ?) "
                "ON CONFLICT DO UPDATE SET used = excluded.used RETURNING id",
                (owner, standing.conversation, now),
            )
            if standing is record:
                db.execute("REPLACE INTO records VALUES (?, ?, ?, ?, ?)", (*key, record.body, conversation))
                _hold(db, owner, conversation, blobs)
            db.execute("DELETE FROM conversations WHERE used < ?", (now - self._lifetime,))
            self._make_room(db, now)
        return standing

    def blobs(self, owner: str, keys: Sequence[str]) -> dict[str, bytes]:
        with self._database() as db:
            query = "SELECT key, data FROM blobs WHERE owner = ? AND key IN (SELECT value FROM json_each(?))"
            return dict(db.execute(query, (owner, json.dumps(keys))))

    def latest(self, owner: str, conversation: str) -> Record | None:
        with self._database() as db:
            query = f"{_RECORDS} WHERE conversations.owner = ? AND name = ? ORDER BY records.rowid DESC LIMIT 1"
            row = db.execute(query, (owner, conversation)).fetchone()
            return Record(*row) if row else None

    def add_to_tally(self, owner: str, tally: Tally) -> None:
        with self._transaction() as db:
            db.executemany(
                "INSERT INTO tallies VALUES (?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET value = value + excluded.value",
                [(owner, tally.day, tally.conversation, *count) for count in tally.counts.items()],
            )

    def tallies(self, owner: str | None) -> list[Tally]:
        with self._database() as db:
            rows = db.execute(
                "SELECT day, conversation, json_group_object(name, value) FROM tallies "
                "WHERE ?1 IS NULL OR owner = ?1 GROUP BY owner, day, conversation",
                (owner,),
            )
            return [Tally(day, conversation, json.loads(counts)) for day, conversation, counts in rows]

    def purge(self) -> int:
        with self._transaction() as db:
            count = db.execute("DELETE FROM conversations").rowcount
            db.execute("DELETE FROM tallies")
        with self._database() as db:
            db.execute("VACUUM")
            db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        return count

    def size(self) -> int:
        with self._database() as db:
            return _used_bytes(db)

    def close(self) -> None:
        with self._lock:
            if self._connection:
                self._connection.close()
            self._connection = None

    def _make_room(self, db: sqlite3.Connection, now: float) -> None:
        oldest = "SELECT id FROM conversations WHERE used < ? ORDER BY used LIMIT 1"
        while _used_bytes(db) > self._limit:
            if not db.execute(f"DELETE FROM conversations WHERE id = ({oldest})", (now - IDLE_SECONDS,)).rowcount:
                raise StoreError(f"the store {self.path} is full of conversations in use; raise store_limit_mb")

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        with self._database() as db, db:
            db.execute("BEGIN IMMEDIATE")
            yield db

    @contextmanager
    def _database(self) -> Iterator[sqlite3.Connection]:
        with self._lock:
            try:
                # A connection to a deleted file goes on working, but no other process could recall from it.
                if not (self._connection and self.path.exists() and self._identity == self._identify()):
                    self.close()
                    self._connection, self._identity = self._connect(), self._identify()
                yield self._connection
            except (sqlite3.Error, OSError) as error:
                raise StoreError(f"cannot use the store {self.path}: {error}") from error

    def _identify(self) -> tuple[int, int]:
        return os.getpid(), self.path.stat().st_ino

    def _connect(self) -> sqlite3.Connection:
        if not self.path.exists():
            self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            self.path.touch(mode=0o600)
        db = sqlite3.connect(self.path, LOCK_WAIT_SECONDS, isolation_level=None, check_same_thread=False)
        db.executescript("PRAGMA foreign_keys = ON; PRAGMA secure_delete = ON; PRAGMA synchronous = NORMAL")
        if _version(db) == 0:
            db.execute("PRAGMA journal_mode = WAL")
            with db:
                db.execute("BEGIN IMMEDIATE")
                if _version(db) == 0:
                    for statement in (*_SCHEMA, f"PRAGMA user_version = {FORMAT_VERSION}"):
                        db.execute(statement)
        if (version := _version(db)) != FORMAT_VERSION:
            raise StoreError(f"the store {self.path} has format {version}; upgrade attncompress to open it")
        return db


def _version(db: sqlite3.Connection) -> int:
    return int(db.execute("PRAGMA user_version").fetchone()[0])


def _hold(db: sqlite3.Connection, owner: str, conversation: int, blobs: Mapping[str, bytes]) -> None:
    query = "SELECT key FROM holds JOIN blobs ON blobs.id = blob WHERE conversation = ?"
    for key in blobs.keys() - {key for (key,) in db.execute(query, (conversation,))}:
        db.execute("INSERT OR IGNORE INTO blobs (owner, key, data) VALUES (?, ?, ?)", (owner, key, blobs[key]))
        db.execute("INSERT INTO holds SELECT ?, id FROM blobs WHERE owner = ? AND key = ?", (conversation, owner, key))


def _used_bytes(db: sqlite3.Connection) -> int:
    pages, free, size = (db.execute(f"PRAGMA {name}").fetchone()[0] for name in _SIZE_PRAGMAS)
    return int((pages - free) * size)
