import importlib
import json
from dataclasses import replace

import httpx
import pytest

from attncompress import formats
from attncompress.lab.bench.corpus import load_runs
from attncompress.lab.bench.measure import InputBill, Measurement, measure
from attncompress.lab.bench.messages_client import as_anthropic, requests_with_breakpoints
from attncompress.lab.bench.summary import ratio, summarise
from attncompress.logs import Log
from attncompress.logs.whole_sessions import WholeSession
from attncompress.replay.play import WholeBill
from attncompress.replay.run import Run
from attncompress.settings import load_settings
from tests.bench.runs import MODEL, steps
from tests.histories import FORMATS, build, run, small_steps, source
from tests.mock_provider import MockProvider


def measured(messages, model=MODEL, **settings):
    return measure(WholeSession.of(Log(messages, model=model)), load_settings(scoring_model="none", **settings))


def test_the_original_costs_what_it_costs_and_loses_nothing():
    found = measured(build(steps()), method="original")
    assert (found.sent, found.whole.sent) == (found.raw, found.whole.raw)
    assert (found.all_evidence, found.old_evidence, found.whole.lookups, len(found.seconds)) == (1, 1, 0, 10)


@pytest.mark.parametrize("format", FORMATS)
def test_masking_loses_the_quoted_line_on_four_of_five_requests(format):
    found = measured(build(steps(), format), method="obsmask")
    assert (found.all_evidence, found.old_evidence, found.whole.lookups) == (pytest.approx(0.2), 0, 1)
    assert found.sent.tokens < found.raw.tokens / 2


def test_prompts_that_a_log_leaves_out_are_billed():
    recorded = Log(build(steps()))
    opening = Run.of(recorded).history.opening_tokens
    settings = load_settings(method="original")
    plain, padded = (
        measure(WholeSession.of(replace(recorded, first_input_tokens=count)), settings).raw.tokens
        for count in (0, opening + 5000)
    )
    assert padded - plain == 10 * 5000


@pytest.mark.parametrize("format", FORMATS)
def test_the_anthropic_replay_sends_the_same_history_with_one_breakpoint_to_spare(format):
    native = Run.of(Log(build(steps(said="Next.", note="Go on."), format), format))
    *_, body = requests_with_breakpoints(as_anthropic(native))
    request = formats.parse(body)
    caching = request.caching(MODEL)
    assert (request.format, caching.breakpoints, caching.free_breakpoints) == ("anthropic", True, 1)
    assert [(t.action, t.user_texts, [o.text for o in t.outputs]) for t in request.history.turns] == [
        (t.action, t.user_texts, [o.text for o in t.outputs]) for t in native.history.turns[:-1]
    ]


def test_a_strict_provider_accepts_the_anthropic_replay():
    with (
        MockProvider() as provider,
        httpx.Client(headers={"x-api-key": "k", "anthropic-version": "2023-06-01"}) as client,
    ):
        messages = json.loads(json.dumps(build(steps()[:1])))
        recorded = Run.of(Log([*messages, {"role": "assistant", "content": "Done."}]))
        for body in requests_with_breakpoints(as_anthropic(recorded)):
            client.post(f"{provider.url}/v1/messages", json={**body, "model": MODEL, "max_tokens": 10})
    assert [seen.status for seen in provider.requests] == [200, 200], provider.rejected


def test_a_logs_own_breakpoints_do_not_reach_the_replay():
    messages = build(steps(), "anthropic")
    messages[2]["content"][0]["cache_control"] = {"type": "ephemeral"}
    assert "cache_control" not in json.dumps(list(Run.of(Log(messages)).requests()))


def test_signed_thinking_shows_what_a_model_that_binds_it_would_get():
    long_run = [
        *(run(f"cat m{n}.py", source(40, f"m{n}"), thinking=True) for n in range(15)),
        *small_steps(40, thinking=True),
    ]
    free, bound = (measured(build(long_run, "anthropic"), model) for model in (MODEL, "claude-sonnet-5-5"))
    assert free.sent.prefix < free.raw.prefix
    assert (bound.edits, bound.sent) == (0, bound.raw)


def test_an_llm_baseline_pays_for_its_llm_at_that_models_prices():
    with MockProvider(lambda seen: "Shorter.") as provider:
        found = measured(build(steps()), method="agentdiet", llm_url=provider.url, llm_model="claude-haiku-4-5")
    asked = sum(seen.usage.total for seen in provider.requests)
    # Haiku's input costs a third of Sonnet's, and its output five thirds.
    assert len(provider.requests) == 2
    assert found.llm_cost == pytest.approx(asked / 3 + (found.llm_tokens - asked) * 5 / 3)
    assert summarise("", [found]).bill.value == pytest.approx((found.sent.prefix + found.llm_cost) / found.raw.prefix)


def test_runs_weigh_by_their_size_and_the_worst_is_named():
    runs = [
        Measurement(whole=WholeBill(raw=raw, sent=sent), raw=InputBill(prefix=raw), sent=InputBill(prefix=sent))
        for raw, sent in [(90, 45), (10, 15)]
    ]
    row = summarise("m", runs, ["Codex", "pi"])
    assert (row.whole_bill.value, row.median_whole_bill, row.worst_whole_bill) == (0.6, 1, 1.5)
    assert {client: bill.value for client, bill in row.whole_bill_by_client.items()} == {"Codex": 0.5, "pi": 1.5}
    assert (row.bill.value, row.bill.low, row.bill.high, row.worst_bill) == (0.6, 0.5, 1.5, 1.5)
    assert (row.all_evidence, row.raw_dollars) == (None, None)


def test_sessions_weigh_by_their_dollars_and_not_by_their_tokens():
    cheap = WholeBill(raw=1000, sent=1000, raw_usd=1, sent_usd=1)
    dear = WholeBill(raw=1000, sent=500, raw_usd=9, sent_usd=4.5)
    row = summarise("m", [Measurement(whole=bill, dollars_per_token=bill.raw_usd / bill.raw) for bill in (cheap, dear)])
    assert (row.whole_bill.value, row.raw_whole_dollars, row.sent_whole_dollars) == (0.55, 10, 5.5)


def test_the_interval_is_the_usual_one_for_a_mean():
    estimate = ratio([(n % 2, 1) for n in range(400)])
    assert (estimate.low, estimate.high) == pytest.approx((0.5 - 1.96 * 0.025, 0.5 + 1.96 * 0.025), abs=0.006)


@pytest.mark.parametrize("settings", [{"method": "obsmask"}, {"recall": "tool", "scoring_model": "none"}])
def test_the_figures_agree_with_an_independent_measure(recorded, monkeypatch, settings):
    monkeypatch.syspath_prepend(recorded.parent / "yardstick")
    yardstick = importlib.import_module("replay")
    names = "sweagent-pandas-53856", "swesmith-sqlfluff", "trae-gpt5-sglang-ab4a83b2", "mini-gemini3-scikit-learn-12973"
    logs = load_runs([recorded / "runs" / "dev" / f"{name}.json" for name in names], MODEL, pytest.fail)
    theirs = yardstick.summary(yardstick.replay([log.payload["messages"] for log in logs], **settings))
    row = summarise("", [measure(WholeSession.of(log), load_settings(**settings)) for log in logs])
    ours = {name: getattr(row, name).value for name in ("tokens", "bill", "all_evidence", "old_evidence")}
    assert {**ours, "worst_bill": row.worst_bill} == pytest.approx(
        {n: theirs[n] for n in (*ours, "worst_bill")}, abs=0.01
    )
    assert ours["tokens"] < 0.99
