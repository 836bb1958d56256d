"""What can happen to a server."""

import signal
import time
import traceback
from contextlib import closing, contextmanager

import pytest

from attncompress import AttnCompressError, SettingsError, StoreError
from attncompress.settings import load_settings
from attncompress.store import open_store
from attncompress.store.base import DAY, Tally
from tests import histories
from tests.store.redis_server import PASSWORD
from tests.store.samples import LOG, alive, compressor, filler, record, request

redis_store = pytest.importorskip("attncompress.store.redis", reason="the extra `redis` is not installed")
PREFIX = redis_store.PREFIX


@contextmanager
def one_line_without_password(kind, match):
    with pytest.raises(kind, match=match) as caught:
        yield
    assert isinstance(caught.value, AttnCompressError)
    assert "\n" not in str(caught.value)
    assert PASSWORD[:6] not in "".join(traceback.format_exception(caught.value))


def opened(url):
    return closing(open_store(load_settings(store=url)))


def test_while_redis_is_down_old_cuts_stay_and_after_a_restart_all_expand(own_server):
    second, third = histories.log(600, "second"), histories.log(600, "third")
    with compressor(own_server.url) as running:
        [cut] = running.compress(request(LOG)).cuts
        own_server.stop()
        for use in (lambda: running.compress(request(LOG, second)), lambda: running.expand(cut.id)):
            with one_line_without_password(StoreError, "cannot be used"):
                use()
        held = running.hold(request(LOG, second))
        assert held.cuts == [cut]
        own_server.start()
        assert running.expand(cut.id) == LOG
        after = running.compress(request(LOG, second, third))
        assert after.messages[:-2] == held.messages
        assert [running.expand(cut.id) for cut in after.cuts] == [LOG, third]


def test_a_restart_between_two_calls_goes_unnoticed(own_server):
    with opened(own_server.url) as store:
        store.save("", record("a"), {})
        own_server.stop()
        own_server.start()
        assert alive(store, "a") == ["a"]


def test_a_frozen_redis_is_waited_for_once(own_server, monkeypatch):
    monkeypatch.setattr(redis_store, "TIMEOUT_SECONDS", 0.5)
    monkeypatch.setattr(redis_store, "REST_SECONDS", 60)
    with opened(own_server.url) as store:
        own_server.process.send_signal(signal.SIGSTOP)
        with one_line_without_password(StoreError, "does not answer"):
            store.size()
        own_server.process.send_signal(signal.SIGCONT)
        with pytest.raises(StoreError, match="does not answer"):
            store.size()
        real = time.monotonic
        monkeypatch.setattr(time, "monotonic", lambda: real() + 61)
        assert store.size() == 0


@pytest.mark.parametrize(
    ("setting", "message"), [("maxmemory", "is full; raise Redis's maxmemory"), ("min-replicas-to-write", "NOREPLICAS")]
)
def test_a_redis_that_refuses_writes_saves_nothing_but_still_recalls(own_server, monkeypatch, setting, message):
    with opened(own_server.url) as store:
        store.save("", record("a"), {"text:a": b"a"})
        own_server.client.config_set(setting, 1)
        real = time.time
        monkeypatch.setattr(time, "time", lambda: real() + 60)
        with one_line_without_password(StoreError, message):
            store.save("", record("b"), {"text:b": b"b"})
        assert (alive(store, "a", "b"), store.blobs("", ["text:a", "text:b"])) == (["a"], {"text:a": b"a"})


@pytest.mark.parametrize(
    ("url", "kind", "message"),
    [
        ("redis://:{password}x@127.0.0.1:{port}", StoreError, "refused the user name or password"),
        ("redis://127.0.0.1:{port}?password={password}x", StoreError, "refused the user name or password"),
        ("redis://127.0.0.1:{port}", StoreError, "refused the user name or password"),
        ("redis://:{password}@127.0.0.1:{port}/99", StoreError, "DB index is out of range"),
        ("redis://:{password}/x@127.0.0.1:{port}", SettingsError, "percent-encoded"),
        ("redis://:{password}#x@127.0.0.1:{port}", SettingsError, "percent-encoded"),
        ("redis://:{password}@127.0.0.1:port", SettingsError, "not a valid Redis URL"),
        ("redis://:{password}@127.0.0.1:{port}/one", SettingsError, "not a valid Redis URL"),
        ("redis://:{password}@127.0.0.1:{port}?colour=red", SettingsError, "not a valid Redis URL"),
    ],
)
def test_a_wrong_url_gets_one_line_without_the_password(shared_server, url, kind, message):
    url = url.format(password=PASSWORD, port=shared_server.port)
    with one_line_without_password(kind, message), opened(url) as store:
        store.size()


def test_the_location_has_no_password(in_redis):
    assert in_redis.open().location == f"redis://127.0.0.1:{in_redis.server.port}/0"


def test_purge_mends_a_damaged_store_and_leaves_other_keys(in_redis):
    store, others = in_redis.open(), {b"session:1", b"attncompress", b"attncompress:my-notes"}
    in_redis.client.mset(dict.fromkeys(others, "mine"))
    store.save("", record("a"), {})
    store.add_to_tally("", Tally("2026-01-01", "a", {"requests": 1}))
    in_redis.client.set(f"{PREFIX}used", "not a sorted set")
    with one_line_without_password(StoreError, "is damaged; `attncompress purge`"):
        store.save("", record("b"), {})
    store.purge()
    assert set(in_redis.client.keys()) == others
    assert store.save("", record("b"), {}) == record("b")


def test_a_later_format_is_refused(in_redis):
    in_redis.client.set(f"{PREFIX}format", 99)
    with one_line_without_password(StoreError, "has format 99; upgrade attncompress"):
        in_redis.open().records("", ["spine-a"])


def test_redis_itself_expires_the_text(in_redis):
    with closing(in_redis.open(store_days=0.2 / DAY)) as store:
        store.save("", record("a"), {"text:a": b"private text"})
    time.sleep(0.3)
    assert b"private" not in in_redis.contents()


def test_expired_conversations_leave_no_key_behind(in_redis):
    store = in_redis.open(store_days=1)
    for name in "abc":
        store.save("", record(name), filler(name, 1) | filler("shared", 1))
    in_redis.wait(DAY + 1)
    assert store.size() == 0
    assert {key.decode().removeprefix(PREFIX) for key in in_redis.client.scan_iter()} == {"format", "sizes"}


def test_text_that_redis_has_is_not_sent_again(in_redis):
    store, blobs = in_redis.open(), filler("a", 500)
    store.save("", record("a"), blobs)
    before = in_redis.client.info("stats")["total_net_input_bytes"]
    store.save("", record("a2", "a"), blobs | filler("b", 1))
    assert in_redis.client.info("stats")["total_net_input_bytes"] - before < 10_000
