"""The one saving, against what the mock charges for the same session with and without us."""

import gzip
import json

import pytest
from starlette.responses import JSONResponse

from attncompress.billing.prices import context_window
from attncompress.stats.summary import Summary
from benchmarks.saving_check import RULES, SCRIPTS, check, in_shadow
from tests.histories import small_steps
from tests.mock_provider import Reply
from tests.proxy.harness import LOG, ONE_LOG, PATHS, body


@pytest.mark.parametrize("name", SCRIPTS)
def test_the_saving_is_within_one_point_of_what_was_charged_less(mock, name):
    true_share, played = check(SCRIPTS[name], mock)
    counts = played.counts
    assert not counts.remarks() and abs(true_share) > 0.03
    assert counts["sent_usd"] == pytest.approx(sum(played.dollars[step] for step in played.counted_steps))
    assert counts.saved_share == pytest.approx(true_share, abs=0.01)
    assert bool(counts["recalls"] + counts["plain_rereads"]) == bool(SCRIPTS[name].recall_every)


@pytest.mark.parametrize("name", ["two models", "side requests", "a line that a gateway drops"])
def test_shadow_foretells_the_saving_within_two_points(mock, name):
    assert in_shadow(SCRIPTS[name], mock) == pytest.approx(check(SCRIPTS[name], mock).true_share, abs=0.02)


def answering(mock, **usage):
    mock.script = lambda seen: Reply("ok", extra={"usage": usage})


@pytest.mark.parametrize("stream", [False, True])
def test_each_iteration_is_billed_at_its_own_models_price(proxy, mock, stream):
    own = {"input_tokens": 23_000, "output_tokens": 100}
    advisor = {"type": "advisor_message", "model": "claude-opus-4-5", "input_tokens": 60_000, "output_tokens": 0}
    compaction = {"type": "compaction", "input_tokens": 120_000, "output_tokens": 1000}
    answering(mock, **own, iterations=[compaction, advisor, {"type": "message", **own}])
    proxy.ask([], "anthropic", stream=stream)
    totals = proxy.totals(1)
    assert totals["input_tokens"] == 203_000
    assert totals["sent_usd"] == pytest.approx(143_000 * 3e-6 + 1100 * 15e-6 + 60_000 * 5e-6)


@pytest.mark.parametrize(("granted", "price"), [("5m", 1.25), ("1h", 2), (None, 2)])
def test_a_write_is_priced_by_the_lifetime_that_was_granted(proxy, mock, granted, price):
    lifetimes = {f"ephemeral_{ttl}_input_tokens": 10_000 if ttl == granted else 0 for ttl in ("5m", "1h")}
    answering(mock, input_tokens=0, cache_creation_input_tokens=10_000, cache_creation=granted and lifetimes)
    proxy.ask([], "anthropic", cache_control={"type": "ephemeral", "ttl": "1h"})
    assert proxy.totals(1)["sent_usd"] == pytest.approx(10_000 * price * 3e-6)


def test_nothing_is_claimed_where_the_client_alone_would_have_compacted(proxy, mock):
    model = "claude-haiku-4-5"
    answering(mock, input_tokens=context_window(model) - 100)
    proxy.ask(format="anthropic", model=model)
    totals = proxy.totals(1)
    assert totals["sent_tokens"] < totals["raw_tokens"] and totals.saved_usd == 0


def test_a_system_prompt_that_changes_at_the_second_request_is_a_miss(proxy):
    for count in range(2):
        proxy.ask(small_steps(count), "anthropic", system=f"It is day {count}. {RULES}")
    proxy.totals(2)
    assert [miss.name for miss in Summary(proxy.compressor.store.tallies(None)).misses] == ["system prompt changed"]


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
        ("parameters changed", {"thinking": {"type": "adaptive"}}),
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
