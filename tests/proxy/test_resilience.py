"""Crowds, crashes, lost stores, and models that bind their reasoning."""

import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import pairwise
from types import SimpleNamespace

import anyio
import httpx
import pytest
from starlette.responses import JSONResponse

from attncompress import Compressor, ModelError, StoreError, deadline
from attncompress.cuts.render import GAP, NOTICE
from attncompress.proxy import rewrite
from tests.histories import log, run, small_steps
from tests.mock_provider import Reply
from tests.proxy.harness import EXPAND, LOG, ONE_LOG, PATHS, Agent, body, extends, logs, serve, sources, wait_until

FREE_EDITS = {"cache_read_price": 1, "cache_write_price": 1}


def test_64_conversations_at_once_send_what_each_would_alone(start, mock, tmp_path):
    def requests(n):
        steps = [run("make", log(130, "same")), run("make own", log(130, f"own{n}")), *small_steps(1)]
        return [body(steps[:count], user=str(n)) for count in range(1, 4)]

    proxy, together = start(timeout=120, max_context=2000, tail=1), threading.Barrier(64)

    def converse(n):
        together.wait()
        for request in requests(n):
            assert proxy.post(PATHS["chat"], json=request).is_success

    with ThreadPoolExecutor(64) as pool:
        list(pool.map(converse, range(64)))
    for n in range(64):
        with Compressor(**proxy.compressor.settings.model_dump() | {"store": tmp_path / f"{n}.db"}) as alone:
            expected = [alone.compress(request, recall_name=EXPAND).body for request in requests(n)]
        assert [seen.body for seen in mock.requests if seen.body["user"] == str(n)] == expected != requests(n)
    assert proxy.totals(192)["failures"] == 0


@pytest.mark.parametrize("restarts", [False, True])
def test_a_bound_conversation_outlives_its_store(start, mock, tmp_path, restarts):
    proxy, agent = start(), Agent(mock)
    agent.work(proxy, logs(4))
    proxy.totals(4)
    for path in tmp_path.glob("store.db*"):
        path.unlink()
    proxy = start() if restarts else proxy
    agent.work(proxy, logs(3, name="later"))
    assert not mock.rejected and all(extends(later, earlier) for earlier, later in pairwise(mock.requests))
    assert proxy.compressor.expand(NOTICE.match(mock.requests[-1].results[0])["id"]) == logs(1)[0]


def test_kill_9_in_mid_request_loses_no_cut_that_was_sent(start, mock):
    agent = Agent(mock)
    with serve("--upstream", mock.url) as (process, client):
        agent.work(client, logs(2))
        script, mock.script = mock.script, lambda seen: (process.kill(), process.wait(), "Too late.")[-1]
        with pytest.raises(httpx.TransportError):
            agent.work(client, ["unseen"])
    killed, mock.script = mock.requests[-1], script
    after = start()
    assert [after.compressor.expand(NOTICE.match(shown)["id"]) for shown in killed.results] == logs(2)
    agent.work(after, ["more", "more"])
    assert mock.requests[-2].raw == killed.raw and not mock.rejected


def test_a_bound_conversation_that_began_without_the_proxy_goes_on(proxy, mock):
    agent = Agent(mock)
    with httpx.Client(base_url=mock.url, trust_env=False) as direct:
        agent.work(direct, [LOG, "ok"])
    agent.work(proxy, [log(400, "new"), "ok", "ok"])
    assert len(mock.rejected) == proxy.totals(3)["resent"] == 1
    assert mock.requests[-1].results[0] == LOG and GAP.search(mock.requests[-1].results[2])


def test_a_mismatch_that_the_client_caused_reaches_it_and_costs_no_cut(proxy, mock):
    agent = Agent(mock)
    agent.work(proxy, [LOG, "ok"])
    refused = proxy.post(PATHS["anthropic"], json={**agent.request(), "system": "Changed."})
    assert refused.status_code == 400 and refused.json()["error"]["message"] == mock.rejected[0]
    agent.work(proxy, ["ok"])
    assert GAP.search(mock.requests[-1].results[0]) and not proxy.totals(4)["resent"]


@pytest.mark.parametrize("stays_full", [False, True])
def test_a_bound_conversation_goes_on_whatever_the_store_has_lost(start, mock, monkeypatch, caplog, stays_full):
    def full(*_, **__):
        raise StoreError("the store is full")

    proxy, agent = start(), Agent(mock)
    agent.work(proxy, logs(2))
    with monkeypatch.context() as patch:
        patch.setattr(proxy.compressor.store, "save", full)
        agent.work(proxy, [log(400, "whole")])
    agent.work(proxy, ["ok", "ok"])
    proxy.totals(5)
    proxy.compressor.store.purge()
    resumed = start()
    if stays_full:
        monkeypatch.setattr(resumed.compressor.store, "save", full)
    agent.work(resumed, ["ok"])
    refusals = len(mock.rejected)
    # With no cut to make again, it knows beforehand that the thinking may be void.
    assert not refusals if stays_full else "without the thinking so far" in caplog.text
    agent.work(resumed if stays_full else start(), sources(3))
    assert len(mock.rejected) == refusals and mock.requests[-1].usage.read
    assert mock.requests[-1].raw.count(b'"signature"') == 3


def test_thinking_that_is_on_by_default_is_dropped_when_an_edit_voids_it(start, mock):
    agent = Agent(mock)
    explicit = agent.request
    agent.request = lambda: {key: value for key, value in explicit().items() if key != "thinking"}
    agent.work(start(arrival="none", edits="always"), logs(6))
    assert mock.requests[-1].dropped and not mock.rejected


def test_no_request_waits_for_a_locked_store_past_the_timeout(start, mock):
    proxy = start(timeout=2)
    proxy.ask()
    proxy.totals(1)
    with closing(sqlite3.connect(proxy.compressor.settings.store, isolation_level=None)) as other:
        other.execute("BEGIN IMMEDIATE")
        with ThreadPoolExecutor(8) as pool:
            # Each would wait 5 s for the lock, in turn.
            replies = list(pool.map(lambda n: proxy.ask([*ONE_LOG, run("make", log(400, f"n{n}"))]), range(8)))
    assert max(reply.elapsed.total_seconds() for reply in replies) < 5
    assert {seen.results[0] for seen in mock.requests} == {mock.requests[0].results[0]} != {LOG}


def test_work_that_has_timed_out_stops_and_stores_nothing():
    compressor, request = Compressor(scoring_model="none", recall="tool"), body()
    with deadline.time_limit(0), pytest.raises(TimeoutError):
        compressor.compress(request)
    assert compressor.hold(request).cuts == []


def test_voided_thinking_is_still_dropped_after_edits_are_turned_off(start, mock):
    agent = Agent(mock)
    agent.work(start(arrival="none", edits="always"), logs(18))
    agent.work(start(), ["ok", "ok"])
    assert mock.requests[-1].dropped and not mock.rejected


def test_a_model_that_checks_nothing_is_not_sent_the_beta(start, mock):
    mock.bound = False
    Agent(mock, "claude-sonnet-4-5").work(start(arrival="none", edits="always"), logs(18))
    last = mock.requests[-1]
    assert GAP.search(last.results[0])
    assert (last.body["thinking"], last.headers["anthropic-beta"]) == ({"type": "adaptive"}, "clients-own")


@pytest.mark.parametrize(("reason", "stream"), [("prefix_mismatch", False), ("prefix_mismatch", True), ("other", True)])
def test_lost_reasoning_ends_edits_for_that_model_on_every_replica(start, mock, reason, stream):
    change = {"id": "rs_1", "type": "reasoning", "action": "removed", "reason": reason}
    mock.script = lambda seen: Reply("ok", extra={"input_transformations": [change]})
    start().ask([], "responses", stream=stream)
    mock.script, replica, edited = (lambda seen: "ok"), start(**FREE_EDITS), {}
    steps = [run(f"make {n}", text) for n, text in enumerate(sources(16))]
    for model in ("gpt-5", "gpt-5-mini"):
        for count in range(1, 17):
            replica.ask(steps[:count], "responses", model=model, task=model)
        edited[model] = bool(GAP.search(mock.requests[-1].results[0]))
    assert edited == {"gpt-5": reason == "other", "gpt-5-mini": True}


def test_with_the_store_down_earlier_cuts_stay_and_requests_go_on(proxy, mock, monkeypatch, caplog):
    def down(*_, **__):
        raise StoreError("the store is down")

    proxy.ask()
    for method in ("records", "save", "blobs", "add_to_tally"):
        monkeypatch.setattr(proxy.compressor.store, method, down)
    assert proxy.ask([*ONE_LOG, run("make", LOG + "!")]).is_success
    assert mock.requests[1].results == [mock.requests[0].results[0], LOG + "!"]
    assert proxy.totals(2)["failures"] == 1 and "the store is down" in caplog.text and "Traceback" not in caplog.text


def test_if_even_holding_fails_the_original_is_forwarded(proxy, mock, monkeypatch):
    monkeypatch.setattr(proxy.compressor, "_parse", lambda *_: 1 / 0)
    assert proxy.ask().is_success
    assert mock.requests[0].body == body() and proxy.totals(1)["failures"] == 1


def test_compressions_that_hang_do_not_pile_up(start, mock, monkeypatch):
    monkeypatch.setattr(rewrite, "MOST_THREADS", 2)
    proxy, entered, release = start(timeout=0.2), [], threading.Event()
    monkeypatch.setattr(proxy.compressor, "compress", lambda *_, **__: (entered.append(1), release.wait(60)))
    assert all(proxy.ask(small_steps(count)).is_success for count in range(5))
    release.set()
    assert len(entered) == 2 and proxy.totals(5)["failures"] == 5


def test_requests_do_not_queue_behind_slow_replies(proxy, mock):
    async def once_all_have_come(seen):
        while len(mock.requests) < 120:
            await anyio.sleep(0.05)
        return JSONResponse({})

    mock.script = once_all_have_come
    with httpx.Client(base_url=proxy.url, limits=httpx.Limits(), timeout=60) as client, ThreadPoolExecutor(120) as pool:
        replies = [pool.submit(client.post, PATHS["chat"], json=body([])) for _ in range(120)]
        wait_until(lambda: len(mock.requests) == 120)
        assert all(reply.result().is_success for reply in replies)


def test_an_edit_that_a_model_refuses_is_undone_and_not_tried_again(start, mock):
    proxy = start(**FREE_EDITS)
    Agent(mock, "claude-sonnet-4-5").work(proxy, [LOG, *sources(20)])
    accepted = [seen for seen in mock.requests if not seen.error]
    assert len(mock.rejected) == proxy.totals(21)["resent"] == 1
    assert all(extends(later, earlier) for earlier, later in pairwise(accepted)) and GAP.search(accepted[-1].results[0])


def test_edits_go_on_when_the_scoring_model_fails_and_the_unread_share_is_counted(start, mock):
    def broken():
        raise ModelError("the queue is full")

    model = {"rank_by": "attention", "scoring_model": "auto", "deadline": 60, "reader": SimpleNamespace(info=broken)}
    proxy = start(**model, **FREE_EDITS)
    steps = [run(f"make {n}", text, said="Now the next.") for n, text in enumerate(sources(16))]
    for count in range(1, 17):
        proxy.ask(steps[:count])
    totals = proxy.totals(16)
    assert GAP.search(mock.requests[-1].results[0])
    assert not totals["failures"] and totals["unread_tokens"] == totals["scored_tokens"] > 0
    assert "unread by the model: 100%" in totals.remarks()[0]
