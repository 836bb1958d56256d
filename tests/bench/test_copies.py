"""Each request is counted once, with all the history that it carried."""

import json
from dataclasses import astuple

import pytest

from attncompress.lab.bench.corpus import load_runs, load_sessions
from attncompress.lab.bench.measure import measure
from attncompress.lab.bench.prompt import BilledPrompts
from attncompress.logs.documents import zstd
from attncompress.logs.whole_sessions import WholeSession
from attncompress.replay.run import Run
from attncompress.settings import load_settings
from tests.logs.clients import calls, entry, line, ordered_id, rollout, said, turns, use, write

TASK = entry("task", None, "task")
PARENT = rollout(turns(1, 2))


@pytest.fixture
def counted(tmp_path_factory):
    """The requests in a folder of these files, and the four sums of their uncompressed bill."""

    def count(files, method="original"):
        folder = tmp_path_factory.mktemp("logs")
        for name, lines in files.items():
            path = write(folder / name, lines)
            if name.endswith(".zst"):
                path.write_bytes(zstd.compress(path.read_bytes()))
        settings = load_settings(method=method, scoring_model="none")
        runs = [measure(session, settings) for session in load_sessions([folder], "gpt-5", print)]
        bills = zip(*(astuple(run.raw) for run in runs), strict=True)
        return sum(len(run.seconds) for run in runs), *(round(sum(sums)) for sums in bills)

    return count


def pointing(parent, end, lines):
    return rollout(lines, start=end, history_base={"thread_id": parent, "end_ordinal_exclusive": end})


@pytest.mark.parametrize(
    "files",
    [
        {"rollout-a.jsonl.zst": rollout(turns(1, 2, 3, 4))},
        {"a.jsonl": rollout(turns(1, 2, 3, 4)), "a.jsonl.zst": rollout(turns(1, 2, 3, 4)), "old/a.jsonl": PARENT},
        {"a.jsonl": PARENT, "b.jsonl": rollout([*PARENT, *turns(3, 4)], "second", forked_from_id="first")},
        {"a.jsonl": PARENT, "b.jsonl": rollout([*PARENT, *turns(3, 4)], ordered_id(25), forked_from_id="first")},
        {
            "archived_sessions/rollout-a.jsonl.zst": PARENT,
            "sessions/1/rollout-b.jsonl": pointing("a", 13, turns(3)),
            "sessions/2/rollout-c.jsonl": pointing("b", 20, turns(4)),
        },
    ],
    ids=["packed", "copies", "fork", "fork with ordered ids", "forks that point"],
)
@pytest.mark.parametrize("method", ["original", "auto"])
def test_codex_files_come_to_one_session_that_did_the_same_work(counted, files, method):
    assert counted(files, method) == counted({"a.jsonl": rollout(turns(1, 2, 3, 4))}, method)


@pytest.mark.parametrize("fork", [rollout(turns(1, 3), "second"), pointing("a", 7, turns(3))])
def test_a_fork_from_the_middle_carries_only_the_history_before_it(counted, fork):
    both = counted({"rollout-a.jsonl": PARENT, "rollout-b.jsonl": fork})
    first, second, shared = (counted({"a.jsonl": rollout(turns(*numbers))}) for numbers in [(1, 2), (1, 3), (1,)])
    assert both[:2] == (6, first[1] + second[1] - shared[1])


@pytest.mark.parametrize("meta", [{"subagent_history_start_ordinal": 3}, {"id": ordered_id(25), "forked_from_id": "a"}])
def test_a_codex_subagent_is_not_charged_for_the_words_that_it_was_given(counted, meta):
    given = [line("response_item", **said(role, "words")) for role in ("user", "assistant")]
    assert counted({"a.jsonl": rollout([*given, *turns(3)], **meta)})[0] == 2


@pytest.mark.parametrize("parent", ["gone", "b"])
def test_a_fork_whose_parent_cannot_be_had_says_so(counted, capsys, parent):
    assert counted({"rollout-b.jsonl": pointing(parent, 0, turns(3))})[0] == 2
    assert f"from session {parent}: its file was not found" in capsys.readouterr().out


def test_turns_that_a_codex_compaction_kept_are_no_requests(counted):
    kept = [said("user", "ask"), said("assistant", "done"), said("user", "summary")]
    assert counted({"a.jsonl": rollout([*turns(1), line("compacted", replacement_history=kept), *turns(2)])})[0] == 4


def test_a_claude_code_session_copied_into_a_new_file_counts_once(counted):
    files = {"a.jsonl": [TASK, *calls("task", "abc")], "b.jsonl": [TASK, *calls("task", "abde")]}
    assert counted(files)[0] == 5


def test_a_forked_claude_code_subagent_carries_its_parents_history(counted):
    pointer = {"type": "fork-context-ref", "parentSessionId": "s", "parentLastUuid": "b-out"}
    fork = [pointer, entry("copy", None, use("c"), "reply-c"), entry("errand", "copy", "go"), *calls("errand", "de")]
    files = {"s.jsonl": [TASK, *calls("task", "abc")], "s/subagents/agent-1.jsonl": fork}
    start = [TASK, *calls("task", "ab"), entry("copy", "b-out", use("c"), "reply-c")]
    assert counted(files) == counted({"s.jsonl": [*start, *fork[2:]]})


@pytest.mark.parametrize(
    "named",
    [
        {"preservedSegment": {"anchorUuid": "summary", "headUuid": "b", "tailUuid": "c-out"}},
        {"preservedMessages": {"anchorUuid": "summary", "uuids": ["b", "b-out", "c", "c-out"]}},
    ],
)
@pytest.mark.parametrize("parent", ["summary", "c-out"])
def test_turns_that_a_claude_code_compaction_kept_are_history_only(tmp_path, named, parent):
    boundary = {"uuid": "boundary", "parentUuid": None, "type": "system", "compactMetadata": named}
    later = calls(parent, "de")
    later[0]["message"]["usage"] = {"input_tokens": 1000}
    later[2]["message"]["usage"] = {"input_tokens": 1100}
    lines = [TASK, *calls("task", "abc"), boundary, entry("summary", "boundary", "summary"), *later]
    logs = load_runs([write(tmp_path / "s.jsonl", lines)], "gpt-5", pytest.fail)
    before, after = map(Run.of, logs)
    assert "".join(turn.action.strip() for turn in Run.of(*logs).history.turns) == "abcde"
    assert ["".join(turn.action.strip() for turn in run.history.turns) for run in (before, after)] == ["abc", "bcde"]
    assert after.unrecorded_tokens + after.history.until(2).tokens == 1000
    found = measure(WholeSession.of(logs[1]), load_settings(method="original"))
    assert len(found.seconds) == 2
    assert found.raw.cached_tokens == BilledPrompts(after)(after.messages[: after.history.turns[2].start]).tokens


def chat(*words):
    return [{"role": role, "content": word} for word in words for role in ("user", "assistant")]


def atif(*words, copied=0, **rest):
    steps = [{"source": source, "message": word} for word in words for source in ("user", "agent")]
    steps = [step | {"is_copied_context": n < 2 * copied} for n, step in enumerate(steps)]
    return {"schema_version": "ATIF-v1.7", "steps": steps, **rest}


def attempt(*words, shown=()):
    return {"trajectory": [], "history": [*(message | {"is_demo": True} for message in chat(*shown)), *chat(*words)]}


@pytest.mark.parametrize(
    ("lines", "requests"),
    [
        ([{"messages": chat(*"abcd"[:length])} for length in (2, 3, 4)], 4),
        ([{"messages": chat(*words)} for words in ("abc", "abd")], 6),
        ([{"messages": chat(*"ab"), "model": model} for model in "xy"], 4),
        ([atif(*"abc", copied=2)], 1),
        ([atif(*"ab", subagent_trajectories=[atif(*"cde")])], 5),
        ([attempt(*"ab") | {"attempts": [attempt(*"ab"), attempt(*"cde")]}], 5),
        ([attempt(*"ab", shown="xyz")], 2),
    ],
    ids=["growing bodies", "attempts that begin alike", "two models", "copied", "subagent", "retries", "demonstration"],
)
def test_other_logs_count_the_requests_that_were_made(counted, lines, requests):
    assert counted({"a.jsonl": lines})[0] == requests


def test_a_session_and_its_conversion_are_known_by_their_call_ids(counted, capsys):
    ids = [f"toolu_{letter * 24}" for letter in "ab"]
    made = ([{"tool_call_id": id, "function_name": "sh", "arguments": json.dumps({"c": 1})}] for id in ids)
    steps = [{"source": "agent", "message": "", "tool_calls": c, "observation": {"results": [{}]}} for c in made]
    assert counted({"a.jsonl": [TASK, *calls("task", ids)], "b.json": [atif() | {"steps": steps}]})[0] == 2
    assert "b.json only repeats requests of another run" in capsys.readouterr().out
