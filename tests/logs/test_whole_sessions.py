"""Each client's compactions and subagents are read as parts of one session."""

import pytest

from attncompress.logs import read_logs
from attncompress.logs.whole_sessions import conversations_in, sessions_of
from attncompress.replay.run import GO_ON, Run
from tests.logs.clients import calls, entry, line, rollout, said, turns, write


def sessions(*paths):
    return sessions_of(stretches for path in paths for stretches in conversations_in(read_logs(path)))


def only_run(path):
    [session] = sessions(path)
    [stretches] = session.conversations
    return Run.of(*stretches)


def prompts(run):
    return [text for turn in run.history.turns for text in turn.user_texts if "environment" not in text]


@pytest.mark.parametrize("trigger", ["auto", "manual"])
def test_claude_code_goes_on_with_the_new_prompt_and_without_the_summary(tmp_path, trigger):
    boundary = {"uuid": "boundary", "parentUuid": None, "type": "system", "compactMetadata": {"trigger": trigger}}
    after = [
        boundary,
        entry("summary", "boundary", "Summary.", isCompactSummary=True),
        entry("new", "summary", "Next."),
    ]
    entries = [entry("task", None, "Task."), *calls("task", "ab"), *after, *calls("new", "cd")]
    run = only_run(write(tmp_path / "a.jsonl", entries))
    assert ([turn.action.strip() for turn in run.history.turns], prompts(run)) == (list("abcd"), ["Next."])
    assert {turn: found.was_asked_for for turn, found in run.compactions.items()} == {2: trigger == "manual"}


@pytest.mark.parametrize("is_typed", [False, True])
def test_codex_goes_on_without_the_replacement_history(tmp_path, is_typed):
    compaction = [line("compacted", replacement_history=[said("user", "ask 1"), said("user", "Summary.")])]
    if is_typed:
        compaction = [line("event_msg", type="task_started"), *compaction, line("event_msg", type="task_complete")]
    run = only_run(write(tmp_path / "a.jsonl", rollout([*turns(1), *compaction, *turns(2)])))
    assert (len(run.history.turns), prompts(run)) == (4, ["ask 2"])
    assert {turn: found.was_asked_for for turn, found in run.compactions.items()} == {2: is_typed}


def test_two_replies_with_only_a_compaction_between_them_stay_two_turns(tmp_path):
    def steps(*sources):
        return [{"source": source, "message": f"{source} speaks"} for source in sources]

    compaction = {"source": "system", "message": "", "extra": {"context_management": {"boundary": "replace"}}}
    trajectory = {"schema_version": "ATIF-v1.7", "steps": [*steps("user", "agent"), compaction, *steps("agent")]}
    trajectory["subagent_trajectories"] = [{"schema_version": "ATIF-v1.7", "steps": steps("user", "agent")}]
    [session] = sessions(write(tmp_path / "a.json", [trajectory]))
    main, subagent = (Run.of(*stretches) for stretches in session.conversations)
    assert (len(main.history.turns), prompts(main), list(main.compactions)) == (2, [GO_ON], [1])
    assert (main.kind, subagent.kind) == ("main", "subagent")


def test_a_codex_subagent_belongs_to_the_session_that_started_it(tmp_path):
    source = {"subagent": {"thread_spawn": {"parent_thread_id": "parent"}}}
    child = write(tmp_path / "a.jsonl", rollout(turns(2), id="child", source=source))
    parent = write(tmp_path / "b.jsonl", rollout(turns(1), id="parent", source="cli"))
    [session] = sessions(child, parent)
    assert [(log.session, log.subagent) for log in session.logs] == [("parent", None), ("parent", "child")]


def test_a_gemini_subagent_belongs_to_the_session_that_its_folder_is_named_after(tmp_path):
    def chat(session):
        messages = [{"id": kind, "type": kind, "content": "Hello."} for kind in ("user", "gemini")]
        return [{"sessionId": session, "projectHash": "p"}, *messages]

    child = write(tmp_path / "chats" / "parent" / "child.jsonl", chat("child"))
    [session] = sessions(child, write(tmp_path / "chats" / "session-1.jsonl", chat("parent")))
    assert [(log.session, log.subagent) for log in session.logs] == [("parent", None), ("parent", "child")]
