from itertools import pairwise

import pytest

from attncompress.methods.auto.policy import EditPolicy
from attncompress.methods.auto.timing import Offer, expected_gain
from tests.auto.helpers import BOUND, MODEL, auto, cut_turns, edited_at, reading, replay
from tests.histories import FORMATS, build, log, new_task, requests, small_steps

BOUNDARY_TURNS = EditPolicy().boundary_turns
WORKING_TURNS = EditPolicy().working_turns
CACHED = {"type": "ephemeral"}
WORDY = reading(16, said=log(500, "plan"))
"""Rewriting what the agent said would cost more than its outputs do."""


def body(messages, taken=0, control=CACHED):
    """As clients send it: breakpoints on the system prompt and on the last block."""
    messages[-1]["content"][-1]["cache_control"] = control
    system = [{"type": "text", "text": "Be good.", "cache_control": control}] * taken
    return {"model": MODEL, "system": system, "messages": messages}


def marks(messages, key="cache_control"):
    return [n for n, message in enumerate(messages) if key in str(message)]


def thinking_turns(result):
    return str(result.messages).count("'signature'") + str(result.messages).count("encrypted_content")


def test_edits_are_rare_and_deep_and_spare_the_working_set():
    results = replay(reading(60))
    assert 1 <= len(edited_at(results)) <= 5
    for turns, (before, after) in enumerate(pairwise(results), 2):
        assert (after.messages[: len(before.messages)] == before.messages) != after.stats.edited
        assert max(cut_turns(after), default=-99) < turns - WORKING_TURNS
    assert results[-1].stats.sent_tokens < results[-1].stats.raw_tokens / 2


def test_no_edit_where_rewriting_costs_more_than_it_saves():
    assert edited_at(replay(WORDY)) == []


def test_an_edit_that_would_pay_waits_while_an_early_end_would_make_it_too_dear(tmp_path):
    steps = [*reading(40, thinking=True), new_task(thinking=True)]
    assert edited_at(replay(steps, model=BOUND)) == []
    bold = EditPolicy(max_overspend=1)
    assert edited_at(replay(steps, model=BOUND, policy=bold, store=tmp_path / "bold.db")) == [41]


@pytest.mark.parametrize(
    ("steps", "rule_off"),
    [
        (reading(70), {"min_waste_share": 0}),
        ([*reading(3, functions=100), *small_steps(12), *reading(30, "next")], {"mid_task_payback": 0.1}),
        (reading(70), {"min_requests_left_mid_task": 100}),
    ],
    ids=["waiting must have cost enough", "it must repay its cost twice", "the session may end soon"],
)
def test_each_rule_within_a_task_puts_an_edit_off(steps, rule_off, tmp_path):
    usual = edited_at(replay(steps))
    eager = edited_at(replay(steps, policy=EditPolicy(**rule_off), store=tmp_path / "eager.db"))
    assert eager != usual and eager < [*usual, len(steps)]


def test_within_a_task_an_edit_must_repay_its_cost_twice():
    offer, policy = Offer(cost=1000, saving=100), EditPolicy()
    assert expected_gain(offer, policy, turns=20, is_mid_task=False) == 16 * 100 - 1000
    assert expected_gain(offer, policy, turns=20, is_mid_task=True) == 16 * 100 - 2 * 1000
    assert expected_gain(offer, policy, turns=500, is_mid_task=False) == 60 * 100 - 1000


def test_a_retry_keeps_the_cache_alive(tmp_path):
    def is_cut(retries):
        compressor = auto(cache_lifetime=300, store=tmp_path / f"{len(retries)}.db")
        *early, last = requests(WORDY, "chat")
        for request in early:
            compressor.compress(request, model=MODEL, at=0)
        for at in retries:
            compressor.compress(early[-1], model=MODEL, at=at)
        return bool(compressor.compress(last, model=MODEL, at=500).cuts)

    assert is_cut([]) and not is_cut([250])


def test_a_persons_message_is_a_better_moment():
    steps = [*reading(3, functions=100), *small_steps(WORKING_TURNS - 1)]
    assert not edited_at(replay([*steps, *small_steps(1)]))
    assert edited_at(replay([*steps, new_task()])) == [len(steps) + 1]


@pytest.mark.parametrize(
    ("settings", "first"),
    [({"cache_read_price": 1, "cache_write_price": 1}, WORKING_TURNS + 1), ({"edits": "always"}, 3)],
)
def test_free_edits_are_made_at_once(settings, first):
    assert edited_at(replay(WORDY, **settings)) == list(range(first, 17))


@pytest.mark.parametrize(
    ("ttl", "settings", "is_cut"),
    [("5m", {}, True), ("1h", {}, False), ("1h", {"cache_lifetime": 60}, False), (None, {"cache_lifetime": 60}, True)],
)
def test_an_expired_cache_makes_an_edit_free(ttl, settings, is_cut):
    compressor = auto(**settings)
    *early, last = (body(m, control={**CACHED, "ttl": ttl}) if ttl else m for m in requests(WORDY, "anthropic"))
    assert not any(compressor.compress(request, at=1000).cuts for request in early)
    turns = cut_turns(compressor.compress(last, at=1600))
    assert bool(turns) == is_cut and all(turn < 16 - BOUNDARY_TURNS for turn in turns)


@pytest.mark.parametrize(("found", "is_cut"), [(1, False), (0, True)], ids=["history", "shared prefix"])
def test_a_cache_that_has_outlived_a_pause_is_trusted_after_the_next(found, is_cut):
    compressor = auto(cache_lifetime=60)
    *early, last = requests(WORDY, "chat")
    for n, request in enumerate(early):
        result = compressor.compress(request, at=1000 if n < 4 else 1600)
        size = result.stats.sent_tokens
        compressor.observe(result, input_tokens=size, cache_read_tokens=1000 + found * size // 2)
    assert bool(compressor.compress(last, at=2300).cuts) == is_cut


@pytest.mark.parametrize(
    ("change", "is_cut"),
    [
        ({"system": "It is a new day."}, True),
        ({"tools": [{"name": "new"}]}, True),
        ({"model": "claude-opus-4-5"}, True),
        ({"tools": [{"name": "found", "defer_loading": True}]}, False),
        ({"thinking": {"type": "adaptive"}}, True),
        ({"output_config": {"effort": "low"}}, True),
        ({"speed": "fast"}, True),
        ({"speed": "standard", "max_tokens": 5}, False),
        ({"system": [{"type": "text", "text": "x-anthropic-billing-header: cch=1;"}]}, False),
    ],
)
def test_so_does_a_change_that_loses_the_cache(change, is_cut):
    compressor = auto()
    *early, last = ({"model": MODEL, "messages": messages} for messages in requests(WORDY, "anthropic"))
    assert not any(compressor.compress(request).cuts for request in early)
    assert bool(compressor.compress(last | change).cuts) == is_cut


@pytest.mark.parametrize(("model", "is_cut"), [("gpt-6.1", True), ("gpt-6.2-astra", False)])
def test_new_instructions_lose_the_cache_only_where_they_come_first(model, is_cut):
    compressor = auto()
    *early, last = ({"model": model, "instructions": "Old.", "input": items} for items in requests(WORDY, "responses"))
    assert not any(compressor.compress(request).cuts for request in early)
    assert bool(compressor.compress(last | {"instructions": "New."}).cuts) == is_cut


def observed(steps, scale=1.0, thought=0, format="chat", model=MODEL, misses=False, **settings):
    """With replies from a provider that counts `scale` tokens for one of ours, and thinks this much on each turn."""
    compressor, results, cached = auto(**settings), [], 0
    for request, following in zip(requests(steps, format), [*steps[1:], steps[-1]], strict=True):
        result = compressor.compress(request, model=model)
        size = round(scale * result.stats.sent_tokens) + thought * thinking_turns(result)
        read = 1 if misses and result.stats.edited else cached - round(scale * result.stats.rewritten_tokens)
        said = round(scale * len(following.said) / 4)
        compressor.observe(result, input_tokens=size, cache_read_tokens=max(read, 1), output_tokens=said + thought)
        results, cached = [*results, result], size
    return results


def test_replies_give_the_real_size_of_text(tmp_path):
    plain, dense = (
        observed(reading(8), scale, max_context=20_000, store=tmp_path / f"{scale}.db")[-1] for scale in (1, 2)
    )
    assert not plain.cuts and 2 * dense.stats.sent_tokens <= 20_000


THOUGHTFUL = [*small_steps(60, thinking=True), *reading(3, thinking=True), new_task(thinking=True)]


@pytest.mark.parametrize("model", [MODEL, BOUND, "gpt-6.2-astra"])
@pytest.mark.parametrize("format", FORMATS)
def test_earlier_thinking_goes_with_an_edit_if_replies_show_that_there_is_much(format, model):
    steps = [*THOUGHTFUL, *small_steps(3, "later", thinking=True)]
    results = observed(steps, thought=2000, format=format, model=model)
    # An edit voids all bound thinking. Other models keep that of the working set.
    kept = BOUNDARY_TURNS if model == MODEL else 0
    assert edited_at(results) == [64]
    assert [thinking_turns(result) for result in results[62:]] == [63, kept, kept + 1, kept + 2, kept + 3]
    assert not any(result.stats.voids_reasoning for result in results)


@pytest.mark.parametrize(("model", "settings"), [(MODEL, {"thinking": "keep"}), ("deepseek-reasoner", {})])
def test_thinking_stays_where_the_user_or_the_model_wants_it(model, settings):
    assert thinking_turns(observed(THOUGHTFUL, thought=2000, model=model, **settings)[-1]) == 64


@pytest.mark.parametrize(("model", "settings"), [(BOUND, {}), (None, {}), (MODEL, {"edits": "never"})])
@pytest.mark.parametrize("format", FORMATS)
def test_within_a_task_nothing_is_edited_before_bound_reasoning(model, settings, format):
    results = replay(reading(16, thinking=True), format, model, max_context=3000, **settings)
    assert not edited_at(results)


def test_a_bound_model_is_edited_at_a_persons_message_unless_its_thinking_is_kept():
    steps = [*reading(30, thinking=True), *small_steps(10, thinking=True), new_task(thinking=True)]
    assert edited_at(replay(steps, model=BOUND)) == [41]
    assert edited_at(replay(steps, model=BOUND, thinking="keep")) == []


def test_outputs_after_the_last_bound_reasoning_may_be_edited():
    steps = [*reading(2, "early"), *small_steps(1, thinking=True), *reading(40), *small_steps(30)]
    assert min(cut_turns(replay(steps, "anthropic", BOUND)[-1])) == 3


def test_opting_in_reports_the_loss_and_leaves_the_voided_thinking_out():
    result = replay(reading(3, thinking=True), "anthropic", BOUND, edits="always")[-1]
    assert result.stats.voids_reasoning and not thinking_turns(result)


@pytest.mark.parametrize(("steps", "left"), [(reading(3, thinking=True), 0), (small_steps(3, thinking=True), 6)])
def test_thinking_that_may_rest_on_an_edit_that_the_store_has_lost_is_left_out(steps, left):
    history = build([*steps, new_task(thinking=True), *small_steps(2, "later", thinking=True)])
    assert thinking_turns(auto().compress(history, model=BOUND)) == left


@pytest.mark.parametrize("taken", [1, 2])
def test_each_edit_reads_from_a_breakpoint_that_the_previous_request_wrote(taken):
    compressor = auto(recall="tool")
    results = [compressor.compress(body(m, taken)) for m in requests(reading(90), "anthropic")]
    assert len(edited_at(results)) >= 2
    read_from = []
    for before, after in pairwise(results):
        assert len(marks(after.messages)) + taken <= 4
        if after.stats.edited:
            first_change = 2 + 2 * min(cut.slot[0] for cut in after.cuts if cut not in before.cuts)
            live = [mark for mark in marks(before.messages) if mark < first_change][-1:]
            assert set(live) <= set(marks(after.messages))
            read_from += live
    assert any(read_from)


@pytest.mark.parametrize(
    ("model", "options", "count"), [("gpt-5.6", {}, 1), ("gpt-5.5", {}, 0), ("gpt-5.6", {"breakpoints": False}, 0)]
)
def test_newer_openai_models_get_a_breakpoint_too(model, options, count):
    result = auto().compress({"model": model, "input": build(reading(3), "responses")}, **options)
    assert len(marks(result.messages, "prompt_cache_breakpoint")) == count


def test_no_breakpoint_is_added_where_none_is_spare_or_the_count_is_unknown():
    messages = build(reading(5), "anthropic")
    assert len(marks(auto().compress(body(messages, 3)).messages)) == 1
    assert len(marks(auto().compress(messages, model="claude-opus-4-5").messages)) == 1


def test_edits_that_miss_the_whole_cache_become_rarer(tmp_path):
    steps = [step for n in range(12) for step in (*reading(3, f"part{n}_", said=log(30, "plan")), *small_steps(9))]
    hits, misses = (
        edited_at(observed(steps, misses=missed, store=tmp_path / f"{missed}.db")) for missed in (False, True)
    )
    assert len(misses) < len(hits)


def test_a_first_request_passes_through():
    first = body([{"role": "user", "content": [{"type": "text", "text": "Hello"}]}])
    assert auto(max_context=1).compress(first).body == first
