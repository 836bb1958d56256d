"""The SQLite file itself: create it, recognise it, open it where it is read-only, and notice when it is deleted."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from threading import RLock

from attncompress.errors import StoreError
from attncompress.settings import default_store
from attncompress.store.base import FORMAT_VERSION

LOCK_WAIT_SECONDS = 5.0

_APPLICATION_ID = b"AtnC"
_APPLICATION_ID_OFFSET = 68
_SCHEMA = (
    """CREATE TABLE conversations (id INTEGER PRIMARY KEY, owner TEXT, name TEXT, used REAL, expires REAL,
       UNIQUE (owner, name))""",
    "CREATE INDEX conversations_by_use ON conversations (used)",
    "CREATE INDEX conversations_by_expiry ON conversations (expires)",
    """CREATE TABLE records (owner TEXT, spine TEXT, variant TEXT, body BLOB,
       conversation INTEGER REFERENCES conversations ON DELETE CASCADE, UNIQUE (owner, spine, variant))""",
    "CREATE INDEX records_by_conversation ON records (conversation)",
    "CREATE TABLE blobs (id INTEGER PRIMARY KEY, owner TEXT, key TEXT, data BLOB, UNIQUE (owner, key))",
    """CREATE TABLE holds (conversation INTEGER REFERENCES conversations ON DELETE CASCADE, blob INTEGER,
       PRIMARY KEY (conversation, blob)) WITHOUT ROWID""",
    "CREATE INDEX holds_by_blob ON holds (blob)",
    """CREATE TRIGGER release_blob AFTER DELETE ON holds WHEN NOT EXISTS (SELECT 1 FROM holds WHERE blob = old.blob)
       BEGIN DELETE FROM blobs WHERE id = old.blob; END""",
    """CREATE TABLE tallies (owner TEXT, day TEXT, conversation TEXT, name TEXT, value REAL, created REAL,
       PRIMARY KEY (owner, day, conversation, name)) WITHOUT ROWID""",
    f"PRAGMA application_id = {int.from_bytes(_APPLICATION_ID)}",
    f"PRAGMA user_version = {FORMAT_VERSION}",
)
_UNWRITABLE = (sqlite3.SQLITE_READONLY, sqlite3.SQLITE_CANTOPEN)
# Our statements are fixed, so only damage makes one invalid. Text that is not UTF-8 fails with no code.
_DAMAGED = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR, sqlite3.SQLITE_CONSTRAINT, 0)


class UnreadableFileError(StoreError):
    """The file is damaged, has another format, or is not a store at all."""


class SqliteFile:
    def __init__(self, path: str) -> None:
        if sqlite3.sqlite_version_info < (3, 35):
            raise StoreError(f"the store needs SQLite 3.35 or later, and this Python has {sqlite3.sqlite_version}")
        # SQLite keeps its side files beside the target of a link.
        self.path = Path(os.path.realpath(os.path.expanduser(path)))  # noqa: PTH111 (Path's raises on an unknown user)
        self._lock = RLock()
        self._connection: sqlite3.Connection | None = None
        self._identity: tuple[int, int] | None = None

    def is_absent(self) -> bool:
        with self._explaining():
            return not self.path.exists() or self.path.stat().st_size == 0

    @contextmanager
    def connection(self) -> Iterator[sqlite3.Connection]:
        with self._lock, self._explaining():
            if db := self._current():
                yield db
            else:
                # With no log beside it, the file is complete. It is read afresh each time, for a writer may come.
                with closing(sqlite3.connect(f"{self.path.as_uri()}?immutable=1", uri=True)) as db:
                    self._check_format(db)
                    yield db

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        with self.connection() as db, db:
            db.execute("BEGIN IMMEDIATE")
            yield db

    def close(self) -> None:
        with self._lock:
            if self._connection:
                self._connection.close()
            self._connection = None

    def delete(self) -> None:
        with self._lock, self._explaining():
            self.close()
            if not self._is_ours():
                raise self._unreadable("it is another program's file")
            for suffix in ("-wal", "-shm", "-journal", ""):
                self._beside(suffix).unlink(missing_ok=True)

    def _current(self) -> sqlite3.Connection | None:
        """None if SQLite may not create its log here, as in an agent's read-only sandbox."""
        # A connection to a deleted file goes on working, but no other process could recall from it.
        if self._connection and self.path.exists() and self._identity == self._identify():
            return self._connection
        self.close()
        if not self.path.exists():
            self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            self.path.touch(mode=0o600)
        self._identity = self._identify()
        try:
            self._connection = self._connect()
        except sqlite3.OperationalError as error:
            if _code(error) not in _UNWRITABLE or self._beside("-wal").exists():
                raise
        return self._connection

    def _identify(self) -> tuple[int, int]:
        return os.getpid(), self.path.stat().st_ino

    def _connect(self) -> sqlite3.Connection:
        uri = f"{self.path.as_uri()}?mode=rw"
        db = sqlite3.connect(uri, LOCK_WAIT_SECONDS, isolation_level=None, check_same_thread=False, uri=True)
        with ExitStack() as on_failure:
            on_failure.callback(db.close)
            db.executescript("PRAGMA foreign_keys = ON; PRAGMA secure_delete = ON; PRAGMA synchronous = NORMAL")
            if self.path.stat().st_size == 0:
                self._create(db)
            self._check_format(db)
            _use_write_ahead_log(db)
            on_failure.pop_all()
        return db

    def _create(self, db: sqlite3.Connection) -> None:
        with db:
            db.execute("BEGIN IMMEDIATE")
            if self.path.is_file() and pragma(db, "schema_version") == 0:
                self.path.chmod(0o600)
                # A deleted store leaves this behind, and processes that had it open still map it.
                self._beside("-shm").unlink(missing_ok=True)
                for statement in _SCHEMA:
                    db.execute(statement)

    def _check_format(self, db: sqlite3.Connection) -> None:
        if pragma(db, "application_id") != int.from_bytes(_APPLICATION_ID):
            raise self._unreadable("it is another program's database")
        if not 1 <= (version := pragma(db, "user_version")) <= FORMAT_VERSION:
            raise UnreadableFileError(f"the store {self.path} has format {version}; upgrade attncompress to open it")

    def _is_ours(self) -> bool:
        if self.path == Path(default_store()).parent.resolve() / Path(default_store()).name:
            return True
        with self.path.open("rb") as file:
            file.seek(_APPLICATION_ID_OFFSET)
            return file.read(len(_APPLICATION_ID)) == _APPLICATION_ID

    def _unreadable(self, reason: object) -> UnreadableFileError:
        if self._is_ours():
            return UnreadableFileError(f"the store {self.path} is damaged ({reason}); `attncompress purge` empties it")
        return UnreadableFileError(f"{self.path} is not an attncompress store; choose another path, or delete it")

    def _beside(self, suffix: str) -> Path:
        return Path(f"{self.path}{suffix}")

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError, UnicodeDecodeError) as error:
            code = _code(error)
            if code in _DAMAGED and not isinstance(error, OSError):
                self.close()
                raise self._unreadable(error) from error
            if code == sqlite3.SQLITE_BUSY:
                raise StoreError(f"the store {self.path} is locked by another process; try again") from error
            raise StoreError(f"cannot use the store {self.path}: {error}") from error


def pragma(db: sqlite3.Connection, name: str) -> int:
    return int(db.execute(f"PRAGMA {name}").fetchone()[0])


def _use_write_ahead_log(db: sqlite3.Connection) -> None:
    try:
        db.execute("PRAGMA journal_mode = WAL")
    except sqlite3.OperationalError as error:
        # Of several processes that switch at once, all but one are refused without waiting. That one switches for all.
        if _code(error) not in (sqlite3.SQLITE_BUSY, *_UNWRITABLE):
            raise


def _code(error: Exception) -> int:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF
