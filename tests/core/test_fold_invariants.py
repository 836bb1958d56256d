"""The invariants of docs/architecture.md where turns are folded, in every format."""

import copy
import json
import re
import tempfile
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from attncompress import Compressor, UnknownIdError
from attncompress.formats import APIS
from attncompress.formats.events import Instruction, Returned, Said, UserText
from attncompress.methods import auto
from attncompress.settings import load_settings
from tests.core.scenarios import NOTICE, conversations, long_conversation, thinking_prefixes, without_thinking
from tests.core.test_invariants import BOUND, EAGER, MODEL
from tests.histories import ALL_FORMATS, Step, Use, build, new_task, requests, run, small_steps, source
from tests.mock_provider import aws_wire, rules
from tests.mock_provider.script import Seen

FOLDING_FORMATS = [format for format in ALL_FORMATS if format != "gemini"]
NOTE = re.compile(r'<automatic-record id="(\w+)">\n.*?You made (\d+) tool call', re.DOTALL)
POLICY = replace(EAGER, fold_from_tokens=0, fold_look_up_weight=0, crowded_look_up_weight=0, least_fold_tokens=0)

pytestmark = pytest.mark.parametrize("format", FOLDING_FORMATS)
few = settings(max_examples=4)
_reminders = st.sampled_from(["", "", "<system-reminder>Keep a to-do list.</system-reminder>"])
_systems = st.sampled_from(["", "", "", "Say what you are doing.", "The date has changed."])


@st.composite
def sessions(draw):
    """Finished tasks with the client's messages among their turns. The first has something to fold."""
    steps = [replace(step, note=step.note or draw(_reminders), system=draw(_systems)) for step in draw(conversations)]
    first = [run(f"cat first{n}.py", source(30, f"first{n}"), thinking=True) for n in range(3)]
    return [*first, *steps, new_task(thinking=True), *small_steps(2, thinking=True)]


@pytest.fixture(scope="module")
def start(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stores")

    def start(beside=None):
        store = beside.settings.store if beside else f"{tempfile.mkdtemp(dir=folder)}/store.db"
        method = auto.build(load_settings(), policy=POLICY)
        return Compressor(method=method, recall="tool", store=store, cache_read_price=1, cache_write_price=1)

    return start


def played(compressor, steps, format, model=MODEL):
    """Each request with what was sent for it."""
    pairs = [(raw, compressor.compress(raw, model=model, format=format).messages) for raw in requests(steps, format)]
    assert NOTE.search("\n".join(texts(pairs[-1][1], format, UserText)))
    return pairs


def events(messages, format):
    return [event for message in messages for event in APIS[format].events(message, 0)]


def texts(messages, format, kind):
    return [event.text for event in events(messages, format) if isinstance(event, kind) and event.text]


def spoken(messages, format):
    """What anybody said or called, in order."""
    said = [event for event in events(messages, format) if not isinstance(event, Returned)]
    # System messages that a fold brings together may be joined into one.
    found = [
        (type(event), text, getattr(event, "call", None))
        for event in said
        for text in (event.text.split("\n") if isinstance(event, Instruction) else [event.text])
    ]
    return [(kind, text, call) for kind, text, call in found if (text or call) and not NOTE.match(text)]


def assert_valid(messages, format):
    body = {"model": MODEL, "input" if format == "responses" else "messages": messages}
    if format == "converse":
        body = {"model": MODEL, **aws_wire.as_messages(body)}
    rules.check(Seen("POST", "/", "", {}, b"", api="anthropic" if format == "converse" else format, body=body))


@few
@given(steps=sessions())
def test_1_what_is_sent_is_unchanged_and_in_order_and_only_work_is_left_out(start, format, steps):
    compressor = start()
    for raw in requests(steps, format):
        untouched = copy.deepcopy(raw)
        sent = compressor.compress(raw, model=MODEL, format=format).messages
        assert raw == untouched
        remaining = iter(spoken(raw, format))
        assert all(item in remaining for item in spoken(sent, format))
        assert [text for text in texts(sent, format, UserText) if not NOTE.match(text)] == texts(raw, format, UserText)
        assert set("\n".join(texts(sent, format, Instruction)).split("\n")) == set(
            "\n".join(texts(raw, format, Instruction)).split("\n")
        )
        assert texts(sent, format, Said).count("Done.") == texts(raw, format, Said).count("Done.")
    assert len(spoken(sent, format)) < len(spoken(raw, format))


@few
@given(steps=sessions())
def test_3_every_folded_output_expands_exactly_and_no_note_quotes_one(start, format, steps):
    compressor = start()
    *_, (_, sent) = played(compressor, steps, format)
    uses = iter(use for step in steps for use in step.uses)
    another_process = start(compressor)
    for event in events(sent, format):
        if isinstance(event, Said) and event.call:
            assert next(uses).arguments == event.call.arguments
        elif isinstance(event, UserText) and (note := NOTE.match(event.text)):
            for number in range(1, int(note[2]) + 1):
                output = next(uses).output
                whole = output if isinstance(output, str) else "".join(filter(None, output))
                assert another_process.expand(f"{note[1]}.{number}") == whole
            assert not any(word in event.text for word in ("Building", "kept", "設定"))
            with pytest.raises(UnknownIdError):
                compressor.expand(note[1], owner="someone else")
    assert next(uses, None) is None


@few
@given(steps=sessions())
def test_4_and_9_no_request_grows_and_each_is_valid(start, format, steps):
    for raw, sent in played(start(), steps, format):
        assert len(json.dumps(sent)) <= len(json.dumps(raw))
        # These histories are not all valid for Converse as they come: a prompt has a message of its own.
        if format != "converse" or "automatic-record" in json.dumps(sent):
            assert_valid(sent, format)


@few
@given(steps=sessions(), data=st.data())
def test_5_retries_forks_restarts_and_replicas_send_the_same_bytes(start, format, steps, data):
    undisturbed = [sent for _, sent in played(start(), steps, format)]
    compressor = start()

    def send(history):
        return compressor.compress(build(history, format), model=MODEL, format=format).messages

    for count, expected in enumerate(undisturbed, 1):
        if data.draw(st.booleans(), label="restart"):
            compressor = start(compressor)
        assert send(steps[:count]) == expected
        send([*steps[: data.draw(st.integers(1, count), label="fork at")], run("make fork", "forked")])
        retried = data.draw(st.integers(1, count), label="retry")
        assert send(steps[:retried]) == undisturbed[retried - 1]


@few
@given(steps=sessions())
def test_7_no_reference_points_into_a_fold_or_across_one(start, format, steps):
    again = [run(f"cat ./first{n}.py", source(31, f"first{n}")) for n in range(3)]
    compressor = start()
    referring = 0
    for raw in requests([*steps[:3], again[2], new_task(), *again, *steps[3:]], format):
        result = compressor.compress(raw, model=MODEL, format=format)
        for cut in result.cuts:
            assert NOTICE.match(cut.text)
            for source_of_gap in cut.sources:
                between = range(cut.slot[0] - source_of_gap.turns_back, cut.slot[0])
                assert not any(turn in fold.turns for fold in result.folds for turn in between)
                referring += 1
    assert result.folds and referring


@few
@given(steps=sessions(), data=st.data())
def test_8_no_request_holds_thinking_that_a_fold_has_voided(start, format, steps, data):
    compressor, answered, folded = start(), {json.dumps(build([], format))}, 0
    for raw in requests(steps, format):
        trouble = data.draw(st.sampled_from(["none", "none", "none", "restart", "lost store"]))
        if trouble != "none":
            compressor = start(compressor if trouble == "restart" else None)
        result = compressor.compress(raw, model=BOUND, format=format)
        assert set(thinking_prefixes(result.messages)) <= answered
        answered.add(json.dumps(without_thinking(result.messages)))
        folded += bool(result.folds)
    assert folded


@pytest.mark.parametrize("model", [MODEL, BOUND])
def test_they_hold_in_a_long_conversation_under_the_policy_that_ships(format, model):
    large = Use(source(400, "large"), {"path": "large.py"}, "read")
    steps = [Step([large], thinking=True), *long_conversation(FOLDING_FORMATS.index(format), 130)]
    compressor, answered, before = Compressor(recall="tool"), {json.dumps(build([], format))}, []
    for raw in requests(steps, format):
        result = compressor.compress(raw, model=model)
        compressor.observe(result, input_tokens=80_000 + result.stats.sent_tokens)
        assert (result.messages[: len(before)] == before) != result.stats.edited
        before = result.messages
        if model == BOUND:
            assert set(thinking_prefixes(before)[-2:]) <= answered
            answered.add(json.dumps(without_thinking(before)))
    assert result.folds
    assert_valid(before, format)
