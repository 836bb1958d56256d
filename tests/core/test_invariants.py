"""The invariants of docs/architecture.md, for both methods and all formats. Those of folds have their own file."""

import copy
import json
import tempfile
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from attncompress import Compressor, UnknownIdError
from attncompress.methods import auto
from attncompress.methods.auto.policy import EditPolicy
from attncompress.settings import load_settings
from tests.core.scenarios import (
    ALL_CUT,
    MARKER,
    NOTICE,
    conversations,
    cut_texts,
    differences,
    formats,
    long_conversation,
    rebuild,
    thinking_prefixes,
    without_thinking,
)
from tests.engine.tiny import FASTEST, reader_for, tiny_model
from tests.histories import (
    ALL_FORMATS,
    Use,
    build,
    is_result_text,
    log,
    new_task,
    requests,
    run,
    small_steps,
    source,
    with_breakpoint,
    with_system,
)

MODEL = "claude-sonnet-4-5"
BOUND = "claude-opus-5-5"
few = settings(max_examples=8)


EAGER = EditPolicy(
    working_turns=1, working_tokens=1, boundary_turns=1, boundary_tokens=1, max_overspend=1, base_requests_left=50
)
"""With a working set of one turn, a short conversation goes through all that a long one does."""


@pytest.fixture(scope="module", params=["auto", "paper"])
def start(request, tmp_path_factory):
    """Starts a compressor: on a new store, or as a replica or restart of the one given."""
    folder = tmp_path_factory.mktemp("stores")
    base = {"method": request.param, "recall": "tool", "scoring_model": "none", "fold": "never"}
    if request.param == "auto":
        base["method"] = auto.build(load_settings(), policy=EAGER)
    else:
        base |= {"scoring_model": tiny_model(**FASTEST), "scoring_context": 1024, "window": 2}
        base["reader"] = reader_for(base["scoring_model"], scoring_context=1024)

    def start(beside=None, **changes):
        store = beside.settings.store if beside else f"{tempfile.mkdtemp(dir=folder)}/store.db"
        return Compressor(**base | changes, store=store)

    return start


def with_log(steps):
    """Makes sure that there is something to cut."""
    return [run("make first", log(200, "first")), *steps]


def replay(compressor, raw_requests):
    return [compressor.compress(raw, model=MODEL).messages for raw in raw_requests]


def every_cut(compressor, steps, format):
    raw_requests = requests(with_log(steps), format)
    cuts = {
        pair
        for both in zip(raw_requests, replay(compressor, raw_requests), strict=True)
        for pair in cut_texts(*map(without_thinking, both))
    }
    assert cuts
    return cuts


@few
@given(conversations, formats, st.integers(0, 3))
def test_1_only_the_text_of_outputs_changes(start, steps, format, first_seen):
    compressor = start(edits="always")
    for raw in requests(with_log(steps), format)[first_seen:]:
        raw[-1]["x-unknown"] = {"field": [1, None]}
        untouched = copy.deepcopy(raw)
        result = compressor.compress(raw, model=MODEL)
        assert raw == untouched
        in_hand = [turn.start for turn in result.request.history.turns if turn.user_texts and not turn.calls]
        assert len(thinking_prefixes(result.messages)) >= len(thinking_prefixes(raw[max(in_hand, default=-2) + 2 :]))
        raw = without_thinking(raw)
        changes = differences(raw, without_thinking(result.messages))
        assert all(is_result_text(raw, path) for path, _, _ in changes)
    assert changes


@few
@given(conversations, formats)
def test_2_kept_text_is_verbatim_and_in_order_and_gaps_are_marked(start, steps, format):
    for original, shown in every_cut(start(edits="always"), steps, format):
        assert len(NOTICE.findall(shown)) == 1
        assert MARKER.search(shown) or ALL_CUT.match(shown)
        position = 0
        for kept in MARKER.sub("\0", NOTICE.sub("", shown)).split("\0"):
            position = original.index(kept.removeprefix("\n"), position) + len(kept.removeprefix("\n"))


@few
@given(conversations, formats)
def test_3_kept_plus_expanded_text_is_the_original(start, steps, format):
    compressor = start(edits="always")
    another_process = start(compressor)
    for original, shown in every_cut(compressor, steps, format):
        assert rebuild(shown, another_process.expand) == original


@few
@given(conversations, formats, st.sampled_from([None, 0.01, 0.7]))
def test_4_a_cut_is_never_longer_or_empty(start, steps, format, ratio):
    for original, shown in every_cut(start(edits="always", ratio=ratio), steps, format):
        assert 0 < len(shown.strip()) < len(original)


@few
@given(conversations, formats, st.data())
def test_5_retries_forks_restarts_and_replicas_send_the_same_bytes(start, steps, format, data):
    # A pause makes one request an edit. Nothing but its stored plan can tell a later request so.
    steps, times = with_log([run("cat a.py", source()), *steps]), [0, 1, 2, 3, *range(1000, 1010)]

    def send(compressor, history, count):
        return compressor.compress(build(history, format), model=MODEL, at=times[count]).messages

    steady, compressor = (start(cache_lifetime=300, cache_write_price=100) for _ in range(2))
    undisturbed = [send(steady, steps[:count], count) for count in range(1, len(steps) + 1)]
    assert "len(row) > 35]" not in str(undisturbed[-1]) or steady.settings.method == "paper"
    for count, expected in enumerate(undisturbed, 1):
        if data.draw(st.booleans(), label="restart"):
            compressor = start(compressor, cache_lifetime=300, cache_write_price=100)
        assert send(compressor, steps[:count], count) == expected
        fork = data.draw(st.integers(1, count), label="fork at")
        send(compressor, [*steps[:fork], run("make fork", log(90, "fork"))], fork + 1)
        retried = data.draw(st.integers(1, count), label="retry")
        assert send(compressor, steps[:retried], retried) == undisturbed[retried - 1]


def new_system_prompt(steps, format):
    return with_system(steps, format, "It is a new day.")


def stripped_thinking(steps, format):
    return build([replace(step, thinking=False) for step in steps], format)


def cleared_output(steps, format):
    cleared = replace(steps[0], uses=[replace(steps[0].uses[0], output="[Old tool result content cleared]")])
    return build([cleared, *steps[1:]], format)


@pytest.mark.parametrize("change", [new_system_prompt, stripped_thinking, with_breakpoint, cleared_output])
@settings(max_examples=3)
@given(conversations, formats)
def test_5_an_early_change_does_not_undo_later_cuts(start, change, steps, format):
    steps = [*with_log([run("make second", log(60, "second")), *steps]), *small_steps(2)]
    first = start(edits="always", window=len(steps) - 2)
    before = [first.compress(raw, model=MODEL) for raw in requests(steps, format)][-1]
    # Under these settings the schedule itself would cut none of them.
    second = start(first, edits="never", arrival="none", window=50, ratio=1)
    after = second.compress(change([*steps, *small_steps(1, "next")], format), model="gpt-5")
    later = [cut for cut in before.cuts if cut.slot[0] > 0]
    assert later
    assert [cut for cut in after.cuts if cut.slot[0] > 0] == later


@few
@given(conversations, formats, st.integers(1, 3))
def test_5_compaction_leaves_the_old_history_as_it_was(start, steps, format, kept):
    compressor, steps = start(), with_log(steps)
    sent = replay(compressor, requests(steps, format))
    compacted = requests([*steps[-kept:], run("make more", log(200, "more"))], format, task="Summary of the work.")
    replay(compressor, compacted[kept:])
    assert replay(compressor, [build(steps, format)]) == sent[-1:]


@few
@given(conversations, formats, st.integers(0, 4))
def test_6_conversations_do_not_affect_or_reveal_each_other(start, steps, format, first_seen):
    def variant(name):
        return requests([replace(run("make", ""), uses=[Use(log(200, name))]), *steps], format)

    ours, theirs = variant("AAA"), variant("BBB")[first_seen:]
    shared = start()
    sent_ours = replay(shared, ours)
    assert replay(shared, theirs) == replay(start(), theirs)
    assert replay(shared, ours) == sent_ours == replay(start(), ours)
    cut = shared.compress(ours[-1], model=MODEL).cuts[0]
    assert "AAA" in shared.expand(cut.id)
    with pytest.raises(UnknownIdError):
        shared.expand(cut.id, owner="someone else")


@few
@given(conversations, formats, st.integers(1, 9))
def test_7_every_reference_points_to_text_in_the_same_request(start, steps, format, cleared_at):
    compressor = start()
    if compressor.settings.method != "auto":
        pytest.skip("only auto makes references")
    steps, checked = [run("cat a.py", source(20, "alpha")), run("cat ./a.py", source(21, "alpha")), *steps], 0
    for count in range(1, len(steps) + 1):
        result = compressor.compress(
            (cleared_output if count > cleared_at + 1 else build)(steps[:count], format), model=MODEL
        )
        shown = {output.slot: output.text for output in result.request.history.outputs}
        shown |= {cut.slot: cut.text for cut in result.cuts}
        for cut, marker in ((one, found) for one in result.cuts for found in MARKER.finditer(one.text)):
            if "same as above" in marker[0] and not marker[1]:
                passage = compressor.expand(cut.id, int(marker[2]), int(marker[3])).replace("\r", "").rstrip("\n")
                assert any(passage in text.replace("\r", "") for slot, text in shown.items() if slot < cut.slot)
                checked += 1
    assert checked


@few
@given(conversations, formats, st.sampled_from(["auto", "always"]), st.data())
def test_8_no_request_holds_thinking_that_an_edit_has_voided(start, steps, format, edits, data):
    opening = [run("cat a.py", source(), thinking=True), *small_steps(2, thinking=True), new_task(thinking=True)]
    steps, compressor = [*opening, *steps], start(edits=edits)
    may_lose_store = edits == compressor.settings.method == "auto"
    answered, edited = {json.dumps(build([], format))}, 0
    for raw in requests(steps, format):
        trouble = data.draw(st.sampled_from(["none", "none", "restart", "lost store" if may_lose_store else "none"]))
        if trouble != "none":
            compressor = start(compressor if trouble == "restart" else None, edits=edits)
        result = compressor.compress(raw, model=BOUND)
        assert set(thinking_prefixes(result.messages)) <= answered
        answered.add(json.dumps(without_thinking(result.messages)))
        edited += bool(result.cuts)
    assert edited


@pytest.mark.parametrize("model", [MODEL, BOUND])
@pytest.mark.parametrize(("seed", "format"), list(enumerate(ALL_FORMATS)))
def test_they_hold_in_a_long_conversation_under_the_policy_that_ships(seed, format, model):
    compressor, answered, edits = Compressor(recall="tool", fold="never"), {json.dumps(build([], format))}, 0
    before = []
    for raw in requests(long_conversation(seed, 70), format):
        result = compressor.compress(raw, model=model)
        assert (result.messages[: len(before)] == before) != result.stats.edited
        before = result.messages
        edits += result.stats.edited
        if model == BOUND:
            assert set(thinking_prefixes(before)[-2:]) <= answered
            answered.add(json.dumps(without_thinking(before)))
    assert edits
    raw, sent = without_thinking(raw), without_thinking(before)
    assert all(is_result_text(raw, path) for path, _, _ in differences(raw, sent))
    for original, shown in cut_texts(raw, sent):
        assert len(shown) < len(original) and rebuild(shown, compressor.expand) == original
