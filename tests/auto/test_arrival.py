import json

import pytest

from attncompress.cuts.render import GAP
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
        (run("make", log(120)), {"recall": "tool"}, False),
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
    "[{n}/400] Building CXX object src/{name}{n}.o",
    "tests/test_{name}.py::test_{n} PASSED [ {ms}%]",
    "test parser::{name}_{n} ... ok",
    "--- PASS: Test{name}{n} (0.{ms}s)",
    "  ✓ {name}.test.ts > handles number {n} ({ms} ms)",
]


@pytest.mark.parametrize(
    "odd", ["warning: unused variable `x`", "Note: the schema was reset", "\x1b[31merror\x1b[0m: no"]
)
@pytest.mark.parametrize("row", NOISE)
def test_noise_goes_and_whatever_else_is_among_it_stays(row, odd):
    shown = arrived(with_rows(row, {200: odd}))
    assert odd.replace("\x1b[31m", "").replace("\x1b[0m", "") + "\n" in shown and len(shown) < 900


@pytest.mark.parametrize("row", NOISE)
def test_a_small_output_keeps_even_its_noise(row):
    assert arrived(lines(row, 120)) == lines(row, 120)


PROBE = "Checking node-{n}.internal ... healthy, 200 in {ms} ms"


def with_rows(row, others, count=400):
    """Lines of this form, but for those that `others` gives another form, by their position."""
    return "".join(f"{others.get(n, row).format(n=n, ms=n * 7 % 90 + 10, name='abc')}\n" for n in range(count))


@pytest.mark.parametrize(
    "odd",
    [
        "Checking node-7.internal ... draining, 200 in 31 ms",
        "Checking node-7.internal ... healthy, 502 in 31 ms",
        "Checking node-7.internal ... healthy, 200 in 9000 ms",
        "Checking node-7.internal ... healthy, 200 in 31 s",
        "Checking node-7.internal ... healthy, 200 in 31 ms (second try)",
        "Checking nothing ... healthy, 200 in 31 ms",
    ],
)
def test_a_row_that_differs_from_its_run_stays(odd):
    shown = arrived(with_rows(PROBE, {200: odd}))
    assert f"\n{odd}\n" in shown and len(shown) < 1000


@pytest.mark.parametrize("failing", [range(100, 160), range(100, 340, 4)], ids=["together", "scattered"])
@pytest.mark.parametrize(
    ("usual", "other", "said"),
    [
        ("healthy", "not-ready", "<healthy (336), not-ready (60)>"),
        ("200", "429", "<200 (336), 429 (60)>"),
        ("{ms}", "350", "<10 to 350"),
    ],
)
def test_a_marker_counts_each_status_and_gives_each_numbers_range(usual, other, said, failing):
    text = with_rows(PROBE, dict.fromkeys(failing, PROBE.replace(usual, other)))
    [marker] = GAP.findall(arrived(text))
    assert said in marker


def test_a_status_that_stands_in_place_of_a_name_is_counted():
    row = "Downloading {name}-{n}.whl from mirror-{n}.example.org"
    text = with_rows(row, dict.fromkeys(range(100, 130), "Downloading {name}-{n}.whl from n/a"))
    assert "with n/a (30)" in arrived(text)


def test_progress_that_carries_messages_arrives_whole():
    text = "".join(f"Checking node-{n}: {'abcdefghijklmnopqrst'[n % 20] * 9}\n" for n in range(400))
    assert arrived(text) == text


@pytest.mark.parametrize(
    "odd",
    [
        "  ✓ a.test.ts > imports the catalogue (41200 ms)",
        "  ✓ a.test.ts > holds 1200 req/s (12 ms)",
        "  ✓ a.test.ts > covers 61% of branches",
        "  ✓ a.test.ts > signs in (retry x2) 12ms",
    ],
)
def test_a_passing_test_that_is_slow_or_reports_something_stays(odd):
    shown = arrived(with_rows(NOISE[-1], {200: odd}), "npm test")
    assert f"\n{odd}\n" in shown and "cut: passing tests, 10 to 99 ms" in shown


@pytest.mark.parametrize(
    "command",
    [
        "make 2>&1 | grep Building",
        "make; tail -n 400 build.log",
        "kubectl logs web | some-filter --json",
        "journalctl -u web --grep Building",
        "docker logs --since=1h web",
        "ssh ci 'make | sort -k3'",
        "nix-shell --run 'make | uniq'",
        "curl 'http://localhost:3100/logs?job=ci'",
        "wsl grep Building build.log",
        "docker run --rm postgres psql -c 'select line from builds'",
        "sqlite3 ci.db 'select line from builds'",
        r"Get-Content .\build.log | Where-Object { $_ -match 'Building' }",
        r'powershell.exe -Command "Get-Content C:\ci\build.log -Tail 400"',
        'cmd /c "type build.log | findstr Building"',
        "uv run python scripts/steps.py",
        "python3 - <<'E'\nprint(1)\nE",
        "node -e 'steps()'",
        "for n in 1 2 3; do make $n; done",
        "./measure_builds.sh",
        "npm run bench:build",
        'text(await tools.exec_command({cmd: "make | sort"}))',
        'const r = await tools.exec_command({cmd: "make"}); text(r.output.split("\\n").filter(wanted).join("\\n"))',
    ],
)
def test_what_a_command_filtered_or_computed_arrives_whole(command):
    assert arrived(log(), command) == log()


@pytest.mark.parametrize(
    "command",
    ["make 2>&1 | tee build.log", "cd perf && make", "python -m pip install .", 'text(await tools.run({cmd: "make"}))'],
)
def test_a_command_that_only_runs_something_is_cut(command):
    assert arrived(log(), command) != log()


@pytest.mark.parametrize(
    ("tool", "arguments", "is_cut"),
    [
        ("mcp__loki__logs", {"query": '{app="ci"}'}, False),
        ("use_mcp_tool", {"tool_name": "execute", "arguments": {"sql": "select 1"}}, False),
        ("execute_code", {"code": "steps()"}, False),
        ("mcp__ci__build", {"target": "all"}, True),
    ],
)
def test_what_a_tool_was_queried_for_arrives_whole(tool, arguments, is_cut):
    assert bool(replay([Step([Use(log(), arguments, tool)])], recall="tool")[0].cuts) == is_cut


@pytest.mark.parametrize(("command", "is_cut"), [("make | sort", False), ("make", True)])
def test_a_polled_process_is_judged_by_the_command_that_started_it(command, is_cut):
    started = run(command, "Process running with session ID 8255\nOutput:\n")
    polled = Step([Use(log(), {"session_id": 8255, "chars": ""}, "write_stdin")])
    assert bool(replay([started, polled], recall="tool")[-1].cuts) == is_cut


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
        lines("2026-01-02 10:{ms}:00 INFO GET /items/{n} 200 in {ms} ms"),
        lines("epoch {n} loss 0.{ms} accuracy 0.{ms}"),
        lines("Rendered scene-{n} of {name} in {ms} ms"),
        lines("src/{name}{n}.ts: {ms}% ({ms}/100 lines)"),
        lines("src/{name}{n}.ts ████████░░ {ms}%"),
        lines("✓ {name}-{n}.example.org answers from its replica"),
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


@pytest.mark.parametrize("count", [4000, 12_000])
def test_the_marker_of_a_flood_says_what_varied(count):
    row = "2026-01-02T10:{ms}:00Z level=info GET /items/{n} status=200 took={ms}ms"
    outage = dict.fromkeys(range(2000, 2005), row.replace("info", "notice").replace("=200", "=503"))
    text = with_rows(row, outage, count)
    [marker] = GAP.findall(arrived(text, "docker logs web"))
    assert all(said in marker for said in ("notice (5)", "503 (5)", "<10 to 99>ms"))
    assert arrived(text, "docker logs web | grep items") == text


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
    prose = lines("The {name} of page {n} is blank", 150)
    steps = [run("make a", log(200) + prose), *small_steps(1), run("cat out.txt", log(201) + prose + "End.")]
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
    assert (arrival.VERSION, digest(*(cut.text for cut in cuts))) == (3, "i5vcucaq6ci34")
