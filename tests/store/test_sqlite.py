"""What can happen to a file."""

import gc
import multiprocessing
import os
import random
import shutil
import sqlite3
import subprocess
import sys
import threading
import time
from contextlib import closing

import pytest

from attncompress import SettingsError, StoreError
from attncompress.settings import default_store, load_settings
from attncompress.store import open_store, sqlite, sqlite_file
from attncompress.store.base import DAY
from attncompress.store.sqlite import SqliteStore
from tests import histories
from tests.store.samples import LOG, alive, compressor, filler, record, request


def _save_into_each(paths, start, name):
    for path in paths:
        with closing(SqliteStore(path, 2**30, DAY)) as store:
            start.wait(60)
            store.save("", record(name), filler(name, 1))


def test_several_processes_open_a_new_file_at_once(tmp_path):
    context, names = multiprocessing.get_context("spawn"), "abcd"
    paths, start = [str(tmp_path / str(n) / "store.db") for n in range(20)], context.Barrier(len(names))
    processes = [context.Process(target=_save_into_each, args=(paths, start, name)) for name in names]
    for process in processes:
        process.start()
    for process in processes:
        process.join()
    assert [process.exitcode for process in processes] == [0] * len(names)
    for path in paths:
        with closing(SqliteStore(path, 2**30, DAY)) as store:
            assert alive(store, *names) == list(names)


@pytest.mark.parametrize("made_before", [False, True])
def test_only_the_owner_can_read_the_files(in_sqlite, made_before):
    if made_before:
        in_sqlite.path.parent.mkdir(mode=0o700)
        in_sqlite.path.touch(mode=0o644)
    umask = os.umask(0)
    try:
        in_sqlite.open().save("", record("a"), filler("a", 1))
    finally:
        os.umask(umask)
    folder = in_sqlite.path.parent
    modes = {path.name: path.stat().st_mode & 0o777 for path in [folder, *folder.iterdir()]}
    assert modes == {"data": 0o700, "store.db": 0o600, "store.db-wal": 0o600, "store.db-shm": 0o600}


def test_a_locked_store_makes_no_cut_but_still_recalls(in_sqlite, monkeypatch):
    monkeypatch.setattr(sqlite_file, "LOCK_WAIT_SECONDS", 0.05)
    in_sqlite.path.parent.mkdir()
    with compressor(in_sqlite.address) as running, closing(sqlite3.connect(in_sqlite.address)) as locker:
        [cut] = running.compress(request(LOG)).cuts
        in_sqlite.wait(60)
        locker.execute("BEGIN IMMEDIATE")
        longer = request(LOG, histories.log(600, "next"))
        with pytest.raises(StoreError, match="is locked by another process"):
            running.compress(longer)
        assert running.hold(longer).cuts == [cut]
        with compressor(in_sqlite.address) as recaller:
            assert recaller.expand(cut.id) == LOG
        locker.rollback()
        assert cut in running.compress(longer).cuts


def test_a_full_disk_saves_nothing(in_sqlite):
    store = in_sqlite.open()
    store.save("", record("a"), filler("a", 10))
    with store._file.connection() as db:
        db.execute("PRAGMA max_page_count = 50")
    with pytest.raises(StoreError, match="disk is full"):
        store.save("", record("b"), filler("b", 500))
    assert alive(store, "a", "b") == ["a"]


DAMAGE = {
    "cut short": lambda data: data[: len(data) // 2],
    "pages overwritten": lambda data: data[:4096] + b"\xff" * (len(data) - 4096),
    "schema overwritten": lambda data: data[:100] + b"\xff" * 3996 + data[4096:],
    "schema format overwritten": lambda data: data[:44] + b"\xff" * 4 + data[48:],
    "signature overwritten": lambda data: b"\xff" * 16 + data[16:],
}


@pytest.mark.parametrize("damage", DAMAGE.values(), ids=DAMAGE)
def test_a_damaged_file_makes_no_cut_and_purge_mends_it(in_sqlite, damage):
    with compressor(in_sqlite.address) as first:
        first.compress(request(LOG))
    in_sqlite.path.write_bytes(damage(in_sqlite.path.read_bytes()))
    with compressor(in_sqlite.address) as running:
        with pytest.raises(StoreError, match=r"is damaged .*`attncompress purge`"):
            running.compress(request(LOG))
        assert running.hold(request(LOG)).cuts == []
        in_sqlite.open().purge()
        assert b"job step" not in in_sqlite.contents()
        [cut] = running.compress(request(LOG, "ok", histories.log(600, "next"))).cuts[-1:]
        assert running.expand(cut.id) == histories.log(600, "next")


@pytest.mark.parametrize("task", [histories.TASK, "Another task."])
def test_a_damaged_original_is_reported_and_mended_before_its_cut_is_sent_again(in_sqlite, task):
    with compressor(in_sqlite.address) as first:
        [cut] = first.compress(request(LOG)).cuts
    hidden = next(line for line in LOG.splitlines() if line not in cut.text).encode()
    in_sqlite.path.write_bytes(in_sqlite.path.read_bytes().replace(hidden, hidden.upper()))
    with compressor(in_sqlite.address) as running:
        with pytest.raises(StoreError, match="is damaged"):
            running.expand(cut.id)
        [again] = running.compress(histories.build([histories.run("make check0", LOG)], task=task)).cuts
        assert running.expand(again.id) == LOG


def test_purge_removes_whatever_lies_at_the_default_path(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path))
    with closing(SqliteStore(default_store(), 2**30, DAY)) as store:
        store.path.parent.mkdir(parents=True)
        store.path.write_bytes(b"\xff" * 10_000)
        with pytest.raises(StoreError, match="is damaged"):
            store.size()
        store.purge()
        assert store.save("", record("a"), {}) == record("a")


def _other_database(path, version):
    with closing(sqlite3.connect(path)) as db:
        db.executescript(
            f"CREATE TABLE conversations (x); INSERT INTO conversations VALUES (1); PRAGMA user_version = {version}"
        )


FOREIGN = {
    "text": lambda path: path.write_text("my notes\n" * 100),
    "one byte": lambda path: path.write_text("\n"),
    "database": lambda path: _other_database(path, 0),
    "database with our version": lambda path: _other_database(path, 1),
}


@pytest.mark.parametrize("write", FOREIGN.values(), ids=FOREIGN)
def test_a_file_that_is_not_ours_is_never_touched(in_sqlite, write):
    in_sqlite.path.parent.mkdir()
    write(in_sqlite.path)
    before, store = (in_sqlite.contents(), in_sqlite.path.stat().st_mode), in_sqlite.open()
    for use in (store.purge, store.size, lambda: store.save("", record("a"), {})):
        with pytest.raises(StoreError, match="is not an attncompress store"):
            use()
    assert (in_sqlite.contents(), in_sqlite.path.stat().st_mode) == before


def test_purge_and_recall_create_nothing(in_sqlite):
    store = in_sqlite.open()
    assert (store.purge(), store.blobs("", ["text:a"])) == (0, {})
    assert not in_sqlite.path.parent.exists()


@pytest.mark.parametrize("path", ["folder", "file/store.db"])
def test_an_impossible_path_gets_a_clear_error(tmp_path, path):
    (tmp_path / "folder").mkdir()
    (tmp_path / "file").touch()
    with pytest.raises(StoreError, match="cannot use the store"):
        SqliteStore(str(tmp_path / path), 2**30, DAY).size()


@pytest.mark.parametrize("store", ["postgres://me:hunter2@127.0.0.1/db", "redis:/:hunter2@127.0.0.1", ":memory:"])
def test_what_is_no_path_does_not_become_a_file(store):
    with pytest.raises(SettingsError, match="must be a file's path") as caught:
        open_store(load_settings(store=store))
    assert "hunter2" not in str(caught.value)


def test_a_path_with_characters_that_mean_something_in_a_url(tmp_path):
    path = tmp_path / "a b?c#d%20ü.db"
    with closing(SqliteStore(str(path), 2**30, DAY)) as store:
        store.save("", record("a"), {})
    assert path.stat().st_size > 0


def test_a_later_format_is_refused(in_sqlite):
    store = in_sqlite.open()
    store.save("", record("a"), {})
    store.close()
    with closing(sqlite3.connect(in_sqlite.address)) as db:
        db.execute("PRAGMA user_version = 99")
    with pytest.raises(StoreError, match="has format 99; upgrade attncompress"):
        store.size()


def test_deleting_only_the_main_file_under_two_users_of_it(in_sqlite):
    one, other = in_sqlite.open(), in_sqlite.open()
    one.save("", record("a"), filler("a", 100))
    other.save("", record("b"), filler("b", 100))
    in_sqlite.path.unlink()
    one.save("", record("c"), filler("c", 1))
    other.save("", record("d"), filler("d", 1))
    assert alive(one, *"abcd") == alive(in_sqlite.open(), *"abcd") == ["c", "d"]


def test_an_idle_process_erases_expired_text(in_sqlite, monkeypatch):
    monkeypatch.setattr(sqlite, "SWEEP_SECONDS", 0.05)
    in_sqlite.open(store_days=1 / DAY).save("", record("a"), {"text:a": b"private text " * 1000})
    search = ["grep", "-rq", "private", in_sqlite.path.parent]
    assert subprocess.run(search).returncode == 0
    deadline = time.monotonic() + 20
    while subprocess.run(search).returncode == 0:
        assert time.monotonic() < deadline
        time.sleep(0.1)


def test_any_later_use_erases_expired_text(in_sqlite):
    with closing(SqliteStore(in_sqlite.address, 2**30, DAY)) as store:
        store.save("", record("a"), {"text:a": b"private text"})
    in_sqlite.wait(DAY + 1)
    assert in_sqlite.open().blobs("", ["text:other"]) == {}
    assert b"private" not in in_sqlite.contents()


@pytest.mark.filterwarnings("ignore::ResourceWarning")
def test_a_store_that_is_dropped_unclosed_leaves_no_thread(in_sqlite):
    before = set(threading.enumerate())
    store = SqliteStore(in_sqlite.address, 2**30, DAY)
    store.size()
    [sweeper] = set(threading.enumerate()) - before
    del store
    gc.collect()
    sweeper.join(10)
    assert not sweeper.is_alive()


@pytest.mark.parametrize("proxy_running", [True, False])
def test_expand_works_in_a_read_only_sandbox(in_sqlite, proxy_running):
    if not shutil.which("unshare") or subprocess.run(["unshare", "-rm", "true"]).returncode:
        pytest.skip("this system makes no mount namespace")
    with compressor(in_sqlite.address) as running:
        [cut] = running.compress(request(LOG)).cuts
        if not proxy_running:
            running.close()
        sandbox = ["unshare", "-rm", "sh", "-c", 'mount --bind -o ro "$0" "$0" && ! touch "$0/x" 2>&- && exec "$@"']
        expand = [sys.executable, "-m", "attncompress", "expand", cut.id, "--store", in_sqlite.address]
        done = subprocess.run([*sandbox, in_sqlite.path.parent, *expand], capture_output=True, text=True)
    assert (done.stderr, done.stdout) == ("", LOG)


def test_random_damage_never_yields_a_cut_that_cannot_be_expanded(in_sqlite):
    with compressor(in_sqlite.address) as first:
        first.compress(request(LOG))
    intact, pick = in_sqlite.path.read_bytes(), random.Random(0)
    for page in range(1, len(intact) // 4096):
        for _ in range(4):
            damaged = bytearray(intact)
            damaged[(page + 1) * 4096 - pick.randint(1, 12)] ^= 0x55  # A page fills from its end.
            in_sqlite.path.write_bytes(damaged)
            with compressor(in_sqlite.address) as running:
                try:
                    [cut] = running.compress(request(LOG, "ok")).cuts
                except StoreError:
                    running.store.purge()
                    [cut] = running.compress(request(LOG, "ok")).cuts
                assert running.expand(cut.id) == LOG
