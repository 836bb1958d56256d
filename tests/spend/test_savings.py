"""Advice is worth what the same session would have cost less."""

from pathlib import Path

from pytest import approx

from attncompress.lab.bench.measure import measure
from attncompress.logs import read_log
from attncompress.logs.whole_sessions import WholeSession
from attncompress.settings import Settings
from attncompress.spend.totals import Conversation
from attncompress.spend.what_if import sample
from tests.logs.clients import write
from tests.spend.logs import OUTPUT, PREFIX, READ, STEP, WRITE, session, spend


def advice(found):
    return {each["setting"]: each["saved_usd"] for each in found["advice"]}


def test_each_cache_lifetime_is_advised_only_where_it_is_cheaper(tmp_path):
    def bill(**options):
        return spend(write(tmp_path / "a.jsonl", session(requests=6, **options)))

    paused, short, long = bill(misses={3: 900, 5: 900}), bill(), bill(long=True)
    assert advice(paused)["ENABLE_PROMPT_CACHING_1H=1"] == approx(paused["total_usd"] - long["total_usd"])
    assert advice(long)["FORCE_PROMPT_CACHING_5M=1"] == approx(long["total_usd"] - short["total_usd"])
    assert not any("CACHING" in setting for setting in advice(short))


def test_a_new_session_after_a_long_break_saves_all_but_the_prefix(tmp_path):
    found = advice(spend(write(tmp_path / "a.jsonl", session(misses={3: 7200}))))
    assert found["/clear"] == approx(3 * STEP * (WRITE - READ))
    assert "ENABLE_PROMPT_CACHING_1H=1" not in found


def test_a_compaction_must_repay_its_summary(tmp_path):
    setting = "CLAUDE_CODE_AUTO_COMPACT_WINDOW=150000"
    assert setting not in advice(spend(write(tmp_path / "a.jsonl", session(requests=70))))
    context = PREFIX + 67 * STEP  # The first over the limit.
    cost = context * READ + 5000 * OUTPUT + 35_000 * WRITE
    found = advice(spend(write(tmp_path / "a.jsonl", session(requests=90))))
    assert found[setting] == approx(23 * (context - PREFIX - 35_000) * READ - cost)


def test_auto_saves_what_the_bench_says(tmp_path):
    path = write(tmp_path / "a.jsonl", session(requests=30, misses={20: 900}, command="make"))
    found, settings = spend(path, sample=1), Settings(recall="tool", scoring_model="none")
    bill = measure(WholeSession.of(read_log(path)), settings, details=False).whole
    assert 0 < found["auto"]["saved_usd"] == approx(bill.raw_usd - bill.sent_usd)


def test_the_sample_follows_the_dollars():
    cheap = [Conversation(Path("a"), n, 0, 1, 1) for n in range(40)]
    dear = Conversation(Path("b"), 0, 0, 60, 1)
    chosen = sample([dear, *cheap], 10)
    assert (len(chosen), chosen[dear], sum(chosen.values())) == (5, 60, 100)
