"""Which turns are folded, and when."""

import json
from dataclasses import replace

import pytest

from attncompress import Compressor
from attncompress.methods.auto.policy import EditPolicy
from tests.auto.helpers import BOUND, FOLDS_ALL, MODEL, auto, read, reading, write
from tests.histories import Step, Use, build, log, new_task, requests, run, small_steps, source
from tests.store.test_privacy import KEY, stored

FREE = {"recall": "tool", "cache_read_price": 1, "cache_write_price": 1}
WORK = reading(2)
FILLERS = reading(9, "filler", functions=8)
LATER = [*FILLERS[1:], new_task()]
"""The end of the task, which fills the working set."""
SKILL = "Run the linter first.\n" * 40


def result_for(steps, format="chat", model=MODEL, policy=FOLDS_ALL, **settings):
    return auto(policy, **FREE | settings).compress(build(steps, format), model=model)


def folded(result):
    return [(fold.start, fold.end) for fold in result.folds]


def test_a_finished_task_is_folded_up_to_the_working_set():
    result = result_for([*WORK, *LATER])
    assert folded(result) == [(0, 2)]
    assert result.messages[2] == {"role": "user", "content": result.folds[0].note}
    assert result.messages[3:] == build([*WORK, *LATER])[6:]


@pytest.mark.parametrize(
    "changes",
    [
        {"fold": "never"},
        {"edits": "never"},
        {"recall": "none"},
        {"format": "gemini", "model": "gemini-3-pro"},
        {"model": "deepseek-chat"},
        {"model": "a gateway's alias"},
        {"model": "a gateway's alias", "format": "converse"},
    ],
    ids=str,
)
def test_nothing_is_folded_without_leave_or_recall_or_where_it_may_be_invalid(changes):
    assert not result_for([*WORK, *LATER], **changes).folds


def test_a_running_task_is_folded_only_if_the_client_would_soon_compact_it_and_the_model_allows():
    steps = [*reading(3, thinking=True), *reading(10, "more", thinking=True)]

    def after_reply_of(tokens, model):
        compressor = auto(FOLDS_ALL, **FREE)
        options = {"model": model, "owner": str(tokens)}
        first = compressor.compress(build(steps[:-1]), edits="never", **options)
        compressor.observe(first, input_tokens=tokens)
        return folded(compressor.compress(build(steps), edits="always", **options))

    assert after_reply_of(150_000, "claude-sonnet-4-5")
    assert not after_reply_of(100_000, "claude-sonnet-4-5")
    assert not after_reply_of(151_000, "claude-opus-4-8"), "its window is far larger"
    assert not after_reply_of(900_000, BOUND)


def test_thinking_that_the_user_keeps_keeps_its_turn():
    steps = [*WORK, *reading(1, "thought", thinking=True), *reading(2, "more"), *LATER]
    assert folded(result_for(steps, thinking="keep")) == [(0, 2), (3, 5)]
    assert folded(result_for(steps)) == [(0, 5)]


STAYING = {
    "a refusal": run("rm -r build", "The user doesn't want to proceed with this tool use."),
    "an answer": Step([Use("Use the second.", {"questions": ["Which?"]}, "AskUserQuestion")]),
    "a skill": read("skills/deploy/SKILL.md", SKILL),
    "a report": Step([Use("I found the cause.", {"prompt": "Find the cause of it"}, "Agent")]),
    "typed words": run("make", "ok", note="Wait, do not touch the tests."),
    "words in a result": run("make", "ok\n<system-reminder>The user sent a message: stop.</system-reminder>"),
    "rules in a result": run("make", "ok\n<system-reminder>Indent with tabs in this folder.</system-reminder>"),
    "a finding": run("make", "ok", said="The cause is the cursor. " * 20),
    "a secret": run("env", f"OPENAI_API_KEY={KEY}"),
    "an image": Step([Use(["A screenshot.", None])]),
    "a protected tool": Step([Use("ok", {}, "precious")]),
}


@pytest.mark.parametrize("kind", STAYING)
def test_a_turn_stays_if_it_holds(kind):
    steps = [*WORK, STAYING[kind], *reading(2, "more"), *LATER]
    assert folded(result_for(steps, "anthropic", protect="precious")) == [(0, 2), (3, 5)]


def test_a_turn_stays_if_it_loads_a_tool_or_its_call_is_answered_later():
    loading = build([*WORK, run("x", ["found"]), *reading(2, "more"), *LATER], "anthropic")
    loading[6]["content"][0]["content"] = [{"type": "tool_reference", "tool_name": "deploy"}]
    assert folded(auto(FOLDS_ALL, **FREE).compress(loading, model=MODEL)) == [(0, 2), (3, 5)]

    items = build([*WORK, *LATER], "responses")
    items[2]["call_id"] = items[3]["call_id"] = "slow"
    late = {"type": "function_call_output", "call_id": "slow", "output": "More."}
    compressor = auto(FOLDS_ALL, **FREE)
    assert folded(compressor.compress(items, model="gpt-5.5")) == [(0, 2)]
    longer = [*items, *build(small_steps(1, "next"), "responses")[2:], late]
    assert items[2] in compressor.compress(longer, model="gpt-5.5").messages


def test_a_stored_call_is_not_parted_from_the_reasoning_before_it():
    items = build([*reading(2, thinking=True), *LATER], "responses")
    calls = [item for item in items if item.get("type") == "function_call"]
    for number, call in enumerate(calls):
        call["id"] = f"fc_{number}"
    for store, expected in ((True, [(0, 1)]), (False, [(0, 2)])):
        body = {"model": "gpt-5.5", "input": items, "store": store}
        assert folded(auto(FOLDS_ALL, **FREE).compress(body, owner=str(store))) == expected


def test_of_rules_that_the_client_appends_twice_the_later_turn_stays():
    twice = [replace(STAYING["rules in a result"], said=said) for said in ("First.", "Again.")]
    assert folded(result_for([*WORK, *twice, *reading(1, "more"), *LATER])) == [(0, 3), (4, 5)]


def test_of_instructions_that_were_read_twice_the_later_reading_stays():
    again = read("skills/deploy/SKILL.md", SKILL)
    changed = read("skills/deploy/SKILL.md", SKILL.replace("first", "last"))
    assert folded(result_for([STAYING["a skill"], *WORK, again, *reading(1, "more"), *LATER]))[0] == (0, 3)
    assert folded(result_for([STAYING["a skill"], *WORK, changed, *reading(1, "more"), *LATER]))[0] == (1, 3)


@pytest.mark.parametrize("split_first", [True, False])
def test_so_it_does_if_one_reading_came_in_several_parts(split_first):
    whole = STAYING["a skill"]
    split = read("skills/deploy/SKILL.md", [SKILL, SKILL])
    first, second = (split, whole) if split_first else (whole, split)
    assert folded(result_for([first, *WORK, second, *reading(1, "more"), *LATER])) == [(0, 3), (4, 5)]


def test_the_view_of_a_file_in_use_stays_with_the_changes_that_it_lacks():
    steps = [*WORK, read("a.py", source()), write("a.py"), *reading(2, "more"), *FILLERS[:4], write("a.py")]
    assert folded(result_for([*steps, *FILLERS[4:7], new_task()])) == [(0, 2), (4, 6)]


def test_a_note_spans_only_the_clients_standing_reminders():
    stock, news = "Say what you are doing.", "The file was changed by a linter."
    steps = [replace(step, system=stock) for step in reading(3)]
    steps += [read("b.py", source(), system=news), *reading(3, "more"), *LATER]
    result = result_for(steps, "anthropic")
    assert folded(result) == [(0, 4), (5, 7)]
    assert result.messages[2] == {
        "role": "system",
        "content": [{"type": "text", "text": text} for text in (stock, news)],
    }
    assert [message["role"] for message in result.messages[:6]] == [
        "user",
        "user",
        "system",
        "assistant",
        "user",
        "user",
    ]


@pytest.mark.parametrize("place", ["system", "result"])
def test_a_counter_after_every_turn_stops_no_fold_and_only_its_latest_value_stays(place):
    steps = []
    for n, step in enumerate([*reading(8), *LATER]):
        counter = f"<system-reminder>{9000 - n} tokens left</system-reminder>"
        uses = [replace(use, output=use.output + counter) for use in step.uses]
        steps.append(replace(step, system=counter) if place == "system" else replace(step, uses=uses))
    steps[0] = replace(steps[0], said="A finding. " * 40)
    result = result_for(steps, "anthropic")
    assert folded(result) == [(1, 8)]
    assert result.messages[3] == {"role": "user", "content": result.folds[0].note}
    assert ["8993" in str(result.messages), "8994" in str(result.messages)] == [place == "system", False]


def test_a_turn_whose_code_may_well_be_quoted_again_is_kept_until_it_is_older():
    written = Step([Use("Done.", {"path": "new.py", "content": source(3, "fresh")}, "write")])
    steps = [*small_steps(40, "old"), written, *small_steps(13), new_task()]
    policy = EditPolicy(fold_from_tokens=0)

    def is_folded(steps):
        result = result_for(steps, policy=policy, cache_read_price=0.1, edits="always")
        return any(40 in fold.turns for fold in result.folds)

    assert not is_folded(steps)
    assert is_folded([*steps, *small_steps(200, "later"), new_task()])


def test_a_long_session_levels_off():
    steps = [step for task in range(10) for step in (*reading(20, f"task{task}_", 4), new_task(f"Now task {task}."))]
    sizes = {}
    for fold in ("auto", "never"):
        compressor, sent = Compressor(recall="tool", fold=fold), []
        for request in requests(steps):
            result = compressor.compress(request, model=MODEL)
            compressor.observe(result, input_tokens=90_000 + result.stats.sent_tokens)
            sent.append(len(json.dumps(result.messages)))
        sizes[fold] = sent[-1] - sent[-85]
    assert sizes["auto"] < sizes["never"] / 2


def test_neither_arguments_nor_replies_are_stored_and_a_restart_writes_the_same_note():
    steps = [*WORK, run("deploy --to private-host", log(30), said="Off it goes."), *LATER]
    result = result_for(steps)
    restarted = auto(FOLDS_ALL, **FREE)
    assert "private-host" in result.folds[0].note
    assert restarted.hold(build([*steps, *small_steps(1)]), model=MODEL).messages[:-2] == result.messages
    assert not any(words in stored(restarted) for words in ("private-host", "mod0.py", "Off it goes"))


def test_the_outputs_of_a_fold_are_stored_again_after_a_purge():
    compressor = auto(FOLDS_ALL, **FREE)
    [fold] = compressor.compress(build([*WORK, *LATER]), model=MODEL).folds
    compressor.store.purge()
    compressor.hold(build([*WORK, *LATER, *small_steps(1)]), model=MODEL)
    assert compressor.expand(f"{fold.id}.2") == source(25, "mod1")


def test_a_note_that_comes_out_differently_costs_a_bound_model_its_thinking_and_not_its_request():
    failing = run("make", "Exit code 2\n" + log(30), thinking=True)
    steps = [*reading(2, thinking=True), failing, *LATER]
    compressor = auto(FOLDS_ALL, **FREE)
    assert "exit code 2" in compressor.compress(build(steps), model=BOUND).folds[0].note
    steps += small_steps(2, thinking=True)
    compressor.compress(build(steps[:-1]), model=BOUND)
    assert "thinking_blocks" in str(compressor.compress(build(steps), model=BOUND).messages)
    steps[2] = run("make", "[Old tool result content cleared]", thinking=True)
    result = compressor.compress(build([*steps, *small_steps(1, "next")]), model=BOUND)
    assert "thinking_blocks" not in str(result.messages)
    assert compressor.expand(f"{result.folds[0].id}.3").startswith("Exit code 2")


def test_a_compaction_that_keeps_a_fold_keeps_its_note():
    steps = [*reading(2, "early"), new_task(), *WORK, *LATER]
    compressor = auto(FOLDS_ALL, **FREE)
    before = compressor.compress(build(steps), model=MODEL)
    steps += small_steps(1, "next")
    compressor.compress(build(steps), model=MODEL)
    after = compressor.hold(build([*steps[3:], *small_steps(1, "last")], task="A summary."), model=MODEL)
    assert [fold.note for fold in after.folds] == [before.folds[1].note]
