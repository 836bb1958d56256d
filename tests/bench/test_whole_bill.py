"""The whole bill, against sums done by hand and against an independent measure."""

import importlib
from dataclasses import replace

import pytest

from attncompress.billing.money import cost_of
from attncompress.billing.prices import Usage
from attncompress.cuts.decision import Cut, Decision, DropThinking, ReplaceTurns
from attncompress.cuts.reasons import Reason
from attncompress.lab.bench.corpus import load_sessions
from attncompress.lab.bench.measure import measure
from attncompress.lab.bench.summary import summarise
from attncompress.logs import Log, Reply
from attncompress.logs.log import SUMMARY_TOKENS, Compaction, assistant, signed, tool_call, tool_result
from attncompress.logs.whole_sessions import WholeSession
from attncompress.replay.account import Account
from attncompress.replay.play import WholeBill, replay
from attncompress.replay.run import Run
from attncompress.settings import load_settings

MODEL = "claude-opus-4-6"
PREFIX, OUTPUT, TURN = 10_000, 502, 4502
"""A turn is a call of 2 tokens, 500 of thinking, and a result of 4,000 that we estimate at 2,000."""


def session(last="ls", expired=(), model=MODEL, name="c"):
    messages, replies = [{"role": "user", "content": "Fix it."}], []
    for turn in range(6):
        context, read = PREFIX + turn * TURN, 0 if turn in (0, *expired) else PREFIX + (turn - 1) * TURN
        counts = {"cache_read": read, "cache_write_5m": context - read, "output": OUTPUT}
        replies.append(Reply(len(messages), **counts, thinks=True, elapsed=turn * 7, model=model))
        call = tool_call(f"{name}{turn}", "bash", {"command": last if turn == 5 else "ls"})
        messages += [signed(assistant("", [call])), tool_result(f"{name}{turn}", f"only_in_{turn} ".ljust(8000, "."))]
    return Log(messages, "chat", model, replies=tuple(replies))


def charged(run, decide):
    """The outcome of each request, and their sum. `decide` is given the turn, counted from the latest compaction."""
    account = Account(run, load_settings())
    bill = WholeBill()
    outcomes = []
    for turn in range(len(run.history.turns)):
        history = replace(run.history, turns=run.history.turns[account.compacted_at : turn])
        outcomes.append(account.charge(decide(len(history.turns)), history))
        bill.add(outcomes[-1])
    return outcomes, bill


def metered(log, decision):
    """The last two requests are sent with the decision."""
    outcomes, bill = charged(Run.of(log), lambda turns: decision if turns >= 4 else Decision())
    return [outcome.usage for outcome in outcomes[4:]], bill


def near(context, read):
    return pytest.approx((context, read), abs=5)


def counts(usages):
    return [(usage.input, usage.read) for usage in usages]


EMPTIED = Decision([Cut(id="", slot=(1, 0), text="")])


def test_with_no_cut_the_bill_is_the_recorded_one():
    log = session(expired=[3])
    paid = sum(0.1 * reply.cache_read + 1.25 * reply.cache_write_5m + 5 * reply.output for reply in log.replies)
    _, bill = metered(log, Decision())
    assert (bill.raw, bill.sent, bill.raw_usd) == pytest.approx((paid, paid, paid * 5e-6))


def test_a_cut_saves_the_providers_tokens_and_loses_the_cache_from_its_turn_once():
    usages, bill = metered(session(), EMPTIED)
    context = PREFIX + 4 * TURN - 4000
    assert counts(usages) == [near(context, PREFIX + TURN), near(context + TURN, context)]
    assert bill.lookups == 0


def test_an_expired_cache_stays_expired():
    usages, _ = metered(session(expired=[4, 5]), EMPTIED)
    assert [usage.read for usage in usages] == [0, 0]


@pytest.mark.parametrize(
    ("model", "saved"),
    [(MODEL, 1000), ("gpt-5.6", 1000), ("claude-haiku-5-5", 1000), ("claude-sonnet-4-5-20250929", 0), ("gpt-5.5", 0)],
)
def test_dropped_thinking_is_an_edit_and_saves_what_the_model_would_have_carried(model, saved):
    log = session(model=model)
    usages, _ = metered(log, Decision([DropThinking(until_turn=2, reason=Reason.EDIT_PAYS)]))
    assert counts(usages)[0] == near(PREFIX + 4 * TURN - saved, PREFIX)


def test_dropped_turns_give_way_to_their_summary():
    usages, _ = metered(session(), Decision([ReplaceTurns(until_turn=3, note="x" * 400)]))
    assert counts(usages)[0] == near(PREFIX + TURN + 200, PREFIX)


def test_quoting_what_was_cut_costs_one_more_request():
    (_, last), looked = metered(session("grep only_in_1"), EMPTIED)
    _, plain = metered(session("grep only_in_2"), EMPTIED)
    assert (looked.lookups, plain.lookups) == (1, 0)
    lookup = Usage(input=last.input + 1150, read=last.input, written=1150, output=150)
    assert looked.sent_usd - plain.sent_usd == pytest.approx(cost_of(lookup, MODEL).usd)


def test_the_method_is_told_the_recorded_times_and_usage():
    contexts = [result.context for result, _ in replay(Run.of(session()), load_settings(method="original"))]
    assert contexts[5].now - contexts[0].now == pytest.approx(35)
    assert (contexts[2].usage.input, contexts[2].usage.read) == (PREFIX + TURN, PREFIX)


def test_a_subagent_is_replayed_as_one():
    run = Run.of(replace(session(), subagent="helper"))
    assert {result.context.kind for result, _ in replay(run, load_settings(method="original"))} == {"subagent"}


def compacted(**compaction):
    """Twelve requests, with a compaction after the sixth."""
    return Run.of(session(), replace(session(name="d"), kept=1, compaction=Compaction(**compaction)))


def empty_first(count):
    return lambda turns: Decision([Cut(id="", slot=(turn, 0), text="") for turn in range(min(count, turns))])


def test_with_no_cut_the_client_compacts_where_it_did_and_the_bill_is_the_recorded_one():
    outcomes, bill = charged(compacted(), empty_first(0))
    assert [outcome.usage for outcome in outcomes] == [outcome.recorded for outcome in outcomes]
    assert (bill.raw_compactions, bill.sent_compactions, bill.sent_usd) == (1, 1, pytest.approx(bill.raw_usd))


def test_cuts_put_a_compaction_off_until_what_is_sent_is_as_large():
    outcomes, bill = charged(compacted(), empty_first(3))
    assert [outcome.turn for outcome in outcomes if outcome.compacts] == [9]
    assert counts([outcomes[6].usage]) == [near(PREFIX + 5 * TURN - 12_000 + 4002, PREFIX + 5 * TURN - 12_000)]
    assert outcomes[9].usage.input == PREFIX
    assert bill.raw_largest_context < bill.sent_largest_context < bill.raw_largest_context + TURN
    last_size = outcomes[8].usage.input
    summary = cost_of(Usage(input=last_size, read=last_size, output=SUMMARY_TOKENS), MODEL)
    assert outcomes[9].cost.usd == pytest.approx(summary.usd + cost_of(outcomes[9].usage, MODEL).usd)


def test_a_compaction_that_the_user_asked_for_stays_where_it_was():
    outcomes, _ = charged(compacted(was_asked_for=True), empty_first(3))
    assert [outcome.turn for outcome in outcomes if outcome.compacts] == [6]


def test_each_request_has_its_own_models_price_and_what_was_rewound_is_paid_on_both_sides():
    first = session(model="claude-haiku-4-5")
    rewound = Reply(None, input=70_000, model="claude-sonnet-4-5")
    later = replace(session(name="d"), kept=1, compaction=Compaction())
    logs = replace(first, replies=(*first.replies, rewound)), later
    bill = measure(WholeSession.of(*logs), load_settings(method="original"), details=False).whole
    assert bill.raw_usd == pytest.approx(charged(Run.of(first), empty_first(0))[1].raw * 6e-6 + 0.21)
    assert bill.sent_usd == pytest.approx(bill.raw_usd)


SAVING = ("claude-code-git-sync-e0df6c", "claude-code-cc-backend-9f115f")
COMPACTING = ("codex-mise-4fa7b2", "codex-skills-fe7fa3", "codex-mise-f97016")


@pytest.mark.parametrize("model", [None, "claude-opus-5-5"])
@pytest.mark.parametrize("names", [SAVING, COMPACTING], ids=["saving", "compacting"])
def test_it_agrees_with_an_independent_measure(recorded, monkeypatch, names, model):
    pytest.importorskip("bpe_openai")
    monkeypatch.syspath_prepend(recorded.parent / "yardstick")
    yardstick = importlib.import_module("total")
    files = [recorded / "sessions" / f"{name}.json.xz" for name in names]
    sessions = [session for file in files for session in yardstick.load(file).values()]
    theirs = yardstick.summary([yardstick.replay(session, bool(model)) for session in sessions])
    settings = load_settings(recall="tool")
    measured = [measure(session, settings, details=False) for session in load_sessions(files, model, pytest.fail)]
    row = summarise("", measured)
    assert row.whole_bill.value == pytest.approx(theirs["bill"], abs=0.02)
    # These few sessions hold only a handful of look-ups, and two more or fewer are about 1 in 100.
    assert row.lookups_per_100.value == pytest.approx(theirs["lookups_per_100"], abs=1)
    assert row.sent_compactions == theirs["compactions"]
    assert bool(row.raw_compactions) == (names == COMPACTING)
    assert theirs["bill"] < 0.95
