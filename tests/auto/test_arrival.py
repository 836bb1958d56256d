import json

import pytest

from attncompress.history.text import digest
from attncompress.methods.auto import arrival
from tests.auto.helpers import BOUND, auto, cut_turns, numbered, read, reading, replay, write
from tests.histories import Step, Use, build, log, run, small_steps, source

BIG_FILE = source(120)


def lines(row, count=400):
    return "".join(
        row.format(n=n, ms=n * 7 % 90 + 10, name="abcdefghij"[n % 10] * (2 + n % 7)) + "\n" for n in range(count)
    )


def arrived(text, command="./build.sh", **settings):
    [result] = replay([run(command, text)], recall="tool", **settings)
    return result.messages[-1]["content"]


@pytest.mark.parametrize(
    ("step", "settings", "is_cut"),
    [
        (run("make", log()), {"recall": "tool"}, True),
        (run("make", log()), {}, False),
        (run("make", log()), {"recall": "tool", "arrival": "none"}, False),
        (run("make", log(25)), {"recall": "tool"}, False),
        (read("a.py", BIG_FILE), {"recall": "tool"}, False),
        (run("cat fixtures/expected.txt", log()), {"recall": "tool"}, False),
        (run("grep -r step .", log()), {"recall": "tool"}, False),
        (read("a.py", BIG_FILE), {"recall": "tool", "arrival": "all"}, True),
        (read("a.py", source(900)), {"recall": "tool"}, True),
        (run("attncompress expand abc", log()), {"recall": "command"}, False),
    ],
)
def test_what_is_cut_on_arrival(step, settings, is_cut):
    assert bool(replay([step], **settings)[0].cuts) == is_cut


NOISE = [
    "   Compiling {name}{n} v0.{ms}.1",
    "Downloading {name}-{n}.whl ({ms} kB)",
    "Auto-merging src/{name}/{n}.py",
    "[{n}/400] Building CXX object src/{name}{n}.o",
    "tests/test_{name}.py::test_{n} PASSED [ {ms}%]",
    "test parser::{name}_{n} ... ok",
    "--- PASS: Test{name}{n} (0.{ms}s)",
    "  ✓ handles {name} number {n} ({ms} ms)",
    "{ms}%|##########          | {n}/400",
    "2026-01-02 10:{ms}:00 INFO worker {n} took a job from the queue",
    "epoch {n} loss 0.{ms} accuracy 0.{ms}",
]


@pytest.mark.parametrize(
    "odd", ["warning: unused variable `x`", "Note: the schema was reset", "\x1b[31merror\x1b[0m: no"]
)
@pytest.mark.parametrize("row", NOISE)
def test_noise_goes_and_whatever_else_is_among_it_stays(row, odd):
    rows = lines(row).splitlines(True)
    shown = arrived("".join([*rows[:200], f"{odd}\n", *rows[200:]]))
    assert odd.replace("\x1b[31m", "").replace("\x1b[0m", "") + "\n" in shown and len(shown) < 900


@pytest.mark.parametrize(
    "odd",
    [
        "GET /items/7 500 in 31 ms",
        "GET /items/7 200 in 9000 ms",
        "PUT /items/7 200 in 31 ms",
        "GET /admin/7 200 in 31 ms",
    ],
)
def test_a_row_that_differs_from_its_run_stays(odd):
    usual = lines("GET /items/{n} 200 in {ms} ms", 200)
    shown = arrived(f"{usual}{odd}\n{usual}")
    assert odd in shown and len(shown) < 600


@pytest.mark.parametrize(
    "text",
    [
        lines("{n},{name},{ms} ms,10:{ms}:00"),
        lines("| {n} | {name} | {ms} ms |"),
        lines("pod-{n}   Running   0   {ms}s"),
        lines("- [ ] Checked that {name} answers in {ms} ms"),
        lines("Checked that every user of {name} can sign in"),
        lines('{{"step": {n}, "took": "{ms} ms"}}'),
        lines("{n}"),
        lines(" M src/{name}/{n}.py"),
        lines("tests/test_{name}.py::test_{n} SKIPPED"),
        "@@ -1,400 +1,400 @@\n" + lines(" job step {n} took {ms} ms"),
        numbered(log()),
        BIG_FILE,
        json.dumps({"output": BIG_FILE}),
    ],
    ids=lambda text: text[:20],
)
def test_what_is_not_known_to_be_noise_arrives_whole_whatever_printed_it(text):
    assert arrived(text) == text


def test_colour_goes_where_it_is_much_and_the_original_keeps_it():
    text = lines("\x1b[32m{name}\x1b[0m \x1b[1;34mis here\x1b[0m", 80)
    [cut] = auto(recall="tool").compress(build([run("./show", text)])).cuts
    assert cut.text.partition("]\n")[2] == lines("{name} is here", 80) and "colour" in cut.text
    assert auto().expand(cut.id) == text


def test_a_flood_keeps_its_ends_and_its_errors():
    text = f"{source(3000, 'a')}error: the disk is full\n{source(3000, 'b')}"
    shown = arrived(text)
    assert (
        all(part in shown for part in (text[:2000], "error: the disk is full\n", text[-2000:])) and len(shown) < 40_000
    )


def test_an_output_asked_for_again_arrives_whole():
    steps = [run("make", log()), run("make", log(401)), run("make | cat", log())]
    assert cut_turns(replay(steps, recall="tool")[-1]) == [0]


@pytest.mark.parametrize("between", [[write("a.py")], []], ids=["after a change", "polling"])
def test_the_same_command_with_news_is_a_new_question(between):
    steps = [run("make", log()), *between, run("make", log(name="after"))]
    assert cut_turns(replay(steps, recall="tool")[-1]) == [0, len(steps) - 1]


def test_lines_still_in_view_become_a_reference_and_changed_ones_stay():
    changed = source().replace("    if len(kept) > 20 *", "        if len(kept) > 20 *")
    steps = [read("eu/a.py", numbered(source())), write("eu/a.py"), read("eu/a.py", numbered(f"# New.\n{changed}"))]
    [cut] = replay(steps, recall="tool")[-1].cuts
    assert cut.text.count("cut: same as above in the result of read `eu/a.py`, 2 turns earlier ...]") == 2
    assert "\t        if len(kept) > 20 *" in cut.text and len(cut.text) < len(changed) / 5


def test_a_file_that_is_read_again_after_a_failed_edit_arrives_whole():
    failed = Step([Use("Error: the string was not found.", {"path": "a.py", "old": "a", "new": "b"}, "edit")])
    assert not replay([read("a.py", source()), failed, read("./a.py", source(41))], recall="tool")[-1].cuts


def test_a_reference_points_only_to_lines_that_are_shown():
    prose = lines("The {name} of page {n} is blank", 60)
    steps = [run("make a", log(80) + prose), *small_steps(1), run("cat out.txt", log(81) + prose + "End.")]
    _, later = replay(steps, recall="tool")[-1].cuts
    assert log(70) in later.text and "same as above" in later.text


def test_an_edit_leaves_no_reference_to_lines_that_it_cut():
    steps = [read("a.py", source()), *small_steps(1), read("./a.py", source(41))]
    assert cut_turns(replay(steps, recall="tool")[-1]) == [2]
    assert cut_turns(replay(steps, recall="tool", edits="always")[-1]) == [0]


def test_a_lost_store_gives_the_same_cuts(tmp_path):
    steps = [run("make a", log(), thinking=True), *reading(1), read("./mod0.py", source(30, "mod0"), thinking=True)]
    before = replay(steps, "anthropic", BOUND, recall="tool")[-1]
    after = auto(recall="tool", store=tmp_path / "new.db").compress(build(steps, "anthropic"), model=BOUND)
    assert cut_turns(before) == [0, 2] and after.messages == before.messages


def test_a_change_to_arrival_cuts_is_a_new_version():
    steps = [*(run(f"make {n}", lines(row)) for n, row in enumerate(NOISE)), read("a.py", BIG_FILE)]
    steps += [read("b.py", source(9, "b")), read("./b.py", source(12, "b"))]
    cuts = replay(steps, recall="tool", arrival="all", edits="never")[-1].cuts
    assert len(cuts) == len(steps) - 1
    assert (arrival.VERSION, digest(*(cut.text for cut in cuts))) == (2, "oundcfsodufpg")
