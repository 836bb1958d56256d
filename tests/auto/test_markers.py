"""How a cut reads."""

import re

import pytest

from attncompress import RecallError
from attncompress.cuts.excerpt import parse_lines
from tests.auto.helpers import auto, numbered
from tests.histories import Step, Use, build, log, small_steps, source

FILE = source(80).splitlines(True)
PART = "".join(FILE[200:500])
HEADER = "Chunk ID: 1a\nWall time: 0.1 seconds\nProcess exited with code 0\nOutput:\n"


def shrunk(use, said="Look at parser_stage_40."):
    compressor = auto(edits="always", recall="tool")
    [cut] = compressor.compress(build([Step([use]), *small_steps(2, said=said)])).cuts
    return compressor, cut


def gaps(text):
    return re.findall(r"\[\.\.\. lines? ([\d:-]+) cut", text)


@pytest.mark.parametrize(
    "use",
    [
        Use(numbered(PART, 201), {"file_path": "a.py", "offset": 201}, "Read"),
        Use(f"<path>a.py</path>\n<content>\n{numbered(PART, 201)}", {"filePath": "a.py", "offset": 201}, "read"),
        Use(PART, {"command": "sed -n '201,500p' a.py"}),
        Use(HEADER + PART, {"cmd": "sed -n '201,500p' a.py"}, "exec_command"),
        Use(numbered("".join(FILE[:99])) + numbered(PART, 201), {"command": "nl -ba a.py | sed -n '1,99p;201,500p'"}),
    ],
    ids=["numbered", "with a header", "by its command", "by its command, with a header", "two stretches"],
)
def test_gaps_and_recall_use_the_files_own_line_numbers(use):
    compressor, cut = shrunk(use)
    assert "def parser_stage_40(rows):" in cut.text and gaps(cut.text)[-1].endswith("-500")
    for first, last in map(parse_lines, gaps(cut.text)):
        recalled = re.sub(r"(?m)^ *\d+\t", "", compressor.expand(cut.id, first, last))
        assert recalled == "".join(FILE[n - 1] for n in range(first, last + 1) if not 99 < n < 201)
    assert compressor.expand(cut.id) == use.output
    assert compressor.expand(cut.id, pattern="stage_50").startswith("401:")
    with pytest.raises(RecallError, match="-500"):
        compressor.expand(cut.id, 120, 130)


def test_the_same_text_from_another_place_has_its_own_numbers():
    cuts = [shrunk(Use(PART, {"command": f"tail -n +{first} a.py"})) for first in (11, 201)]
    assert [one.expand(cut.id, first, first) for (one, cut), first in zip(cuts, (11, 201), strict=True)] == [
        FILE[200]
    ] * 2


def test_a_view_of_several_files_says_that_it_counts_its_own_lines():
    _, cut = shrunk(Use(numbered(PART) + numbered(source(30, "b")), {"command": "nl -ba a.py; nl -ba b.py"}))
    assert "gaps count its own lines" in cut.text


def test_a_marker_mentions_names_that_are_in_view_nowhere_else():
    _, cut = shrunk(Use(source(12), {"path": "a.py"}, "read"), said="The parser stage is wrong.")
    assert all(cut.text.count(f"parser_stage_{n}") for n in range(12)) and len(cut.text) < len(source(12)) / 3


def test_no_gap_is_shorter_than_its_marker_is_worth():
    text = "".join(f"{log(n % 9, f'job{n}')}error: case {n} broke\n" for n in range(18))
    _, cut = shrunk(Use(text))
    sizes = [last - first + 1 for first, last in map(parse_lines, gaps(cut.text))]
    assert sizes and min(sizes) >= 3


def test_an_output_with_nothing_left_is_one_line():
    text = "".join(f"line {n} says nothing that anybody would look for\n" for n in range(1, 81))
    compressor, cut = shrunk(Use(text, {"path": "a.py"}, "read"), said="")
    assert cut.text == f"[Partial output, all of lines 1-80 cut. For cut lines call expand with id {cut.id}]\n"
    assert compressor.expand(cut.id, 1, 80) == text


def test_escape_codes_and_random_letters_are_not_mentioned_as_names():
    text = "".join(f'def parser_stage_{n}(): return "\\u4e00\\u003cdiv aB3dE9fG1hJ"\n' for n in range(60))
    _, cut = shrunk(Use(text, {"path": "a.py"}, "read"), said="The parser stage is wrong.")
    [*mentioned] = re.findall(r"mentions (.*?)(?: \.\.\.|\. For)", cut.text)
    assert mentioned and all(name.startswith("parser_stage_") for names in mentioned for name in names.split(", "))


@pytest.mark.parametrize(("words", "place"), [(2000, "part of line 1"), (9000, r"lines 1:\d+-1:\d+")])
def test_characters_are_counted_only_in_a_line_that_one_recall_cannot_hold(words, place):
    _, cut = shrunk(Use("word " * words), said="")
    assert re.search(rf"\[\.\.\. {place} cut", cut.text)


@pytest.mark.parametrize(("words", "copies"), [("Check each file for malware.", 1), ("The user said: stop.", 3)])
def test_a_stock_reminder_stays_only_in_the_latest_output_that_has_it(words, copies):
    reminder = f"\n<system-reminder>\n{words}\n</system-reminder>\n"
    reads = [Step([Use(source(12, f"m{n}") + reminder, {"path": f"m{n}.py"}, "read")]) for n in range(3)]
    cuts = auto(edits="always", recall="tool").compress(build([*reads, *small_steps(2)])).cuts
    assert [words in cut.text for cut in cuts] == [False] * (3 - copies) + [True] * copies


def body(name, count=40):
    return "".join(f"+{name} filler line number {n} of many\n" for n in range(count))


@pytest.mark.parametrize(
    ("command", "headings"),
    [
        ("git diff", ["diff --git a/two.py b/two.py", "@@ -5,80 +5,80 @@"]),
        ("rg --heading filler", ["src/shop/two.py"]),
        ("cat guide.md", ["# Guide", "## Second part"]),
    ],
)
def test_a_kept_line_keeps_what_it_stands_under(command, headings):
    opening = "".join(f"{heading}\n{body('a')}" for heading in headings)
    text = f"Start.\n{body('first')}{opening}+flush_deadline is here\n{body('b')}"
    _, cut = shrunk(Use(text, {"command": command}), said="Why flush_deadline?")
    assert all(f"\n{line}\n" in cut.text for line in [*headings, "+flush_deadline is here"])
    assert len(cut.text) < len(text) / 2


def test_each_of_several_files_keeps_its_opening_line():
    text = "".join(f"===== {name}.py =====\n{source(9, name)}" for name in ("one", "two", "three"))
    _, cut = shrunk(Use(text, {"command": "for f in *.py; do echo ===== $f =====; cat $f; done"}), said="")
    assert cut.text.count(".py =====\n") == 3 and gaps(cut.text)
