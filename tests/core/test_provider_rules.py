"""What the providers bind, cache and charge, and what they do to a history on their own."""

from itertools import pairwise

import pytest

from attncompress import Compressor
from attncompress.billing.prices import prices_for
from attncompress.billing.thinking import ThinkingRules
from attncompress.formats import parse
from tests.auto.helpers import reading
from tests.histories import FORMATS, Step, Use, build, log, new_task, requests, run, small_steps, source

MODEL = "claude-sonnet-4-5"
CACHED = {"type": "ephemeral"}


def auto(**settings):
    return Compressor(scoring_model="none", **settings)


def working(turns, said_lines=3, **rest):
    return [run(f"make {n}", log(100, f"job{n}"), said=log(said_lines, f"plan{n}"), **rest) for n in range(turns)]


def read(path, text, **rest):
    return Step([Use(text, {"path": path}, "read")], **rest)


@pytest.mark.parametrize(
    ("model", "bound"),
    [
        ("claude-3-7-sonnet-20250219", False),
        ("us.anthropic.claude-sonnet-4-5-20250929-v1:0", False),
        ("claude-sonnet-4-20250514", False),
        ("claude-opus-5-20260601", False),
        ("claude-fable-5", False),
        ("claude-mythos-5", False),
        ("deepseek-reasoner", False),
        ("moonshotai/kimi-k2", False),
        ("gpt-5-2025-08-07", False),
        ("gpt-6.1", False),
        ("o3", False),
        ("claude-opus-5-5", True),
        ("anthropic/claude-sonnet-5.5", True),
        ("claude-fable-5-1", True),
        ("claude-mythos-5-2", True),
        ("claude-opus-6", True),
        ("gpt-6.2-astra", True),
        ("openai/gpt-7", True),
        ("my-gateway-alias", True),
    ],
)
@pytest.mark.parametrize("format", FORMATS)
def test_which_models_bind(model, bound, format):
    history = parse(build(small_steps(1, thinking=True), format)).history
    assert ThinkingRules(history=history, model=model).is_bound == bound


@pytest.mark.parametrize("format", ["anthropic", "responses"])
def test_what_a_program_reads_is_not_cut_counted_or_marked(format):
    messages = build([run(f"make {n}", log()) for n in range(4)], format)
    for message in messages:
        for entry in message["content"] if isinstance(message.get("content"), list) else [message]:
            if entry.get("type") in ("tool_use", "function_call"):
                entry["caller"] = {"type": "program" if format == "responses" else "code_execution_20260120"}
    body = {"model": MODEL, "cache_control": CACHED, "input" if format == "responses" else "messages": messages}
    result = auto(recall="tool", edits="always").compress(body)
    assert result.body == body and result.stats.raw_tokens < 100


def edits(usage):
    compressor, count = auto(), 0
    for messages in requests(working(18, said_lines=300), "anthropic"):
        result = compressor.compress({"model": MODEL, "messages": messages})
        count += result.stats.edited
        if usage is not None:
            compressor.observe(result, input_tokens=result.stats.sent_tokens + 5000, **usage)
    return count


@pytest.mark.parametrize("usage", [None, {}, {"cache_read_tokens": 5000}])
def test_a_claude_request_with_no_breakpoint_may_get_one_from_a_gateway(usage):
    assert edits(usage) == 0


def test_replies_that_never_read_from_a_cache_make_edits_free():
    assert edits({"cache_read_tokens": 0}) >= 6


def test_the_same_request_with_another_choice_for_thinking_is_decided_anew():
    compressor, steps = auto(), [*reading(30, thinking=True), *small_steps(10, thinking=True), new_task(thinking=True)]
    dropping = [compressor.compress(request, model="claude-opus-5-5") for request in requests(steps)][-1]
    keeping = compressor.compress(build(steps), model="claude-opus-5-5", thinking="keep")
    assert "signature" not in str(dropping.messages) and keeping.messages == build(steps)


def test_prices_follow_the_size_and_the_lifetime():
    small, large = (prices_for("claude-haiku-5-5", tokens=size) for size in (100_000, 100_001))
    assert large.input_per_token == pytest.approx(5 * small.input_per_token)
    assert prices_for("kimi-k2").read < 1
    body = {"model": "gpt-6.2-astra", "input": "Hello", "prompt_cache_options": {"ttl": "12h"}}
    assert auto().compress(body).context.prices.write == 2.5
    mixed = build(small_steps(2), "anthropic")
    mixed[2]["content"][0]["cache_control"], mixed[4]["content"][0]["cache_control"] = {**CACHED, "ttl": "1h"}, CACHED
    assert auto().compress({"model": MODEL, "messages": mixed}).context.prices.write == 1.25


@pytest.mark.parametrize("restarts", [False, True])
@pytest.mark.parametrize("format", FORMATS)
def test_turns_that_a_compaction_keeps_go_as_before(format, restarts):
    steps, compressor = working(20), auto(edits="always")
    before = [compressor.compress(request, model=MODEL) for request in requests(steps, format)][-1]
    compacted = build([*steps[-5:], *small_steps(1)], format, task="Summary of the work.")
    if format == "anthropic":
        compacted[1]["content"].insert(0, {"type": "compaction", "content": "Summary."})
    after = (auto() if restarts else compressor).compress(compacted, model=MODEL, edits="never")
    assert [cut.text for cut in after.cuts] == [cut.text for cut in before.cuts if cut.slot[0] >= 15] != []


REREAD = [read("a.py", source()), read("b.py", source(9, "b")), read("./a.py", source(41))]


@pytest.mark.parametrize("restarts", [False, True])
@pytest.mark.parametrize("method", ["compress", "hold"])
@pytest.mark.parametrize(
    "start", [[read("a.py", "[Old tool result content cleared]")], []], ids=["cleared", "compacted"]
)
def test_a_reference_does_not_outlive_its_source(start, method, restarts):
    compressor = auto(recall="tool", edits="never")
    assert "same as above" in str([compressor.compress(request) for request in requests(REREAD)][-1].messages)
    compressor = auto(recall="tool", edits="never") if restarts else compressor
    later = build([*start, *REREAD[1:], *small_steps(1)])
    assert getattr(compressor, method)(later).messages == later


@pytest.mark.parametrize("edit", ["clear_tool_uses_20250919", "compact_20260112"])
def test_no_reference_is_made_where_the_provider_may_clear_its_source(edit):
    body = {"messages": build(REREAD, "anthropic"), "context_management": {"edits": [{"type": edit}]}}
    assert auto(recall="tool", edits="never").compress(body).body == body


def test_a_new_thread_is_compressed_and_a_continued_one_is_not():
    compressor, messages = auto(recall="tool"), build([run("make", log())], "anthropic")
    assert compressor.compress({"messages": messages, "thread": {"type": "create"}}).cuts
    assert not compressor.compress({"messages": messages, "thread": {"type": "continue", "id": "t"}}).cuts


def test_a_request_for_compaction_keeps_its_cuts_and_gets_no_new_one():
    compressor, steps = auto(recall="tool"), [run("make a", log(name="a")), run("make b", log(name="b"))]
    first = compressor.compress({"input": build(steps[:1], "responses")})
    last = compressor.compress({"input": [*build(steps, "responses"), {"type": "compaction_trigger"}]})
    assert last.cuts == first.cuts != []


@pytest.mark.parametrize("format", FORMATS)
def test_thinking_that_was_dropped_never_comes_back(format):
    steps = small_steps(4, thinking=True)
    auto().hold(build(steps[:2], format), drop_thinking=True)
    sent = [auto().compress(request).messages for request in requests(steps, format)[1:]]
    assert sent[-1] == build([*small_steps(2), *steps[2:]], format)
    assert all(after[: len(before)] == before for before, after in pairwise(sent))


@pytest.mark.parametrize("method", ["compress", "hold"])
@pytest.mark.parametrize("model", [MODEL, "claude-opus-5-5"])
def test_earlier_references_go_once_the_provider_may_clear_their_sources(method, model):
    compressor, steps = auto(recall="tool"), [*REREAD, *small_steps(2, thinking=True)]
    before = [compressor.compress({"model": model, "messages": messages}) for messages in requests(steps, "anthropic")]
    assert "same as above" in str(before[-1].messages)
    clearing = {"context_management": {"edits": [{"type": "clear_tool_uses_20250919"}]}}
    later = {"model": model, "messages": build([*steps, *small_steps(1, "next")], "anthropic"), **clearing}
    sent = str(getattr(compressor, method)(later).messages)
    assert "same as above" not in sent
    assert ("signature" in sent) == (model == MODEL)


@pytest.mark.parametrize(
    ("steps", "stays"), [(working(3, thinking=True), False), (small_steps(3, thinking=True), True)]
)
def test_hold_sends_no_thinking_that_may_rest_on_cuts_that_the_store_has_lost(steps, stays):
    sent = auto(recall="tool").hold(build(steps, "responses"), model="gpt-6.2-astra").messages
    assert ("encrypted_content" in str(sent)) == stays
