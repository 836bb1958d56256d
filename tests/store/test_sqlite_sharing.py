"""A file that other processes lock, or whose side files they delete."""

import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from threading import Event

import pytest

from attncompress import StoreError
from attncompress.deadline import time_limit
from attncompress.store import sqlite_file
from tests.store.samples import alive, filler, record

OTHER = """
import sys
from attncompress.store.base import Record
from attncompress.store.sqlite import SqliteStore
store = SqliteStore(sys.argv[1], 2**30, 1000)
for name in map(str.strip, sys.stdin):
    store.save("", Record(name, "", name, b""), {f"text:{name}": name.encode() * 50_000})
    print(*sorted(key[-1] for key in store.blobs("", [f"text:{n}" for n in "abcxyz"])), sep="", flush=True)
store.close()
"""


def other(place):
    command = [sys.executable, "-c", OTHER, place.address]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


def saves_and_sees(process, name):
    print(name, file=process.stdin, flush=True)
    return process.stdout.readline().strip()


@pytest.mark.parametrize("visitor", ["none", "leaves", "stays"])
@pytest.mark.parametrize("deleted", ["-wal -shm", "-wal", "-shm"])
def test_deleted_side_files_cost_no_cut(in_sqlite, deleted, visitor):
    store, second = in_sqlite.open(), in_sqlite.open()
    store.save("", record("a"), filler("a", 100))
    second.save("", record("b"), filler("b", 100))
    for suffix in deleted.split():
        Path(in_sqlite.address + suffix).unlink()
    with other(in_sqlite) as early:
        if visitor != "none":
            assert saves_and_sees(early, "x") == "abx"
        if visitor != "stays":
            early.communicate()
        store.save("", record("c"), filler("c", 100))
        if visitor == "stays":
            assert saves_and_sees(early, "x") == "abcx"
    with other(in_sqlite) as late:
        assert saves_and_sees(late, "y") == ("abcy" if visitor == "none" else "abcxy")
    assert second.blobs("", ["text:y"])
    with store._file.connection() as db:
        assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]


def test_an_outdated_log_is_not_copied_over_newer_data(in_sqlite):
    store = in_sqlite.open()
    store.save("", record("a"), filler("a", 100))
    with store._file.connection() as db:  # A write that has not reached the file yet.
        db.execute("INSERT INTO blobs (owner, key, data) VALUES ('', 'late', zeroblob(9000))")
    for suffix in ("-wal", "-shm"):
        Path(in_sqlite.address + suffix).unlink()
    with other(in_sqlite) as visitor:
        saves_and_sees(visitor, "x")
    assert store.blobs("", ["text:x"]) == {"text:x": b"x" * 50_000}
    with store._file.connection() as db:
        assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]


@pytest.fixture
def locked(in_sqlite, monkeypatch):
    """A wait that nothing shortens would outlast the test."""
    monkeypatch.setattr(sqlite_file, "LOCK_WAIT_SECONDS", 600)
    store = in_sqlite.open()
    store.save("", record("a"), {})
    with ThreadPoolExecutor() as pool, closing(sqlite3.connect(in_sqlite.address)) as locker:
        locker.execute("BEGIN IMMEDIATE")
        yield store, locker, pool


def save_within(seconds, store):
    with time_limit(seconds):
        return store.save("", record("b"), {})


def test_a_write_gives_up_in_time_and_later_ones_do_not_wait_until_one_succeeds(locked):
    store, locker, pool = locked
    for seconds in (0.1, 600):
        with pytest.raises(StoreError, match="locked"):
            pool.submit(save_within, seconds, store).result(20)
    locker.rollback()
    assert save_within(0, store) == record("b")
    locker.execute("BEGIN IMMEDIATE")
    write = pool.submit(save_within, 600, store)
    Event().wait(0.3)
    assert pool.submit(alive, store, "a").result(20) == ["a"]
    locker.rollback()
    assert write.result(20) == record("b")


def test_the_wait_for_another_thread_obeys_the_time_limit(locked):
    store, _, pool = locked
    with store._file.connection(), pytest.raises(StoreError, match="busy"):
        pool.submit(save_within, 0.1, store).result(20)
