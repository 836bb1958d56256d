"""The SQLite file itself: create it, recognise it, open it where it is read-only, and notice when it is deleted."""

import os
import sqlite3
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, suppress
from pathlib import Path
from threading import Lock, RLock
from weakref import WeakValueDictionary

from attncompress.deadline import remaining, time_limit
from attncompress.errors import StoreError
from attncompress.settings import default_store
from attncompress.store.base import FORMAT_VERSION

LOCK_WAIT_SECONDS = 5.0

_BRIEF_WAIT_SECONDS = 0.05
_RETRY_SECONDS = 0.005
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


class _LockedError(StoreError):
    """The wait for a lock ran out."""


class SqliteFile:
    """Get one from `file_at`."""

    def __init__(self, path: Path) -> None:
        if sqlite3.sqlite_version_info < (3, 35):
            raise StoreError(f"the store needs SQLite 3.35 or later, and this Python has {sqlite3.sqlite_version}")
        self.path = path
        self._lock = RLock()
        self._connection: sqlite3.Connection | None = None
        self._identity: tuple[int | None, ...] = ()
        self._jammed = False
        """A write has waited in vain, and none has succeeded since."""

    def is_absent(self) -> bool:
        with self._explaining():
            return not self.path.exists() or self.path.stat().st_size == 0

    @contextmanager
    def connection(self) -> Iterator[sqlite3.Connection]:
        with self._explaining(), self._turn(LOCK_WAIT_SECONDS, write=False) as db:
            yield db

    @contextmanager
    def transaction(self, *, optional: bool = False) -> Iterator[sqlite3.Connection]:
        """That an `optional` one gave up waiting says nothing about the next."""
        patience = min(_BRIEF_WAIT_SECONDS, LOCK_WAIT_SECONDS) if self._jammed else LOCK_WAIT_SECONDS
        try:
            with self._explaining(), self._turn(patience, write=True) as db:
                with db:
                    yield db
                self._jammed = False
                # Whatever is only in the log is lost to other processes if somebody deletes the log.
                with suppress(sqlite3.OperationalError):
                    db.execute("PRAGMA wal_checkpoint(PASSIVE)")
        except _LockedError:
            self._jammed |= not optional
            raise

    def close(self) -> None:
        with self._lock, ExitStack() as guard:
            if self._connection:
                if self._is_superseded():
                    # The last connection to close copies its log into the file and deletes the log that is there now.
                    # Ours is out of date, so the last must be one that cannot write.
                    with suppress(sqlite3.Error):
                        reader = sqlite3.connect(f"{self.path.as_uri()}?mode=ro", 0, uri=True)
                        pragma(guard.enter_context(closing(reader)), "schema_version")
                self._connection.close()
            self._connection = None

    def delete(self) -> None:
        with self._lock, self._explaining():
            self.close()
            if not self._is_ours():
                raise self._unreadable("it is another program's file")
            for suffix in ("-wal", "-shm", "-journal", ""):
                self._beside(suffix).unlink(missing_ok=True)

    @contextmanager
    def _turn(self, patience: float, *, write: bool) -> Iterator[sqlite3.Connection]:
        """Another process's lock is waited for without ours, which reads need meanwhile."""
        end = time.monotonic() + min(patience, remaining())

        def left() -> float:
            return max(end - time.monotonic(), 0)

        while self._lock.acquire(timeout=left()):
            with ExitStack() as held:
                held.callback(self._lock.release)
                try:
                    db = self._current(min(left(), _BRIEF_WAIT_SECONDS)) or held.enter_context(self._snapshot())
                    if write:
                        db.execute("PRAGMA busy_timeout = 0")
                        db.execute("BEGIN IMMEDIATE")
                except sqlite3.OperationalError as error:
                    if _code(error) != sqlite3.SQLITE_BUSY or not left():
                        raise
                else:
                    db.execute(f"PRAGMA busy_timeout = {int(left() * 1000)}")
                    yield db
                    return
            time.sleep(min(_RETRY_SECONDS, left()))
        raise _LockedError(f"the store {self.path} is busy with other requests; try again")

    @contextmanager
    def _snapshot(self) -> Iterator[sqlite3.Connection]:
        """With no log beside it, the file is complete. It is read afresh each time, for a writer may come."""
        with closing(sqlite3.connect(f"{self.path.as_uri()}?immutable=1", uri=True)) as db:
            self._check_format(db)
            yield db

    def _current(self, patience: float) -> sqlite3.Connection | None:
        """None if SQLite may not create its log here, as in an agent's read-only sandbox."""
        # A connection to a deleted file or log goes on working, but no other process could recall from it.
        if self._connection and self._identity == self._identify():
            return self._connection
        self.close()
        if not self.path.exists():
            self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            self.path.touch(mode=0o600)
        opened = self._identify()[:2]
        try:
            self._connection = self._connect(patience)
            self._identity = opened + self._identify()[2:]
        except sqlite3.OperationalError as error:
            if _code(error) not in _UNWRITABLE or self._beside("-wal").exists():
                raise
        return self._connection

    def _identify(self) -> tuple[int | None, ...]:
        return os.getpid(), *(_inode(self._beside(suffix)) for suffix in ("", "-wal", "-shm"))

    def _is_superseded(self) -> bool:
        """Our log was deleted, and another process has started a new one for the same file."""
        then, now = self._identity, self._identify()
        return then[:2] == now[:2] and any(new not in (old, None) for old, new in zip(then, now, strict=True))

    def _connect(self, patience: float) -> sqlite3.Connection:
        uri = f"{self.path.as_uri()}?mode=rw"
        db = sqlite3.connect(uri, patience, isolation_level=None, check_same_thread=False, uri=True)
        with ExitStack() as on_failure:
            on_failure.callback(db.close)
            db.executescript("PRAGMA foreign_keys = ON; PRAGMA secure_delete = ON; PRAGMA synchronous = NORMAL")
            if self.path.stat().st_size == 0:
                self._create(db)
            self._check_format(db)
            _use_write_ahead_log(db)
            pragma(db, "schema_version")  # opens the log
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
                raise _LockedError(f"the store {self.path} is locked by another process; try again") from error
            raise StoreError(f"cannot use the store {self.path}: {error}") from error


_files: WeakValueDictionary[tuple[int, Path], SqliteFile] = WeakValueDictionary()
_files_lock = Lock()


def file_at(path: str) -> SqliteFile:
    """One for each process: SQLite gives a new connection the deleted -shm file for as long as an old one has it."""
    # SQLite keeps its side files beside the target of a link.
    real = Path(os.path.realpath(os.path.expanduser(path)))  # noqa: PTH111 (Path's raises on an unknown user)
    with _files_lock:
        return _files.setdefault((os.getpid(), real), SqliteFile(real))


def waiting(seconds: float | None = None) -> AbstractContextManager[None]:
    """One limit for all the waits inside."""
    return time_limit(LOCK_WAIT_SECONDS if seconds is None else seconds)


def _inode(path: Path) -> int | None:
    try:
        return path.stat().st_ino
    except OSError:
        return None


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
