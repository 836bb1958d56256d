"""The six invariants of docs/architecture.md, for both methods and all three formats."""

import copy
import tempfile
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from attncompress import Compressor, UnknownIdError
from tests.core.scenarios import MARKER, NOTICE, conversations, cut_texts, differences, formats, rebuild
from tests.engine.tiny import FASTEST, reader_for, tiny_model
from tests.histories import Use, build, log, requests, run, small_steps

MODEL = "claude-sonnet-4-5"
few = settings(max_examples=8)


@pytest.fixture(scope="module", params=["auto", "paper"])
def start(request, tmp_path_factory):
    """Starts a compressor: on a new store, or as a replica or restart of the one given."""
    folder = tmp_path_factory.mktemp("stores")
    base = {"method": request.param, "recall": "tool", "scoring_model": "none"}
    if request.param == "paper":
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
        pair for both in zip(raw_requests, replay(compressor, raw_requests), strict=True) for pair in cut_texts(*both)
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
        changes = differences(raw, compressor.compress(raw, model=MODEL).messages)
        assert raw == untouched
        for path, _, _ in changes:
            holder = raw[path[0]]["content"][path[2]] if format == "anthropic" else raw[path[0]]
            assert holder.get("type", holder.get("role")) in ("tool", "tool_result", "function_call_output")
            assert path[-1] in ("content", "output", "text")
    assert changes


@few
@given(conversations, formats)
def test_2_kept_text_is_verbatim_and_in_order_and_gaps_are_marked(start, steps, format):
    for original, shown in every_cut(start(edits="always"), steps, format):
        assert len(NOTICE.findall(shown)) == 1
        assert MARKER.search(shown)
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
    steps = with_log(steps)
    undisturbed = replay(start(), requests(steps, format))
    compressor = start()
    for count, expected in enumerate(undisturbed, 1):
        compressor = start(compressor) if data.draw(st.booleans(), label="restart") else compressor
        assert compressor.compress(build(steps[:count], format), model=MODEL).messages == expected
        fork = data.draw(st.integers(1, count), label="fork at")
        compressor.compress(build([*steps[:fork], run("make fork", log(90, "fork"))], format), model=MODEL)
        retried = data.draw(st.integers(1, count), label="retry")
        assert compressor.compress(build(steps[:retried], format), model=MODEL).messages == undisturbed[retried - 1]


def new_system_prompt(steps, format):
    messages = build(steps, format, system="It is a new day.")
    return {"system": "It is a new day.", "messages": messages} if format == "anthropic" else messages


def stripped_thinking(steps, format):
    return build([replace(step, thinking=False) for step in steps], format)


def moved_breakpoint(steps, format):
    messages = build(steps, format)
    first = messages[format != "anthropic"]
    first["content"] = [{"type": "text", "text": first["content"], "cache_control": {"type": "ephemeral"}}]
    return messages


def cleared_output(steps, format):
    cleared = replace(steps[0], uses=[replace(steps[0].uses[0], output="[Old tool result content cleared]")])
    return build([cleared, *steps[1:]], format)


@pytest.mark.parametrize("change", [new_system_prompt, stripped_thinking, moved_breakpoint, cleared_output])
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
