"""Only a person's new task, in the main conversation, ends a task or is a reason for an edit."""

import json

import pytest

from attncompress.formats import parse
from attncompress.proxy.hints import request_kind
from tests.auto.helpers import BOUND, MODEL, auto, reading
from tests.histories import ALL_FORMATS, FORMATS, build, log, new_task, requests, run, small_steps

WORK = [*reading(30, thinking=True), *small_steps(10, thinking=True)]
"""An edit is due at the next task."""

SIDE_REQUESTS = [
    "[SUGGESTION MODE: Guess the next prompt.]\n\nBe brief.",
    "<system-reminder>This is a side question from the user.</system-reminder>\n\nWhich file was it?",
    "The user stepped away and is coming back. Say where things stand.",
    "CRITICAL: Respond with TEXT ONLY. Write down what has happened.",
    "You are performing a CONTEXT CHECKPOINT COMPACTION. Write a handoff.",
    "Please summarize this conversation for another agent.",
    "Generate a title for the conversation above.",
]
NO_TASKS = [
    "<task-notification>\n<task-id>b1</task-id>\n<status>completed</status>\n</task-notification>",
    "<system-reminder>\nA hook has run.\n</system-reminder>\n<system-reminder>And another.</system-reminder>\n",
    '<subagent_notification>\n{"agent_path": "a1", "status": "done"}\n</subagent_notification>',
    '<teammate-message teammate_id="tests">All green.</teammate-message>',
    "<command-name>/model</command-name>\n<local-command-stdout>Set the model</local-command-stdout>",
    "[SYSTEM NOTIFICATION - NOT USER INPUT]\nThe build has ended.",
    "Stop hook feedback:\n[lint]: two files are not formatted",
    "SubagentStop hook feedback:\r\nrun the tests",
    "Output token limit hit. Resume directly.",
    "Message Type: FINAL_ANSWER\nTask name: /root\nPayload:\nNothing found.",
    "[Request interrupted by user]",
    "go on",
    "Yes, please continue!\n",
    "ok, let's do it",
    "2",
    "Continue with the task.",
    "继续",
    "<system-reminder>The date has changed.</system-reminder>\nkeep going",
]
TASKS = [
    "Now add a test for it.",
    "commit",
    "Now do task 2.",
    "next",
    "continue with the README",
    "<system-reminder>The date has changed.</system-reminder>\nRename the parser.",
    "<user_query>Rename the parser.</user_query>",
    "[Image #1] the header is too tall",
    "[the docs](https://example.com) say otherwise",
    "<div> tags break the page",
    "Why does the Stop hook feedback: line show twice?",
    "修复这个错误",
]


def thinking_in(result):
    return str(result.messages).count("'signature'") + str(result.messages).count("encrypted_content")


def after_work(compressor, format="anthropic", model=BOUND):
    """Play WORK. Returns its last result, and a function that sends the request with these words after a reply."""
    last = [compressor.compress(request, model=model, at=0) for request in requests(WORK, format)][-1]

    def send(words, **options):
        history = build([*WORK, new_task(words, thinking=True)], format)
        return compressor.compress(history, model=model, **{"at": 0, **options})

    return last, send


@pytest.mark.parametrize("words", [*SIDE_REQUESTS, *NO_TASKS, *TASKS])
def test_which_messages_end_a_task(words):
    for format in ALL_FORMATS:
        request = parse(build([new_task(words)], format))
        assert request.history.task_starts == ([1] if words in TASKS else [])
        assert request.is_side_request == (words in SIDE_REQUESTS)


def test_a_developer_message_does_not_hide_a_persons_task():
    *earlier, prompt = build([new_task()], "responses")
    history = parse([*earlier, {"role": "developer", "content": "The sandbox is now read-only."}, prompt]).history
    assert history.task_starts == [1]


@pytest.mark.parametrize("words", [NO_TASKS[0], NO_TASKS[6], "go on"])
def test_the_thinking_of_a_task_outlasts_a_message_that_is_no_task(words):
    _, send = after_work(auto())
    result = send(words)
    assert not result.stats.edited and thinking_in(result) == 41


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("side", [{"words": SIDE_REQUESTS[0]}, {"words": "Anything at all", "kind": "side"}])
def test_a_side_request_sends_what_is_cached_and_leaves_the_edit_to_the_real_one(format, side, tmp_path):
    _, send_alone = after_work(auto(store=tmp_path / "alone.db"), format)
    last, send = after_work(auto(), format)
    assert send(**side).messages[: len(last.messages)] == last.messages
    real = send("Now the docs.")
    assert real.stats.edited and real.messages == send_alone("Now the docs.").messages
    assert send(SIDE_REQUESTS[1]).messages[:-1] == real.messages[:-1]


@pytest.mark.parametrize("restarts", [False, True])
@pytest.mark.parametrize("model", [MODEL, BOUND])
def test_a_message_that_is_typed_again_inherits_the_cuts_of_the_first(model, restarts):
    steps = [*reading(3, functions=100), *small_steps(9)] if model == MODEL else WORK
    compressor = auto()
    for request in requests(steps, "anthropic"):
        compressor.compress(request, model=model)
    first = compressor.compress(build([*steps, new_task("Fix mod0_stage_7.")], "anthropic"), model=model)
    compressor = auto() if restarts else compressor
    again = compressor.compress(build([*steps, new_task("No, fix mod1_stage_9.")], "anthropic"), model=model)
    assert first.stats.edited and not (again.stats.edited or again.client_edited)
    assert again.messages[:-1] == first.messages[:-1]
    later = compressor.compress(
        build([*steps, new_task("No, fix mod1_stage_9."), *small_steps(1, "on")], "anthropic"), model=model
    )
    assert later.messages[: len(again.messages)] == again.messages


def test_a_side_request_keeps_the_cache_alive(tmp_path):
    wordy = reading(16, said=log(500, "plan"))

    def is_edited(side_requests):
        compressor = auto(cache_lifetime=300, store=tmp_path / f"{len(side_requests)}.db")
        for request in requests(wordy):
            compressor.compress(request, model=MODEL, at=0)
        for words in side_requests:
            compressor.compress(build([*wordy, new_task(words)]), model=MODEL, at=250)
        return compressor.compress(build([*wordy, new_task()]), model=MODEL, at=500).stats.edited

    assert is_edited([]) and not is_edited(SIDE_REQUESTS[2:3])


def test_a_subagent_gets_cuts_on_arrival_and_no_edit():
    compressor = auto(recall="tool")
    steps = [run("make", log()), *reading(60)]
    results = [compressor.compress(request, model=MODEL, kind="subagent") for request in requests(steps)]
    assert [cut.slot for cut in results[-1].cuts] == [(0, 0)]


def codex(**metadata):
    return {"x-codex-turn-metadata": json.dumps({"request_kind": "turn", "thread_source": "user", **metadata})}


@pytest.mark.parametrize(
    ("headers", "kind"),
    [
        ({}, None),
        ({"x-claude-code-request-class": "main"}, "main"),
        ({"x-claude-code-request-class": "auxiliary", "x-claude-code-agent-id": "a1"}, "side"),
        ({"x-claude-code-request-class": "compaction"}, "side"),
        ({"x-claude-code-request-class": "workflow"}, "subagent"),
        ({"x-claude-code-agent-id": "a1"}, "subagent"),
        ({"x-parent-session-id": "s1"}, "subagent"),
        (codex(), None),
        (codex(request_kind="compaction"), "side"),
        (codex(thread_source="tui_side_chat"), "side"),
        (codex(thread_source="subagent"), "subagent"),
        ({"x-codex-turn-metadata": "[not JSON"}, None),
    ],
)
def test_hints_in_headers(headers, kind):
    assert request_kind(headers, {}) == kind


def test_hints_in_a_body():
    assert request_kind({}, {"client_metadata": codex(request_kind="compaction")}) == "side"
    claude = {"x-claude-code-session-id": "s1"}
    messages = build([new_task()], "anthropic")
    messages[-2]["content"][-1]["cache_control"] = {"type": "ephemeral"}
    assert request_kind(claude, {"messages": messages}) == "side"
    assert request_kind({}, {"messages": messages}) is None
    messages[-1]["content"] = [{"type": "text", "text": "Next.", "cache_control": {"type": "ephemeral"}}]
    assert request_kind(claude, {"messages": messages}) is None
