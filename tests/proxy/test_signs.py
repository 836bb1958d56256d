"""The signs of harm, which are counted alike for real requests and in shadow."""

import json

import pytest

from attncompress.clients.write_guard import WriteGuard
from attncompress.stats.counts import SIGNS
from tests.auto.helpers import FOLDS_ALL, numbered, read, reading, write
from tests.histories import Step, Use, build, new_task, run, small_steps, source
from tests.proxy.harness import LOG, PATHS, body

FILE = source(30, "alpha")
OLD_VIEW = [read("/work/alpha.py", numbered(FILE)), *small_steps(3)]
FAILURE = "<tool_use_error>String to replace not found in file.</tool_use_error>"


def failed_edit(path, text=FAILURE):
    return Step([Use(text, {"file_path": path, "old_string": "a", "new_string": "b"}, "Edit")])


def signs_after(proxy, steps, first=1):
    for count in range(first, len(steps) + 1):
        assert proxy.ask(steps[:count], "anthropic").is_success
        totals = proxy.totals(count - first + 1)
    return {name: totals[name] for name in (*SIGNS, "plain_rereads") if totals[name]}


PLAIN = {"rereads": 1, "plain_rereads": 1}
CASES = {
    "the same file by another tool": ([run("sed -n '1,90p' alpha.py", "".join(FILE.splitlines(True)[:90]))], PLAIN),
    "a file that has grown": ([run("cat alpha.py", FILE + source(30, "beta"))], {"rereads": 1}),
    "a file that it has just changed": (
        [write("alpha.py"), *small_steps(13), run("cat alpha.py", FILE)],
        {"rereads": 1},
    ),
    "a file that it has failed to change": (
        [failed_edit("alpha.py"), *small_steps(13), run("cat alpha.py", FILE)],
        PLAIN | {"failed_edits": 1},
    ),
    "lines that it never saw": ([run("sed -n '300,500p' alpha.py", source(30, "beta"))], {}),
    "another file with the same text": ([run("cat copy.py", FILE)], {}),
    "the file, and again while that is in view": ([run("cat alpha.py", FILE), run("nl alpha.py", FILE)], PLAIN),
    "a cut command again": ([run("make", LOG), run("make", LOG)], PLAIN),
    "a cut command after a change": ([run("make", LOG), write("other.py"), run("make", LOG)], {}),
    "a failed edit": ([failed_edit("/work/alpha.py")], {"failed_edits": 1}),
    "a failed edit of another file": ([failed_edit("/work/other.py")], {}),
    "a failed edit after a fresh view": ([run("cat alpha.py", FILE), failed_edit("alpha.py")], PLAIN),
    "an edit that the user refused": ([failed_edit("alpha.py", "Error: The user doesn't want to proceed.")], {}),
    "tests that fail after an edit": ([run("sed -i s/a/b/ alpha.py && pytest", "Exit code 1\n1 failed")], {}),
    "a recall": ([Step([Use(FILE, {"id": "a" * 13}, "expand")])], {"recalls": 1}),
    "a copied marker": ([run("echo '[... lines 2-9 cut ...]' > b.py", "")], {"markers_written": 1}),
}


@pytest.mark.parametrize("shadow", [False, True])
@pytest.mark.parametrize("case", CASES)
def test_after_a_file_was_cut_the_signs_of(start, case, shadow):
    steps, expected = CASES[case]
    proxy = start(edits="always", ratio=0.1, shadow=shadow)
    assert signs_after(proxy, [*OLD_VIEW, *steps, *small_steps(1, "last")], first=len(OLD_VIEW)) == expected


def test_reading_again_what_was_never_cut_is_no_sign(start):
    proxy = start(edits="never", arrival="none")
    assert not signs_after(proxy, [*OLD_VIEW, run("cat alpha.py", FILE), failed_edit("alpha.py")])


def test_what_the_agent_did_while_it_went_past_us_is_no_sign(start):
    proxy = start(edits="always", ratio=0.1)
    for steps in (OLD_VIEW, [*OLD_VIEW, *small_steps(1, "direct"), run("cat alpha.py", FILE)]):
        proxy.ask(steps, "anthropic")
    assert proxy.totals(2).signs == "none"


def test_reading_a_file_that_was_written_in_a_folded_turn_is_a_reread(start, monkeypatch):
    monkeypatch.setattr("attncompress.methods.auto.EditPolicy", lambda: FOLDS_ALL)
    written = Step([Use("Created.", {"file_path": "alpha.py", "content": FILE}, "Write")])
    steps = [written, *reading(14), new_task()]
    proxy = start(cache_read_price=1, cache_write_price=1)
    assert signs_after(proxy, [*steps, run("cat alpha.py", FILE)], first=len(steps)) == PLAIN


def test_a_retry_and_a_side_request_count_no_sign_again(start):
    proxy = start(edits="always", ratio=0.1)
    steps = [*OLD_VIEW, run("cat alpha.py", FILE)]
    side = {"x-claude-code-request-class": "auxiliary"}
    for count, (request, headers) in enumerate([(OLD_VIEW, {}), (steps, {}), (steps, {}), (steps, side)], 1):
        proxy.ask(request, "anthropic", headers=headers)
        totals = proxy.totals(count)
    assert totals["rereads"] == 1


def test_the_write_guards_own_words_are_counted_as_a_refusal_and_not_as_a_failed_edit(start, tmp_path):
    path = tmp_path / "alpha.py"
    path.write_text(FILE)
    steps = [read(str(path), FILE), *small_steps(3)]
    proxy = start(edits="always", ratio=0.1)
    proxy.ask(steps, "anthropic")
    proxy.totals(1)
    guard = WriteGuard()
    guard.observe({}, {"tools": [{"name": "Write"}]}, proxy.compressor.compress(build(steps), owner="guard"))
    arguments = {"file_path": str(path), "content": "pass"}
    answer = guard.answer({"tool_name": "Write", "tool_input": arguments})
    reason = answer["hookSpecificOutput"]["permissionDecisionReason"]

    request = body([*steps, Step([Use(reason, arguments, "Write")])], "anthropic")
    request["messages"][-1]["content"][0]["is_error"] = True
    proxy.post(PATHS["anthropic"], content=json.dumps(request))
    assert proxy.totals(2).signs == "1 guard refusal"
