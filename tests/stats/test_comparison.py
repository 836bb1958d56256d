"""The comparison of the hold-out's arms, and the pooling of several people's."""

import json
import math
import random
from dataclasses import replace

import pytest

from attncompress.errors import AttnCompressError
from attncompress.lab.bench.corpus import load_sessions
from attncompress.stats.comparison import Comparison
from attncompress.stats.intervals import Difference, Sample, difference
from attncompress.stats.trial import TrialSession
from benchmarks.holdout_check import as_trial, counts_of, coverage, split
from tests.proxy.test_stats import stats


def sessions(count, seed=0, spread=0.8):
    """Held-out sessions whose sizes and prices vary widely, as real ones do."""
    pick = random.Random(seed)
    made = []
    for _ in range(count):
        prompts = math.ceil(pick.lognormvariate(1, 1))
        requests = math.ceil(prompts * pick.lognormvariate(2.5, spread))
        session = TrialSession(
            held_out=True,
            share=0.5,
            prompts=prompts,
            requests=requests,
            output_tokens=400 * requests,
            paid_usd=requests * pick.uniform(0.05, 0.15),
            outputs_cut=requests // 2,
            rereads=round(requests * pick.expovariate(50)),
        )
        made.append(session)
    return made


def trial(count, saving, **more):
    return split(sessions(count, **more), random.Random(1), saving)


def test_with_no_treatment_the_intervals_cover_zero_about_95_times_in_100():
    covered = coverage(sessions(1000), 60, 400)
    for label in ("Dollars per prompt", "Requests per prompt", "Rereads per 100 requests"):
        assert 0.93 <= covered[label] <= 0.99, label


def test_a_recorded_session_has_the_prompts_requests_and_dollars_of_its_log(recorded):
    file = min((recorded / "sessions").glob("*.json*"), key=lambda file: file.stat().st_size)
    [session] = load_sessions([file], None, print)
    [counted] = as_trial([counts_of(session)])
    assert counted.requests == sum(len(log.replies) for log in session.logs)
    assert counted.output_tokens == sum(reply.usage.output for log in session.logs for reply in log.replies)
    assert counted.prompts >= 1 and counted.paid_usd > 0


@pytest.mark.parametrize(("freedom", "quantile"), [(3, 3.182), (10, 2.228), (1000, 1.962)])
def test_an_interval_is_students(freedom, quantile):
    assert Difference(value=1, error=2, freedom=freedom).interval(0.95)[1] == pytest.approx(1 + 2 * quantile, rel=0.002)


def test_no_events_still_leave_doubt():
    none = [Sample(0, 10)] * 5
    assert difference(none, none, event=100).interval(0.95)[1] > 2
    assert difference(none, none[:4], event=100) is None


@pytest.mark.parametrize(
    ("saving", "opening"),
    [(0.4, "It helps: a prompt costs about 4"), (-0.6, "It harms: a prompt costs about"), (0, "It is too early")],
)
def test_the_verdict_goes_by_the_cost_of_a_prompt(saving, opening):
    comparison = Comparison(trial(300, saving, spread=0.2))
    assert comparison.sentence.startswith(opening)
    assert comparison.rows[0].low < -saving < comparison.rows[0].high


def test_a_saving_does_not_hide_that_more_edits_fail():
    failing = [one if one.held_out else replace(one, failed_edits=3) for one in trial(300, 0.4, spread=0.2)]
    assert Comparison(failing).sentence.endswith("although more edits fail.")


def test_a_few_sessions_give_no_verdict_however_they_differ():
    comparison = Comparison(trial(24, 0.95))
    assert comparison.rows[0].high < 0 and comparison.verdict == "too early"


def test_the_sessions_that_are_asked_for_do_give_a_verdict():
    def with_counted_saving(count):
        return [replace(one, saved_usd=one.paid_usd / 4) for one in trial(count, 0.2)]

    early = Comparison(with_counted_saving(100))
    assert "we count a saving of 20%" in early.sentence and 300 < early.more_sessions < 3000
    assert Comparison(with_counted_saving(100 + early.more_sessions)).verdict == "helps"


def test_people_with_different_shares_and_costs_pool_without_a_false_effect():
    def person(usd, share, count):
        alike = TrialSession(held_out=False, share=share, prompts=1, requests=9, paid_usd=usd)
        return [replace(alike, held_out=number < share * count) for number in range(count)]

    assert Comparison(person(10, 0.1, 100) + person(1, 0.5, 100)).rows[0].change == pytest.approx(0)


def test_models_with_no_price_are_compared_by_their_bill_in_tokens():
    unpriced = [replace(one, paid_usd=0, paid_bill=1e6 * one.paid_usd) for one in trial(300, 0.4, spread=0.2)]
    comparison = Comparison(unpriced)
    assert comparison.verdict == "helps" and "$" not in str(comparison.table())


@pytest.mark.parametrize("count", [1, 2, 9])
def test_a_trial_that_has_just_begun_has_a_table_and_a_sentence(count):
    comparison = Comparison(sessions(count))
    assert comparison.table()[0] == ["Sessions", "0", str(count), "", ""]
    assert "about 12,000 more sessions" in comparison.sentence


def saved(path, made, encoding="utf-8"):
    text = json.dumps(Comparison(made).as_json(), indent=2, sort_keys=True)
    path.write_text(f"\n{text}\n\n", encoding=encoding, newline="\r\n")
    return str(path)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_summaries_pool_into_that_of_all_their_sessions_and_a_copy_counts_once(tmp_path, encoding):
    everyone = trial(60, 0.3)
    files = [
        saved(tmp_path / name, part, encoding)
        for name, part in (("ann.json", everyone[:25]), ("bob.json", everyone[25:]), ("old.json", everyone[:10]))
    ]
    assert json.loads(stats("--holdout", "--json", *files)) == Comparison(sorted(everyone)).as_json()


SESSION = {"held_out": True, "share": 0.5, "prompts": 1, "requests": 2}
BAD_FILES = {
    "": "is not valid JSON",
    "[" * 100_000: "is not valid JSON",
    '{"sessions": []}': "is not the summary of a hold-out",
    json.dumps({"verdict": "", "sessions": [{"share": 0.5}]}): "sessions.0.held_out: Field required",
    json.dumps({"verdict": "", "sessions": [SESSION | {"share": 0}]}): "no session can have",
    json.dumps({"verdict": "", "sessions": [SESSION | {"paid_usd": math.nan}]}): "no session can have",
    json.dumps({"verdict": "", "sessions": [SESSION | {"rereads": -1}]}): "no session can have",
}


@pytest.mark.parametrize("text", BAD_FILES, ids=range(len(BAD_FILES)))
def test_a_bad_summary_is_named_with_its_fault(tmp_path, text):
    (tmp_path / "bad.json").write_text(text)
    with pytest.raises(AttnCompressError, match=rf"bad\.json.*{BAD_FILES[text]}"):
        stats("--holdout", str(tmp_path / "bad.json"))
