"""The SQLite file itself: create it, recognise it, open it where it is read-only, and notice when it is deleted."""

import os
import sqlite3
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, suppress
from pathlib import Path
from threading import Lock, RLock
from typing import NamedTuple
from weakref import WeakValueDictionary

from attncompress.deadline import remaining, time_limit
from attncompress.errors import StoreError
from attncompress.settings import default_store
from attncompress.store.base import FORMAT_VERSION

LOCK_WAIT_SECONDS = 5.0
"""The longest that one operation on the store waits for locks."""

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
# The statements are fixed, so only damage makes one invalid. Text that is not UTF-8 fails with no code.
_DAMAGED = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR, sqlite3.SQLITE_CONSTRAINT, 0)


class UnreadableFileError(StoreError):
    """The file is damaged, has another format, or is not a store at all."""


class _LockedError(StoreError):
    """The wait for a lock ran out."""


class _Identity(NamedTuple):
    """What a connection is tied to: a process, and the inodes of the store's three files (None for a missing one)."""

    pid: int
    database: int | None
    log: int | None
    shared_memory: int | None


class SqliteFile:
    """One process's connection to a store's file, which its threads take turns to use. Get one from `file_at`.

    "The log" is SQLite's write-ahead log, which lies beside the file with the suffix -wal.
    """

    def __init__(self, path: Path) -> None:
        if sqlite3.sqlite_version_info < (3, 35):
            raise StoreError(f"the store needs SQLite 3.35 or later, and this Python has {sqlite3.sqlite_version}")
        self.path = path
        self._lock = RLock()
        self._connection: sqlite3.Connection | None = None
        self._identity: _Identity | None = None
        """The identity at the time when the connection was opened."""
        self._is_jammed = False
        """A write has waited in vain, and none has succeeded since. Meanwhile, writes wait only briefly."""

    def is_absent(self) -> bool:
        with self._as_store_errors():
            return not self.path.exists() or self.path.stat().st_size == 0

    @contextmanager
    def connection(self) -> Iterator[sqlite3.Connection]:
        """The connection, outside any transaction, for this thread alone."""
        with self._as_store_errors(), self._locked_connection(LOCK_WAIT_SECONDS, write=False) as db:
            yield db

    @contextmanager
    def transaction(self, *, optional: bool = False) -> Iterator[sqlite3.Connection]:
        """The connection, inside a write transaction that is committed if the block succeeds.

        After a transaction has waited in vain for the lock, later ones wait only briefly, until one succeeds. An
        `optional` transaction is given little time anyway, so its failure does not shorten later waits.
        """
        wait_seconds = min(_BRIEF_WAIT_SECONDS, LOCK_WAIT_SECONDS) if self._is_jammed else LOCK_WAIT_SECONDS
        try:
            with self._as_store_errors(), self._locked_connection(wait_seconds, write=True) as db:
                with db:
                    yield db
                self._is_jammed = False
                # Whatever is only in the log is lost to other processes if somebody deletes the log.
                with suppress(sqlite3.OperationalError):
                    db.execute("PRAGMA wal_checkpoint(PASSIVE)")
        except _LockedError:
            if not optional:
                self._is_jammed = True
            raise

    def close(self) -> None:
        with self._lock, ExitStack() as guard:
            if self._connection:
                if self._is_superseded():
                    # The last connection to close copies its log into the file and deletes the log that is there now.
                    # This connection's log is out of date, so the last must be one that cannot write.
                    with suppress(sqlite3.Error):
                        reader = sqlite3.connect(f"{self.path.as_uri()}?mode=ro", timeout=0, uri=True)
                        pragma(guard.enter_context(closing(reader)), "schema_version")
                self._connection.close()
            self._connection = None

    def delete(self) -> None:
        """Delete the file and those beside it, unless it belongs to another program."""
        with self._lock, self._as_store_errors():
            self.close()
            if not self._is_ours():
                raise self._unreadable("it is another program's file")
            for suffix in ("-wal", "-shm", "-journal", ""):
                self._beside(suffix).unlink(missing_ok=True)

    @contextmanager
    def _locked_connection(self, wait_seconds: float, *, write: bool) -> Iterator[sqlite3.Connection]:
        """The connection, under the threads' lock and, if `write`, under SQLite's write lock too.

        While another process has the write lock, the threads' lock is let go between tries, so that reads go on.
        """
        end = time.monotonic() + min(wait_seconds, remaining())

        def seconds_left() -> float:
            return max(end - time.monotonic(), 0)

        while self._lock.acquire(timeout=seconds_left()):
            with ExitStack() as held:
                held.callback(self._lock.release)
                try:
                    db = self._current(min(seconds_left(), _BRIEF_WAIT_SECONDS)) or held.enter_context(self._snapshot())
                    if write:
                        db.execute("PRAGMA busy_timeout = 0")
                        db.execute("BEGIN IMMEDIATE")
                except sqlite3.OperationalError as error:
                    if _code(error) != sqlite3.SQLITE_BUSY or not seconds_left():
                        raise
                else:
                    db.execute(f"PRAGMA busy_timeout = {int(seconds_left() * 1000)}")
                    yield db
                    return
            time.sleep(min(_RETRY_SECONDS, seconds_left()))
        raise _LockedError(f"the store {self.path} is busy with other requests; try again")

    @contextmanager
    def _snapshot(self) -> Iterator[sqlite3.Connection]:
        """A read-only connection that needs no log. Open one for each read, because a writer may come at any time."""
        with closing(sqlite3.connect(f"{self.path.as_uri()}?immutable=1", uri=True)) as db:
            self._check_format(db)
            yield db

    def _current(self, wait_seconds: float) -> sqlite3.Connection | None:
        """The connection, opened anew if the files were replaced or the process has forked.

        None if SQLite may not create its log here, as in an agent's read-only sandbox. The file then has no log beside
        it, so it is complete, and `_snapshot` can read it.
        """
        # A connection to a deleted file or log goes on working, but no other process could recall from it.
        if self._connection and self._identity == self._identify():
            return self._connection
        self.close()
        if not self.path.exists():
            self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            self.path.touch(mode=0o600)
        before = self._identify()
        try:
            self._connection = self._connect(wait_seconds)
            # Connecting creates the other two files. The database's inode is from before, in case it was just replaced.
            self._identity = self._identify()._replace(pid=before.pid, database=before.database)
        except sqlite3.OperationalError as error:
            if _code(error) not in _UNWRITABLE or self._beside("-wal").exists():
                raise
        return self._connection

    def _identify(self) -> _Identity:
        return _Identity(
            pid=os.getpid(),
            database=_inode(self.path),
            log=_inode(self._beside("-wal")),
            shared_memory=_inode(self._beside("-shm")),
        )

    def _is_superseded(self) -> bool:
        """Whether this connection's log was deleted, and another process has started a new one for the same file."""
        then = self._identity
        now = self._identify()
        if then is None or then.pid != now.pid or then.database != now.database:
            return False
        return now.log not in (then.log, None) or now.shared_memory not in (then.shared_memory, None)

    def _connect(self, wait_seconds: float) -> sqlite3.Connection:
        uri = f"{self.path.as_uri()}?mode=rw"
        db = sqlite3.connect(uri, timeout=wait_seconds, isolation_level=None, check_same_thread=False, uri=True)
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
        version = pragma(db, "user_version")
        if not 1 <= version <= FORMAT_VERSION:
            raise UnreadableFileError(f"the store {self.path} has format {version}; upgrade attncompress to open it")

    def _is_ours(self) -> bool:
        """Whether the file is a store, however damaged: it has the default path, or the store's id in its header."""
        default = Path(default_store())
        if self.path == default.parent.resolve() / default.name:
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
    def _as_store_errors(self) -> Iterator[None]:
        """Turn the errors of SQLite and of the file system into `StoreError`s that say what to do."""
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
    """This process's only `SqliteFile` for a path.

    There must not be two: SQLite gives a new connection a deleted -shm file for as long as an old connection has it.
    """
    # SQLite keeps its side files beside the target of a link.
    real = Path(os.path.realpath(os.path.expanduser(path)))  # noqa: PTH111 (Path's raises on an unknown user)
    with _files_lock:
        return _files.setdefault((os.getpid(), real), SqliteFile(real))


def waiting(seconds: float | None = None) -> AbstractContextManager[None]:
    """One time limit for all the waits for locks inside, `LOCK_WAIT_SECONDS` by default."""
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
    """SQLite's primary result code for an error, or 0 if the error has none."""
    return getattr(error, "sqlite_errorcode", 0) & 0xFF
