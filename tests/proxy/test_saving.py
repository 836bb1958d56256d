"""The one saving, against what the mock charges for the same session with and without us."""

import gzip
import json

import pytest
from starlette.responses import JSONResponse

from attncompress.stats.summary import Summary
from benchmarks.saving_check import SESSIONS, play, reported, truth
from tests.histories import small_steps
from tests.proxy.harness import LOG, ONE_LOG, PATHS, Proxy, body


@pytest.mark.parametrize(
    "name", ["a recall of every log", "two models", "no cache, recalls", "bound thinking", "Responses, recalls"]
)
def test_the_saving_is_within_two_points_of_what_was_charged_less(start, mock, name):
    session, proxy = SESSIONS[name], start()
    with Proxy(mock.url) as direct:
        without = play(session, mock, direct, ours=False)
    with_us = play(session, mock, proxy, ours=True)
    totals = reported(proxy, mock)
    assert not totals.remarks() and abs(truth(without, with_us)) > 0.03
    assert totals["sent_usd"] == pytest.approx(with_us)
    assert totals.saved_share == pytest.approx(truth(without, with_us), abs=0.02)
    assert bool(totals["recalls"]) == bool(session.recall_every)
    assert totals.saving.startswith("-") == (with_us > without)
    if not session.recall_every:
        shadow = start(shadow=True)
        assert play(session, mock, shadow, ours=False) == pytest.approx(without)
        assert reported(shadow, mock).saved_share == pytest.approx(truth(without, with_us), abs=0.02)


def test_shadow_sends_the_same_bytes_once_and_leaves_nothing_for_a_real_run(start, mock):
    shadow, data = start(shadow=True), json.dumps(body(format="anthropic"), indent=1).encode()
    shadow.post(PATHS["anthropic"], content=data)
    totals = shadow.totals(1)
    assert mock.requests[0].raw == data and totals.verb == "Would have saved" and totals.saved_usd > 0
    assert totals["raw_usd"] == 0
    shadow.post(PATHS["anthropic"], content=(packed := gzip.compress(data)), headers={"content-encoding": "gzip"})
    assert (mock.requests[1].raw, mock.requests[1].headers["content-encoding"]) == (packed, "gzip")
    # Had the shadow's cut been taken for sent, `hold` would repeat it.
    assert not shadow.compressor.hold(body([*ONE_LOG, *small_steps(1)], "anthropic")).cuts
    mock.script = lambda seen: JSONResponse({"error": {"message": "bound to a different conversation"}}, 400)
    assert shadow.ask(format="anthropic").status_code == 400
    assert len(mock.requests) == 3 and mock.requests[-1].results == [LOG]


@pytest.mark.parametrize(
    ("cause", "change"),
    [
        ("model switched", {"model": "claude-haiku-4-5"}),
        ("system prompt changed", {"system": "Be brief."}),
        ("tools changed", {"tools": [{"name": "bash", "description": "New.", "input_schema": {}}]}),
        ("idle", {}),
    ],
)
def test_a_cache_miss_is_put_down_to_its_cause(start, mock, monkeypatch, cause, change):
    proxy = start(recall="none")
    for count in range(3):
        if count == 2 and cause == "idle":
            mock.advance(400)
            monkeypatch.setattr(proxy.compressor, "_clock", lambda now=proxy.compressor._clock: now() + 400)
        proxy.ask([*ONE_LOG, *small_steps(count)], "anthropic", **(change if count == 2 else {}))
    proxy.totals(3)
    [miss] = Summary(proxy.compressor.store.tallies(None)).misses
    assert miss.name == cause and miss.usd > 0.005


def test_tools_and_servers_that_were_never_called_are_priced(proxy):
    names = ["bash", "Notebook", "mcp__jira__find", "mcp__jira__open"]
    tools = [{"name": name, "description": "word" * 1000, "input_schema": {}} for name in names]
    for count in (1, 2):
        proxy.ask(small_steps(count), "anthropic", tools=tools)
    proxy.totals(2)
    unused = {cost.name: cost.usd for cost in Summary(proxy.compressor.store.tallies(None)).unused_tools}
    one = 1000 * (1.25 + 0.1) * 3e-6
    assert unused == pytest.approx({"jira": 2 * one, "Notebook": one}, rel=0.03)
