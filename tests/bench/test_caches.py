import random

import pytest

from attncompress.billing.prices import Prices, Usage
from attncompress.lab.bench.caches import ENTRY_REQUESTS, BreakpointCache, PrefixCache
from attncompress.lab.bench.prompt import BilledPrompt, Piece
from tests.mock_provider import cache as mock_cache
from tests.mock_provider.prompt import Block

SYSTEM = Piece("system", "rules", 2000)


def prompt(turns, edited=(), marks=()):
    """Each turn is a call of 10 tokens and a result of 100, or of 20 once it is edited."""
    pieces = [SYSTEM]
    for turn in range(turns):
        pieces += [Piece("call", f"{turn}", 10), Piece("result", f"{turn}", 20 if turn in edited else 100)]
    return BilledPrompt(pieces, list(marks))


def warmed(cache, turns):
    for count in range(turns + 1):
        cache(prompt(count))
    return cache


@pytest.mark.parametrize("cache", [PrefixCache, BreakpointCache])
def test_an_extension_reads_the_previous_request_and_writes_the_rest(cache):
    usage = warmed(cache(), 30)(prompt(31))
    assert usage == Usage(2000 + 31 * 110, 2000 + 30 * 110, 110)
    assert Prices().cost(usage) == pytest.approx(530 + 137.5)


def test_a_prefix_cache_holds_up_to_an_edit():
    assert warmed(PrefixCache(), 30)(prompt(31, edited=[15])).read == 2000 + 15 * 110 + 10


@pytest.mark.parametrize(
    ("edited", "marks", "read"),
    [
        (22, [], 2000 + 22 * 110),  # 18 positions back
        (21, [], 2000),  # 20 back: out of reach
        (15, [2 + 2 * 15], 2000 + 15 * 110),  # a spare breakpoint on that turn's call
        (5, [2 + 2 * 5], 2000),  # its entry has expired
    ],
)
def test_a_deep_edit_misses_the_history_unless_a_breakpoint_reaches_a_live_entry(edited, marks, read):
    assert warmed(BreakpointCache(), 30)(prompt(31, [edited], marks)).read == read


def test_parallel_calls_and_their_results_are_two_positions():
    cache = warmed(BreakpointCache(), 1)
    many = [Piece(kind, f"{n}", 1) for kind in ("call", "result") for n in range(30)]
    assert cache(BilledPrompt(prompt(1).pieces + many, [])) == Usage(2170, 2110, 60)


def test_a_short_prompt_is_not_cached():
    cache, short = BreakpointCache(), BilledPrompt([Piece("system", "", 500)], [])
    assert [cache(short), cache(short)] == [Usage(500, 0)] * 2


def test_the_breakpoint_cache_agrees_with_the_mock_providers():
    draw, now, edited, partial_hits = random.Random(1), 0, set(), 0
    ours, theirs = BreakpointCache(), mock_cache.PromptCache(lambda: now)
    for turns in range(1, 120):
        now += 300 / ENTRY_REQUESTS - 0.01
        if draw.random() < 0.3:
            edited.add(draw.randrange(max(turns - 30, 0), turns))
        sent = prompt(turns, edited, [draw.randrange(max(2 * turns - 50, 1), 2 * turns + 1)])
        starts = [sent.pieces[: end + 1] for end in range(len(sent.pieces))]
        blocks = [Block("", {}, len(start), repr(start), "", sum(p.tokens for p in start)) for start in starts]
        expected = theirs.at_breakpoints(blocks, [(end - 1, 300) for end in (1, *sent.marks, len(blocks))])
        assert ours(sent) == Usage(expected.total, expected.read, expected.written)
        partial_hits += expected.read > 2000 and expected.written > 110
    assert partial_hits > 10
