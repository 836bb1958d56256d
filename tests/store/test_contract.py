"""What every store promises. Each test runs on SQLite and on a real Redis."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from threading import Barrier

import pytest

from attncompress import StoreError, UnknownIdError
from attncompress.store.base import DAY, IDLE_SECONDS, Record, Tally
from tests import histories
from tests.histories import log
from tests.store.samples import LOG, alive, compressor, filler, record, request


def test_what_is_saved_comes_back_exactly(place):
    saved = Record("spine: ü", "variant:1", "talk:1", bytes(range(256)))
    blobs = {"text:a": bytes(range(256)), "text:empty": b"", "text:dash": b"-", "cut:ü *": b"+"}
    assert place.open().save("me: *", saved, blobs) == saved
    store = place.open()
    assert store.records("me: *", ["other", saved.action_hash, saved.action_hash]) == [saved]
    assert store.blobs("me: *", [*blobs, "text:absent"]) == blobs
    assert store.latest("me: *", "talk:1") == saved


def test_an_empty_store_answers_with_nothing(place):
    store = place.open()
    assert (store.blobs("", ["k"]), store.purge(), store.records("", []), store.blobs("", [])) == ({}, 0, [], {})
    assert (store.records("", ["s"]), store.latest("", "c"), store.tallies(None)) == ([], None, [])


def test_a_very_long_conversation_is_saved_and_found(place):
    store, blobs = place.open(), {f"text:{n}": b"%d" % n for n in range(10_000)}
    store.save("", record("9999"), blobs)
    assert store.blobs("", list(blobs)) == blobs
    assert store.records("", [f"spine-{n}" for n in range(10_000)]) == [record("9999")]


def test_the_first_decision_is_final(place):
    store, first = place.open(), record("a", "one", b"first")
    store.save("", first, {"text:first": b"1"})
    assert store.save("", record("a", "two", b"second"), {"text:second": b"2"}) == first
    assert store.records("", [first.action_hash]) == [first]
    assert store.blobs("", ["text:first", "text:second"]) == {"text:first": b"1"}
    assert store.latest("", "two") is None


@pytest.mark.parametrize("conversation", ["a", "another"])
def test_replace_overrules_it_and_keeps_the_originals(place, conversation):
    store, second = place.open(), record("a", conversation, b"second")
    store.save("", record("a"), {"text:first": b"1"})
    assert store.save("", second, {"text:second": b"2"}, replace=True) == second
    assert store.records("", [second.action_hash]) == [second]
    assert len(store.blobs("", ["text:first", "text:second"])) == 2


def test_variants_of_a_spine_stand_side_by_side(place):
    store, both = place.open(), [record("a", "one"), replace(record("a", "two"), key="other")]
    assert [store.save("", each, {}) for each in both] == both
    assert set(store.records("", ["spine-a"])) == set(both)


def test_latest_is_the_last_saved(place):
    store = place.open()
    for name in "bca":
        store.save("", record(name, "talk"), {})
    assert store.latest("", "talk") == record("a", "talk")


def test_racing_savers_all_get_the_same_record(place):
    stores, start = [place.open() for _ in range(8)], Barrier(8)

    def race(n):
        start.wait()
        return [stores[n].save("", record(str(turn), "talk", b"%d" % n), {f"{turn}:{n}": b"x"}) for turn in range(20)]

    with ThreadPoolExecutor(8) as pool:
        first, *others = pool.map(race, range(8))
    assert all(other == first for other in others)
    everything = [f"{turn}:{n}" for turn in range(20) for n in range(8)]
    assert stores[0].blobs("", everything).keys() == {f"{t}:{won.body.decode()}" for t, won in enumerate(first)}


def test_replicas_that_race_on_one_request_send_the_same_bytes(place):
    replicas, both_decided = [compressor(place.address) for _ in range(2)], Barrier(2)

    def race(n):
        method = replicas[n]._method

        def disagreeing(context):
            decision = method(context)
            cuts = {slot: replace(cut, text=f"{cut.text}{n}") for slot, cut in decision.cuts.items()}
            both_decided.wait(30)
            return decision.with_cuts(cuts)

        replicas[n]._method = disagreeing
        with replicas[n]:
            return replicas[n].compress(request(LOG))

    with ThreadPoolExecutor(2) as pool:
        one, other = pool.map(race, range(2))
    assert one.cuts
    assert one.messages == other.messages


@pytest.mark.parametrize("stranger", ["", "bob", "*", "ann:", "Ann"])
def test_owners_are_apart(place, stranger):
    store = place.open()
    store.save("ann", record("a"), {"text:a": b"ann's"})
    store.add_to_tally("ann", Tally("2026-01-01", "a", {"requests": 1}))
    assert (store.records(stranger, ["spine-a"]), store.blobs(stranger, ["text:a"])) == ([], {})
    assert (store.latest(stranger, "a"), store.tallies(stranger)) == (None, [])
    theirs = record("a", body=b"theirs")
    assert store.save(stranger, theirs, {"text:a": b"theirs"}) == theirs
    assert store.blobs("ann", ["text:a"]) == {"text:a": b"ann's"}


def test_the_cap_evicts_whole_idle_conversations_oldest_first(place):
    store = place.open(store_limit_mb=1)
    for name in "abc":
        store.save("", record(name), filler(name, 150))
        store.save("", record(f"{name}2", name), filler(f"{name}2", 150))
        place.wait(IDLE_SECONDS + 1)
    store.save("", record("a3", "a"), {})
    store.save("", record("d"), filler("d", 300))
    assert alive(store, "a", "a2", "b", "b2", "c", "c2", "d") == ["a", "a2", "c", "c2", "d"]
    assert store.blobs("", ["text:a", "text:b", "text:b2", "text:c2"]).keys() == {"text:a", "text:c2"}
    assert 900 * 1024 < store.size() <= 2**20


def test_a_conversation_does_not_evict_itself(place):
    store = place.open(store_limit_mb=1)
    for name in "ab":
        store.save("", record(name), filler(name, 400))
        place.wait(IDLE_SECONDS + 1)
    store.save("", record("a2", "a"), filler("a2", 400))
    assert alive(store, "a", "a2", "b") == ["a", "a2"]


def test_a_store_full_of_live_conversations_refuses_and_saves_nothing(place):
    store = place.open(store_limit_mb=1)
    store.save("", record("a"), filler("a", 600))
    with pytest.raises(StoreError, match=r"is full .*raise store_limit_mb"):
        store.save("", record("b"), {"text:small": b"x", **filler("b", 600)})
    assert alive(store, "a", "b") == ["a"]
    assert store.blobs("", ["text:small", "text:b"]) == {}


def test_a_save_larger_than_the_cap_evicts_nobody(place):
    store = place.open(store_limit_mb=1)
    store.save("", record("a"), filler("a", 100))
    place.wait(IDLE_SECONDS + 1)
    with pytest.raises(StoreError, match="is full"):
        store.save("", record("b"), filler("b", 1100))
    assert alive(store, "a", "b") == ["a"]


def test_a_full_store_makes_no_new_cut_and_keeps_the_old(place):
    huge = histories.log(8000, "huge")
    with compressor(place.address, store_limit_mb=0.3) as full:
        [cut] = full.compress(request(LOG)).cuts
        with pytest.raises(StoreError, match="is full"):
            full.compress(request(LOG, huge))
        held = full.hold(request(LOG, huge))
        assert (held.cuts, held.messages[-1]["content"], full.expand(cut.id)) == ([cut], huge, LOG)


def test_unused_text_is_erased_though_nothing_is_saved_later(place):
    store = place.open(store_days=2)
    store.save("", record("a", body=b"private record"), {"text:a": b"private text " * 1000})
    assert b"private text" in place.contents()
    place.wait(2 * DAY + 1)
    assert b"private" not in place.contents()
    assert (alive(store, "a"), store.blobs("", ["text:a"]), store.latest("", "a")) == ([], {}, None)


def test_a_recall_counts_as_use_under_the_savers_lifetime(place):
    store, recaller = place.open(store_days=10), place.open(store_days=1)
    for name in "ab":
        store.save("", record(name), filler(name, 1))
    place.wait(9 * DAY)
    assert recaller.blobs("", ["text:a"])
    place.wait(9 * DAY)
    assert alive(store, "a", "b") == ["a"]
    place.wait(2 * DAY)
    assert alive(store, "a") == []


def test_shared_text_lives_as_long_as_its_last_holder_and_renews_only_that_one(place):
    store, shared = place.open(store_days=10), filler("shared", 1)
    for name in "ab":
        store.save("", record(name), shared)
        place.wait(4 * DAY)
    assert store.blobs("", list(shared)) == shared
    place.wait(8 * DAY)
    store.save("", record("c"), {})
    assert (alive(store, "a", "b"), store.blobs("", list(shared))) == (["b"], shared)


def test_an_expired_conversation_starts_afresh_and_frees_its_room(place):
    store = place.open(store_days=0.001, store_limit_mb=1)
    for name in "ab":
        store.save("", record(name), filler(name, 400))
    place.wait(100)
    again = record("a", body=b"again")
    assert store.save("", again, filler("new", 800)) == again
    assert store.blobs("", ["text:a", "text:b", "text:new"]).keys() == {"text:new"}


def test_tallies_add_up_then_lose_their_detail_then_go(place):
    store = place.open(store_days=1)
    for owner, conversation, saved in [("ann", "a", 1.5), ("ann", "a", -0.25), ("ann", "b", 2), ("bob", "a", 10**12)]:
        store.add_to_tally(owner, Tally("2026-01-01", conversation, {"requests": 1, "saved": saved}))
    store.add_to_tally("ann", Tally("2026-01-01", "", {"project:shop": 1}))
    place.wait(6 * DAY)
    assert store.tallies("ann") == [
        Tally("2026-01-01", "", {"project:shop": 1}),
        Tally("2026-01-01", "a", {"requests": 2, "saved": 1.25}),
        Tally("2026-01-01", "b", {"requests": 1, "saved": 2}),
    ]
    place.wait(2 * DAY)
    assert store.tallies("ann") == [Tally("2026-01-01", "", {"requests": 3, "saved": 3.25})]
    assert sum(tally.counts["saved"] for tally in store.tallies(None)) == 10**12 + 3.25
    place.wait(360 * DAY)
    assert store.tallies(None) == []


def test_purge_erases_everything_and_the_store_goes_on(place):
    store, other = place.open(), place.open()
    for owner in ("ann", "bob"):
        other.save(owner, record("a"), {"text:a": b"private text"})
        other.add_to_tally(owner, Tally("2026-01-01", "private", {"requests": 1}))
    assert store.purge() == 2
    assert (other.records("ann", ["spine-a"]), other.tallies(None)) == ([], [])
    assert other.save("ann", record("a", body=b"new"), {}).body == b"new"
    assert b"private" not in place.contents()


def test_a_store_deleted_in_mid_run_is_rebuilt_by_the_next_request(place):
    with compressor(place.address) as running, compressor(place.address) as recaller:
        [cut] = running.compress(request(LOG)).cuts
        assert recaller.expand(cut.id) == LOG
        place.delete()
        with pytest.raises(UnknownIdError):
            recaller.expand(cut.id)
        assert running.compress(request(LOG, "ok")).cuts == [cut]
        assert recaller.expand(cut.id) == LOG


def test_the_commands_expand_and_purge(place):
    def run(*arguments):
        command = [sys.executable, "-m", "attncompress", *arguments, "--store", place.address]
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout

    with compressor(place.address) as running:
        [cut] = running.compress(request(LOG)).cuts
        assert run("expand", cut.id) == LOG
        assert "1 conversation" in run("purge")
        with pytest.raises(UnknownIdError):
            running.expand(cut.id)


def test_conversations_with_the_same_first_turn_keep_their_cuts_without_the_store(place, monkeypatch):
    def damaged(*_, **__):
        raise StoreError("the store is damaged")

    with compressor(place.address) as ours:
        logs = [[LOG, log(600, name), log(600, f"{name}2")] for name in ("a", "b")]
        before = [[ours.compress(request(*own[:count])) for count in (1, 2, 3)][-1] for own in logs]
        monkeypatch.setattr(ours.store, "records", damaged)
        assert [ours.hold(request(*own, "ok")).cuts for own in logs] == [result.cuts for result in before]


def test_a_store_emptied_between_reading_and_saving_gets_every_original(place, monkeypatch):
    with compressor(place.address) as ours:
        logs = [log(600, f"n{n}") for n in range(4)]
        ours.compress(request(*logs[:3]))
        save = ours.store.save
        monkeypatch.setattr(
            ours.store, "save", lambda *a, **k: (monkeypatch.undo(), ours.store.purge(), save(*a, **k))[-1]
        )
        assert [ours.expand(cut.id) for cut in ours.compress(request(*logs)).cuts] == logs
