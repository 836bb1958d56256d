import shutil
import time
from pathlib import Path

import pytest

from attncompress.settings import load_settings
from attncompress.store import open_store
from tests.store.redis_server import RedisServer


class Place:
    """Where one test's store lives, with a clock that the test moves."""

    def __init__(self, address, monkeypatch):
        self.address, self._skipped, self._opened = str(address), 0.0, []
        real = time.time
        monkeypatch.setattr(time, "time", lambda: real() + self._skipped)

    def open(self, **settings):
        self._opened.append(open_store(load_settings(store=self.address, **settings)))
        return self._opened[-1]

    def wait(self, seconds):
        self._skipped += seconds

    def close(self):
        for store in self._opened:
            store.close()


class SqlitePlace(Place):
    @property
    def path(self):
        return Path(self.address)

    def wait(self, seconds):
        super().wait(seconds)
        for store in self._opened:
            store.sweep()  # What its timer would have done meanwhile.

    def contents(self):
        self.close()  # Reading a file drops the locks that this process holds on it.
        return b"".join(file.read_bytes() for file in self.path.parent.iterdir())

    def delete(self):
        shutil.rmtree(self.path.parent)


class RedisPlace(Place):
    def __init__(self, server, monkeypatch):
        super().__init__(server.url, monkeypatch)
        self.server, self.client = server, server.client
        self.client.flushall()

    def wait(self, seconds):
        super().wait(seconds)
        for key in set(self.client.scan_iter()):
            if (left := self.client.pttl(key)) > 0:
                self.client.pexpire(key, left - int(seconds * 1000))

    def contents(self):
        hashes = [self.client.hgetall(key) for key in self.client.scan_iter(_type="hash")]
        return repr([self.client.keys(), hashes]).encode()

    def delete(self):
        self.client.flushall()


def _server(folder):
    pytest.importorskip("redis", reason="the extra `redis` is not installed")
    if not shutil.which("redis-server"):
        pytest.skip("redis-server is not installed")
    return RedisServer(folder)


@pytest.fixture(scope="package")
def shared_server(tmp_path_factory):
    with _server(tmp_path_factory.mktemp("redis")) as server:
        yield server


@pytest.fixture
def own_server(tmp_path):
    """For tests that stop or reconfigure it."""
    with _server(tmp_path) as server:
        yield server


@pytest.fixture
def in_sqlite(tmp_path, monkeypatch):
    place = SqlitePlace(tmp_path / "data" / "store.db", monkeypatch)
    yield place
    place.close()


@pytest.fixture
def in_redis(shared_server, monkeypatch):
    place = RedisPlace(shared_server, monkeypatch)
    yield place
    place.close()


@pytest.fixture(params=["sqlite", "redis"])
def place(request):
    return request.getfixturevalue(f"in_{request.param}")
