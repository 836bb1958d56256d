import json

import pytest

from attncompress import formats
from attncompress.logs import read_log, read_logs
from tests.logs import samples
from tests.logs.clients import entry, line, result, rollout, said, turns, use


def history(log):
    return formats.parse(log.payload, log.format).history


def outline(log):
    return [(turn.action.strip(), [output.text for output in turn.outputs]) for turn in history(log).turns]


@pytest.fixture
def read(tmp_path):
    def logs(*lines):
        (path := tmp_path / "log.jsonl").write_text("\n".join(map(json.dumps, lines)))
        return read_logs(path)

    return logs


@pytest.mark.parametrize(
    ("sample", "suffix", "format"),
    [
        (samples.claude_code, ".jsonl", "anthropic"),
        (samples.codex, ".jsonl", "responses"),
        (samples.mini_with_text, ".json", "chat"),
        (samples.mini_with_tools, ".json", "chat"),
        (samples.swe_agent_with_text, ".traj", "chat"),
        (samples.swe_agent_with_tools, ".traj", "chat"),
        (samples.trae, ".json", "chat"),
        (samples.openhands, ".json", "chat"),
        (samples.openhands_evaluation, ".jsonl", "chat"),
        (samples.openhands_sdk, ".jsonl", "chat"),
        (samples.atif, ".json", "chat"),
    ],
)
def test_each_clients_log_gives_the_same_run(tmp_path, sample, suffix, format):
    [log] = read_logs(samples.save(sample, tmp_path / f"log{suffix}"))
    assert (log.format, log.model, history(log).task) == (format, samples.MODEL, samples.TASK)
    assert history(log).system == ("" if sample is samples.claude_code else samples.RULES)
    *turns, end = history(log).turns
    shown = [(command, samples.ENVELOPES.get(sample, "{}").format(text)) for command, text in samples.STEPS]
    assert [(output.call.command, output.text) for turn in turns for output in turn.outputs] == shown
    assert (len(turns), end.assistant_text) == (len(samples.STEPS), samples.END)


def test_real_logs_are_read(recorded):
    """Our samples show only what we know of each format."""
    expected = {
        "atif-openhands.json": ("chat", None, 2, 1),
        "atif-terminus2.json": ("chat", "gpt-4o", 3, 3),
        "claude-code.jsonl": ("anthropic", "claude-sonnet-4-5-20250929", 36, 71),
        "codex-rollout.jsonl": ("responses", "gpt-5.5", 32, 61),
        "mini-swe-agent-v1.traj.json": ("chat", "google/gemini-3-pro-preview", 38, 36),
        "mini-swe-agent-v2.traj.json": ("chat", "deepseek/deepseek-reasoner", 47, 46),
        "openhands-events.json": ("chat", "claude-3-5-sonnet-20241022", 2, 1),
        "openhands-output.jsonl": ("chat", "meta-llama/llama-4-maverick", 23, 22),
        "openhands-sdk-events.jsonl": ("chat", "litellm_proxy/minimax-m2.7", 2, 3),
        "swe-agent-function-calling.traj": ("chat", "replay", 13, 13),
        "swe-agent-text.traj": ("chat", "gpt-4o", 11, 10),
        "trae-agent-anthropic.json": ("chat", "us.anthropic.claude-sonnet-4-5-20250929-v1:0", 34, 33),
        "trae-agent-openai.json": ("chat", "gpt-5-2025-08-07", 30, 29),
    }
    for name, facts in expected.items():
        [log] = read_logs(recorded / "runs" / "native" / name)
        assert (log.format, log.model, len(history(log).turns), len(history(log).outputs)) == facts, name


@pytest.mark.parametrize(
    ("native", "converted"),
    [
        ("claude-code.jsonl", "claude-code-soundrecorder-22ad9e"),
        ("codex-rollout.jsonl", "codex-mise-e57ef4"),
        ("mini-swe-agent-v1.traj.json", "mini-gemini3-scikit-learn-12973"),
        ("mini-swe-agent-v2.traj.json", "mini2-deepseek-sqlfluff-1625"),
    ],
)
def test_a_real_log_equals_an_independent_conversion_of_it(recorded, native, converted):
    # The conversion puts parallel results in the order of their calls.
    found, expected = (
        [(action, sorted(outputs)) for action, outputs in outline(read_log(recorded / "runs" / path))]
        for path in (f"native/{native}", f"dev/{converted}.json")
    )
    assert found[: len(expected)] == expected


def test_claude_code_joins_the_blocks_of_a_reply_with_results_on_side_branches(read):
    [log] = read(
        entry("1", None, "task"),
        entry("2", "1", [{"type": "thinking", "thinking": "", "signature": "x"}], "r1"),
        entry("3", "2", use("a"), "r1"),
        entry("4", "3", result("a")),
        entry("5", "3", use("b"), "r1"),
        entry("6", "5", result("b")),
        {"sessionId": "s", "uuid": "7", "parentUuid": "6", "type": "attachment"},
        entry("8", "7", "Overloaded", "r2", isApiErrorMessage=True),
        entry("9", "8", "Done", "r3"),
    )
    assert outline(log) == [("a\nb", ["a out", "b out"]), ("Done", [])]
    assert history(log).turns[0].has_signed_thinking


def test_claude_code_leaves_a_rewound_branch_out_and_bridges_a_missing_parent(read):
    [log] = read(
        *(entry("1", None, "task"), entry("2", "1", "Which?", "r1")),
        *(entry("3", "2", "first"), entry("4", "3", use("a"), "r2"), entry("5", "4", result("a"))),
        *(entry("6", "2", "second"), entry("7", "lost", use("b"), "r3"), entry("8", "7", result("b"))),
    )
    assert outline(log) == [("Which?", []), ("b", ["b out"])]


def test_claude_code_compactions_and_subagents_are_conversations_of_their_own(read):
    logs = read(
        *(entry("1", None, "task"), entry("2", "1", "One", "r1")),
        {"sessionId": "s", "uuid": "3", "parentUuid": None, "type": "system", "subtype": "compact_boundary"},
        entry("4", "3", "summary", isCompactSummary=True),
        *(entry("5", None, "errand", isSidechain=True), entry("6", "5", "Sub", "r2", isSidechain=True)),
        entry("7", "4", "Two", "r3"),
    )
    assert [(history(log).task, outline(log)[0][0]) for log in logs] == [
        ("errand", "Sub"),
        ("task", "One"),
        ("summary", "Two"),
    ]


def test_codex_starts_anew_from_a_compaction(read):
    def item(role, text):
        return {"type": "message", "role": role, "content": text}

    logs = read(
        {"type": "session_meta", "payload": {"base_instructions": {"text": "rules"}}},
        {"type": "turn_context", "payload": {"model": "gpt-5"}},
        *({"type": "response_item", "payload": item(*said)} for said in [("user", "task"), ("assistant", "One")]),
        {"type": "event_msg", "payload": {"type": "token_count", "info": {"last_token_usage": {"input_tokens": 900}}}},
        {"type": "compacted", "payload": {"message": "", "replacement_history": [item("user", "summary")]}},
        {"type": "response_item", "payload": item("assistant", "Two")},
    )
    assert [(history(log).system, history(log).task, outline(log), log.first_input_tokens) for log in logs] == [
        ("rules", "task", [("One", [])], 900),
        ("rules", "summary", [("Two", [])], 0),
    ]


def test_trae_shows_a_failed_call_with_its_error(read):
    call = {"call_id": "c", "name": "bash", "arguments": {"command": "make"}}
    failed = {"role": "user", "content": None, "tool_result": {"call_id": "c", "result": None, "error": "no rule"}}
    interactions = [
        {"input_messages": [{"role": "user", "content": "task"}], "response": {"content": "", "tool_calls": [call]}},
        {"input_messages": [failed], "response": {"content": "Done", "tool_calls": None}},
    ]
    assert outline(*read({"llm_interactions": interactions})) == [("make", ["Error: no rule"]), ("Done", [])]


def test_swe_agent_pairs_results_and_reads_a_config_saved_as_text(read):
    call = {"id": "c", "type": "function", "function": {"name": "bash", "arguments": '{"command": "ls"}'}}
    messages = [{"role": "assistant", "tool_calls": [call]}, {"role": "tool", "content": "a", "tool_call_ids": ["c"]}]
    config = json.dumps({"agent": {"model": {"name": "gpt-4o"}}})
    [log] = read({"trajectory": [], "history": messages, "replay_config": config})
    assert (history(log).outputs[0].call.name, log.model) == ("bash", "gpt-4o")


def test_mini_swe_agent_unfolds_responses_and_drops_its_bookkeeping(read):
    call = {"type": "function_call", "call_id": "c", "name": "bash", "arguments": '{"command": "ls"}'}
    output = {"type": "function_call_output", "call_id": "c", "output": "a"}
    messages = [{"object": "response", "output": [call]}, {**output, "extra": {"raw_output": "a"}}, {"role": "exit"}]
    [log] = read({"trajectory_format": "mini-swe-agent-1.1", "messages": messages})
    assert (log.payload, log.format) == ([call, output], "responses")


def test_openhands_reads_parallel_actions_as_one_reply_and_passes_over_a_failed_run(read):
    calls = [{"id": name, "function": {"name": "bash", "arguments": json.dumps({"c": name})}} for name in "ab"]
    reply = {"choices": [{"message": {"role": "assistant", "content": None, "tool_calls": calls}}]}
    events = [{"source": "user", "action": "message", "args": {"content": "task"}}]
    for name in "ab":
        metadata = {"tool_call_metadata": {"tool_call_id": name, "model_response": reply}}
        events += [{"action": "run", "args": {}, **metadata}, {"observation": "run", "content": name, **metadata}]
    runs = [{"instance_id": "i", "test_result": {}, "history": history} for history in (None, events)]
    assert outline(*read(*runs)) == [("a\nb", ["a", "b"])]


def test_the_openhands_sdk_keeps_thinking_and_errors(read):
    def action(name, **rest):
        call = {"id": name, "name": "terminal", "arguments": json.dumps({"c": name})}
        return {"kind": "ActionEvent", "llm_response_id": "r", "tool_call": call, **rest}

    [log] = read(
        {"kind": "SystemPromptEvent", "system_prompt": {"type": "text", "text": "rules"}},
        {"kind": "MessageEvent", "llm_message": {"role": "user", "content": [{"type": "text", "text": "task"}]}},
        *(action("a", thinking_blocks=[{"type": "thinking", "signature": "x"}]), action("b")),
        {"kind": "ObservationEvent", "tool_call_id": "a", "observation": {"content": [{"type": "text", "text": "ok"}]}},
        {"kind": "AgentErrorEvent", "tool_call_id": "b", "error": "failed"},
    )
    assert (history(log).system, history(log).task, outline(log)) == ("rules", "task", [("a\nb", ["ok", "failed"])])
    assert history(log).turns[0].has_signed_thinking


def test_atif_gives_a_result_without_an_id_to_the_last_call(read):
    calls = [{"tool_call_id": "c", "function_name": "keys", "arguments": {"keystrokes": "ls"}}]
    step = {"source": "agent", "message": "", "tool_calls": calls, "observation": {"results": [{"content": "a"}]}}
    assert outline(*read({"schema_version": "ATIF-v1.6", "steps": [step]})) == [("ls", ["a"])]


def rolled_back(count):
    return line("event_msg", type="thread_rolled_back", num_turns=count)


COMPACTED = line("compacted", replacement_history=[said("user", "summary")])


@pytest.mark.parametrize(
    ("lines", "left"),
    [
        ([*turns(1, 2, 3), rolled_back(2), *turns(4)], (1, 4)),
        ([*turns(1, 2, 3), rolled_back(1), rolled_back(1), rolled_back(0)], (1,)),
        ([*turns(1), rolled_back(5), *turns(2)], (2,)),
        ([*turns(1, 2), COMPACTED, rolled_back(1), *turns(3)], (1, 3)),
    ],
)
def test_codex_leaves_out_what_was_rolled_back(read, lines, left):
    assert [log.payload for log in read(*rollout(lines))] == [read(*rollout(turns(*left)))[0].payload]


@pytest.mark.parametrize(("parent", "left"), [("1", ["one", "three"]), ("__root__", ["three"])])
def test_the_openhands_sdk_leaves_out_an_abandoned_branch_and_a_repeated_event(read, parent, left):
    def event(id, text, **rest):
        message = {"role": "user", "content": [{"type": "text", "text": text}]}
        return {"kind": "MessageEvent", "id": id, "llm_message": message, **rest}

    state = {"kind": "ConversationStateUpdateEvent", "id": "s", "parent_id": "2"}
    [log] = read(event("1", "one"), event("2", "two"), *[event("3", "three", parent_id=parent)] * 2, state)
    assert [message["content"] for message in log.payload] == left
