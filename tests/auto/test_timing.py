import time
from itertools import pairwise

import pytest

from tests.auto.helpers import MODEL, auto, cut_turns, edited_at, replay
from tests.histories import build, log, requests, run, small_steps

CACHED = {"type": "ephemeral"}


def working(turns, said_lines=3, **rest):
    return [run(f"make {n}", log(100, f"job{n}"), said=log(said_lines, f"plan{n}"), **rest) for n in range(turns)]


def body(messages, taken=0, control=CACHED):
    """As clients send it: breakpoints on the system prompt and on the last block."""
    messages[-1]["content"][-1]["cache_control"] = control
    system = [{"type": "text", "text": "Be good.", "cache_control": control}] * taken
    return {"model": MODEL, "system": system, "messages": messages}


def breakpoints(messages):
    blocks = ((n, block) for n, message in enumerate(messages) if n for block in message["content"])
    return [(n, block["cache_control"]) for n, block in blocks if "cache_control" in block]


def test_edits_come_in_batches_and_requests_between_them_only_grow():
    results = replay(working(24))
    assert 2 <= len(edited_at(results)) <= 8
    for before, after in pairwise(results):
        assert (after.messages[: len(before.messages)] == before.messages) != after.stats.edited
    assert max(cut_turns(results[-1])) < 22


def test_no_edit_where_rewriting_costs_more_than_it_saves():
    assert edited_at(replay(working(24, said_lines=200))) == []


@pytest.mark.parametrize("free", [{"cache_read_price": 1, "cache_write_price": 1}, {"edits": "always"}])
def test_free_edits_are_made_at_once(free):
    assert edited_at(replay(working(5, said_lines=200), **free)) == [3, 4, 5]


@pytest.mark.parametrize(("ttl", "turns"), [("5m", [0, 1, 2, 3]), ("1h", [])])
def test_an_expired_cache_makes_an_edit_free(ttl, turns):
    compressor = auto()
    *early, last = (body(m, control={**CACHED, "ttl": ttl}) for m in requests(working(6, 200), "anthropic"))
    assert not any(compressor.compress(request).cuts for request in early)
    assert cut_turns(auto(clock=lambda: time.time() + 600).compress(last)) == turns


@pytest.mark.parametrize(("model", "edits"), [("claude-opus-5-5", "auto"), (None, "auto"), (MODEL, "never")])
@pytest.mark.parametrize("format", ["chat", "anthropic"])
def test_nothing_is_edited_before_bound_reasoning(model, edits, format):
    results = replay(working(12, thinking=True), format, model, edits=edits, recall="tool", max_context=3000)
    for before, after in pairwise(results):
        assert after.messages[: len(before.messages)] == before.messages


def test_outputs_after_the_last_bound_reasoning_may_be_edited():
    steps = [run("make", log()), *small_steps(1, thinking=True), *working(12)]
    turns = cut_turns(replay(steps, "anthropic", "claude-opus-5-5")[-1])
    assert min(turns) == 2


def test_opting_in_reports_the_loss():
    assert replay(working(3, thinking=True), "anthropic", "claude-opus-5-5", edits="always")[-1].stats.voids_reasoning


@pytest.mark.parametrize("taken", [1, 2])
def test_each_edit_reads_from_a_breakpoint_that_the_previous_request_wrote(taken):
    compressor, control = auto(), {**CACHED, "ttl": "1h"}
    results = [compressor.compress(body(m, taken, control)) for m in requests(working(24), "anthropic")]
    assert len(edited_at(results)) >= 2
    for before, after in pairwise(results):
        assert len(breakpoints(after.messages)) + taken <= 4
        assert all(found == control for _, found in breakpoints(after.messages))
        if after.stats.edited:
            first_change = 2 + 2 * min(cut.slot[0] for cut in after.cuts if cut not in before.cuts)
            assert any(
                mark in breakpoints(before.messages) for mark in breakpoints(after.messages) if mark[0] < first_change
            )


def test_no_breakpoint_is_added_where_none_is_spare_or_the_count_is_unknown():
    messages = build(working(5), "anthropic")
    assert len(breakpoints(auto().compress(body(messages, 3)).messages)) == 1
    assert len(breakpoints(auto().compress(messages, model="claude-opus-4-5").messages)) == 1


def test_a_first_request_passes_through():
    first = body([{"role": "user", "content": [{"type": "text", "text": "Hello"}]}])
    assert auto(max_context=1).compress(first).body == first
