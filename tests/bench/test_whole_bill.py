"""The whole bill, against sums done by hand and against an independent measure."""

import importlib
import lzma
from dataclasses import replace

import pytest

from attncompress.billing.prices import Prices, Usage
from attncompress.compressor import Compressor
from attncompress.cuts.decision import Cut, Decision, DropThinking, ReplaceTurns
from attncompress.cuts.reasons import Reason
from attncompress.lab.bench.corpus import load_runs
from attncompress.lab.bench.measure import measure
from attncompress.lab.bench.summary import summarise
from attncompress.logs import Log, Reply
from attncompress.logs.log import assistant, signed, tool_call, tool_result
from attncompress.replay.run import Run
from attncompress.replay.whole_bill import Meter
from attncompress.settings import load_settings

MODEL = "claude-opus-4-6"
PREFIX, OUTPUT, TURN = 10_000, 502, 4502
"""A turn is a call of 2 tokens, 500 of thinking, and a result of 4,000 that we estimate at 2,000."""


def session(last="ls", expired=()):
    messages, replies = [{"role": "user", "content": "Fix it."}], []
    for turn in range(6):
        context, read = PREFIX + turn * TURN, 0 if turn in (0, *expired) else PREFIX + (turn - 1) * TURN
        counts = {"cache_read": read, "cache_write_5m": context - read, "output": OUTPUT}
        replies.append(Reply(len(messages), **counts, thinks=True, elapsed=turn * 7, model=MODEL))
        call = tool_call(f"c{turn}", "bash", {"command": last if turn == 5 else "ls"})
        messages += [signed(assistant("", [call])), tool_result(f"c{turn}", f"only_in_{turn} ".ljust(8000, "."))]
    return Log(messages, "chat", MODEL, replies=tuple(replies))


def metered(log, decision):
    """The last two requests are sent with the decision."""
    meter = Meter(Run.of(log), lambda _: Prices())
    return [meter.charge(decision if turn >= 4 else Decision()) for turn in range(6)][4:], meter.bill


def near(context, read):
    return pytest.approx((context, read), abs=5)


def counts(usages):
    return [(usage.input, usage.read) for usage in usages]


EMPTIED = Decision([Cut(id="", slot=(1, 0), text="")])


def test_with_no_cut_the_bill_is_the_recorded_one():
    log = session(expired=[3])
    paid = sum(0.1 * reply.cache_read + 1.25 * reply.cache_write_5m + 5 * reply.output for reply in log.replies)
    _, bill = metered(log, Decision())
    assert (bill.raw, bill.sent, bill.simulated) == (pytest.approx(paid), pytest.approx(paid), False)


def test_a_cut_saves_the_providers_tokens_and_loses_the_cache_from_its_turn_once():
    usages, bill = metered(session(), EMPTIED)
    context = PREFIX + 4 * TURN - 4000
    assert counts(usages) == [near(context, PREFIX + TURN), near(context + TURN, context)]
    assert (bill.lookups, bill.recent_lines_in_view, bill.recent_lines) == (0, 3, 4)


def test_an_expired_cache_stays_expired():
    usages, _ = metered(session(expired=[4, 5]), EMPTIED)
    assert [usage.read for usage in usages] == [0, 0]


@pytest.mark.parametrize(("model", "saved"), [(MODEL, 1000), ("claude-sonnet-4-5-20250929", 0)])
def test_dropped_thinking_is_an_edit_and_saves_what_the_model_would_have_carried(model, saved):
    log = session()
    log = replace(log, replies=tuple(replace(reply, model=model) for reply in log.replies))
    usages, _ = metered(log, Decision([DropThinking(until_turn=2, reason=Reason.EDIT_PAYS)]))
    assert counts(usages)[0] == near(PREFIX + 4 * TURN - saved, PREFIX)


def test_dropped_turns_give_way_to_their_summary():
    usages, _ = metered(session(), Decision([ReplaceTurns(until_turn=3, note="x" * 400)]))
    assert counts(usages)[0] == near(PREFIX + TURN + 200, PREFIX)


def test_quoting_what_was_cut_costs_one_more_request():
    (_, last), looked = metered(session("grep only_in_1"), EMPTIED)
    _, plain = metered(session("grep only_in_2"), EMPTIED)
    assert (looked.lookups, plain.lookups) == (1, 0)
    assert looked.sent - plain.sent == pytest.approx(Prices().cost(Usage(last.input + 1150, last.input, 1150, 150)))


def test_the_method_is_told_the_recorded_times_and_usage(monkeypatch):
    told = []
    monkeypatch.setattr(Compressor, "record_reply", lambda _, result, usage: told.append((result.context.now, usage)))
    measure(Run.of(session()), MODEL, load_settings(method="original"), None, details=False)
    assert told[5][0] - told[0][0] == pytest.approx(35)
    assert (told[1][1].input, told[1][1].read) == (PREFIX + TURN, PREFIX)


@pytest.mark.parametrize("model", [None, "claude-opus-5-5"])
def test_it_agrees_with_an_independent_measure(recorded, monkeypatch, model):
    pytest.importorskip("bpe_openai")
    monkeypatch.syspath_prepend(recorded.parent / "yardstick")
    yardstick = importlib.import_module("total")
    files = sorted((recorded / "sessions").glob("*.json.xz"))[::24]
    # `bench` stops at a client's compaction, and the yardstick goes on.
    files = [file for file in files if b'"compacted"' not in lzma.decompress(file.read_bytes())]
    sessions = [session for file in files for session in yardstick.load(file).values()]
    theirs = yardstick.summary([yardstick.replay(one, bool(model), scoring_model="none") for one in sessions])
    settings, logs = load_settings(recall="tool", scoring_model="none"), load_runs(files, model, pytest.fail)
    row = summarise("", [measure(Run.of(log), log.model, settings, None, details=False) for log in logs])
    assert row.whole_bill.value == pytest.approx(theirs["bill"], abs=0.02)
    assert row.lookups_per_100.value == pytest.approx(theirs["lookups_per_100"], abs=0.5)
    assert theirs["bill"] < 0.97
