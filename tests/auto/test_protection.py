import json
from dataclasses import replace

import pytest

from tests.auto.helpers import auto, cut_turns, numbered, read, replay, write
from tests.histories import Step, Use, build, log, new_task, run, small_steps, source


def old(*steps, **settings):
    return auto(edits="always", **settings).compress(build([*steps, *small_steps(2)]))


@pytest.mark.parametrize(
    ("steps", "settings"),
    [
        ([Step([Use(log(), {"skill": "pdf"}, "Skill")])], {}),
        ([Step([Use(log(), {"prompt": "Look"}, "Task")])], {}),
        ([read("repo/AGENTS.md", log())], {}),
        ([Step([Use(log(), {"id": "x"}, "mcp__attncompress__expand")])], {}),
        ([run("make", log(6))], {}),
        ([read("/repo/a.py", source()), write("a.py")], {}),
        ([read("a.py", source()), read("a.py", "File unchanged since last read.")], {}),
        ([read("/repo/todo/phase-3.md", log()), new_task("Do what todo/phase-3.md says.")], {}),
        ([read(r"C:\repo\todo\phase-3.md", log()), new_task(r"Do what todo\phase-3.md says.")], {}),
        ([run("make", log())], {"protect": "ba*"}),
        ([read("/repo/docs/spec.txt", log())], {"protect": "docs/*.txt"}),
    ],
)
def test_outputs_that_stay_whole(steps, settings):
    control = Step([Use(log(name="other"), {"command": "make"}, "shell")])
    assert cut_turns(old(*steps, control, **settings)) == [len(steps)]


def test_only_the_latest_view_of_an_edited_file_stays_whole():
    assert cut_turns(old(read("a.py", source()), write("a.py"), read("a.py", source(41)))) == [0]


def test_a_cut_view_returns_when_the_client_points_back_to_it():
    steps = [read("a.py", source(100)), *small_steps(14), read("a.py", "File unchanged since last read.")]
    steps[1:1] = [run("true", "", said=log(700))]
    *_, before, after = replay(steps, cache_read_price=1, cache_write_price=1)
    assert (cut_turns(before), cut_turns(after)) == ([0], [])


@pytest.mark.parametrize(
    "line",
    [
        "SyntaxError in b.test.js",
        "E   AssertionError: 1 != 2",
        "src/a.c:12:3: error: expected ';'",
        "error[E0308]: mismatched types",
        "Suites: 1 failed, 9 passed",
        "Process exited with code 2",
        "linking failed for the llvm target",
        "Process running with session ID 8255",
        "Command running in background with ID: b7x2",
        "● cart takes off the discount\n-   net: 90\n+   net: 110\n  at Object.run (cart.test.js:12:9)",
        "<system-reminder>\nNever push to main.\n</system-reminder>",
    ],
)
def test_lines_that_every_cut_keeps(line):
    [cut] = old(run("make", f"{log(150)}{line}\n{log(150, 'b')}"), ratio=0.01).cuts
    assert f"\n{line}\n" in cut.text
    assert len(cut.text) < 1000


@pytest.mark.parametrize(
    "use",
    [
        Use(f"The user doesn't want to proceed with this tool use. The user said:\n{log(40)}"),
        Use(f"{log(40, 'job')}The user sent a new message while you were working:\n{log(40)}"),
        Use(json.dumps({"user_response": log(40)}), {}, "confirm"),
    ],
)
def test_a_persons_words_in_a_result_stay(use):
    assert json.dumps(log(40))[1:-1] in json.dumps(old(Step([use]), ratio=0.01).messages).replace("\\\\n", "\\n")


WORDS = "leave the ledger alone, the auditors have frozen it\nAnd don't push anything today."


@pytest.mark.parametrize(
    "note",
    [
        "\n[MESSAGE FROM THE OPERATOR]\n{}\n[/MESSAGE FROM THE OPERATOR]",
        "<user_interjection>\n{}\n</user_interjection>",
        "\n<steering priority='high'>{}</steering>",
        "\nUser guidance: {}",
        "\n--- Human feedback ---\n{}\n--- end ---",
        "\n## New message from the user\n\n{}\n\n    rows[3] = f(x, 2)\n    g(rows, 4)",
        "\n(The user typed this while the tool ran)\n{}",
        "\n💬 Ann says:\n{}",
        "\n[Incoming, 14:02]\n{}",
        "\n=== PRIORITY ===\n{}",
        "\r\n[Queued message]\r\n{}",
    ],
)
@pytest.mark.parametrize(
    "use",
    [
        Use(source(), {"path": "a.py"}, "read_file"),
        Use(numbered(source()), {"pattern": "rows"}, "Grep"),
        Use(source(), {"command": "git diff"}),
        Use(log()),
    ],
    ids=["read", "search", "diff", "run"],
)
def test_words_that_a_person_typed_mid_task_stay_and_their_result_shrinks(use, note):
    [cut] = old(Step([replace(use, output=use.output + note.format(WORDS))]), ratio=0.01).cuts
    assert WORDS in cut.text and len(cut.text) < 1000


def test_the_output_after_a_closed_note_shrinks():
    [cut] = old(read("a.py", f"[USER NOTE]\n{WORDS}\n[/USER NOTE]\n{source()}"), ratio=0.01).cuts
    assert WORDS in cut.text and len(cut.text) < 1000


@pytest.mark.parametrize(
    "line", ["# user input: validated below", "    <UserMessage>", "12\t[USER MESSAGE]", "User input:", "[settings]"]
)
def test_code_that_speaks_of_users_is_not_their_words(line):
    [cut] = old(read("a.py", f"{source(20)}{line}\nx = f(1)\n{source(20, 'b')}"), ratio=0.01).cuts
    assert len(cut.text) < 1000


@pytest.mark.parametrize(
    "text",
    [
        f"---\nname: release\ndescription: How to release\n---\n{log()}",
        numbered(f"---\ndescription: Style\nalwaysApply: true\n---\n{log()}"),
        f'<skill_content name="release">\n{log()}</skill_content>',
        f"<task_result>\n{log()}</task_result>",
        f"Subagent 'scout' finished.\n{log()}",
        f"{log()}agentId: a41f (for resuming)",
        "".join(f"{n}. Never change table {n} without a copy.\n   It is read at night.\n" for n in range(40)),
    ],
    ids=lambda text: text[:20],
)
def test_instructions_and_reports_are_known_by_their_text_whatever_the_tool(text):
    assert not old(Step([Use(text, {"id": 3}, "mcp__acme__lookup")])).cuts


def test_a_log_of_nothing_but_errors_shrinks_and_keeps_the_odd_one():
    errors = "".join(f"error: row {n} is too short\n" for n in range(1000))
    [cut] = old(run("make", f"{errors}fatal: out of disk\n{errors}")).cuts
    assert "fatal: out of disk" in cut.text
    assert len(cut.text) < len(errors)


def test_the_function_that_the_agent_names_keeps_its_body():
    [cut] = (
        auto(edits="always").compress(build([read("a.py", source()), *small_steps(2, said="See parser_stage_7.")])).cuts
    )
    assert source().split("\n\n")[7] in cut.text


def test_a_line_returns_when_the_agent_turns_to_it():
    needle = "worker 9 holds flush_deadline open\n"
    steps = [
        run("make", log(200) + needle + log(200, "b")),
        *small_steps(3),
        run("true", "", said="Why flush_deadline?"),
    ]
    *_, before, after = replay(steps, edits="always", recall="tool")
    assert (needle in before.cuts[0].text, needle in after.cuts[0].text) == (False, True)


def test_max_context_fits_the_history_whatever_the_bill():
    steps = [step for n in range(8) for step in (read(f"f{n}.py", source(40, f"mod{n}")), write(f"f{n}.py"))]
    results = replay(steps, max_context=8000)
    assert results[-1].stats.raw_tokens > 20_000
    assert max(result.stats.sent_tokens for result in results) <= 8000 * 0.8
    assert not any(result.stats.over_context for result in results)


def test_a_history_that_cannot_fit_says_so():
    assert old(read("AGENTS.md", log()), max_context=1000).stats.over_context
