import re
import subprocess
import sys
from pathlib import Path

import pytest

from attncompress import Compressor, RecallError, StoreError
from attncompress.cuts.excerpt import excerpt, parse_lines
from attncompress.recall import tool
from tests.histories import Step, Use, build, log, run, small_steps

TEXT = "one\r\ntwo\x0cstill two\nthree"


def command(*arguments):
    return subprocess.run([sys.executable, "-m", "attncompress", *arguments], capture_output=True, check=False)


@pytest.mark.parametrize(
    ("lines", "text"),
    [("1", "one\r\n"), ("2-", "two\x0cstill two\nthree"), ("-1", "one\r\n"), ("3-99", "three"), ("3:2-3:4", "hre")],
)
def test_line_ranges(lines, text):
    assert excerpt(TEXT, *parse_lines(lines)) == text


@pytest.mark.parametrize("lines", ["0-2", "3-2", "4", "1:9-2", "3:3-3:2", "a-b", "-", ""])
def test_bad_line_ranges(lines):
    with pytest.raises(RecallError):
        excerpt(TEXT, *parse_lines(lines))


def test_a_search_numbers_its_lines():
    assert excerpt(TEXT, 2, None, "^t") == "2:two\x0cstill two\n3:three"


@pytest.mark.parametrize("pattern", ["(", "a{999999999}", "(a{900}){900}", "a" * 2000])
def test_bad_patterns(pattern):
    with pytest.raises(RecallError):
        excerpt(TEXT, pattern=pattern)


MINIFIED = "".join(f"function f{n}(a){{return a+{n}}};" for n in range(35_000))


def recall(text):
    compressor = Compressor(scoring_model="none", recall="tool")
    [cut] = compressor.compress(build([run("curl localhost/app.js", text)])).cuts
    return lambda **arguments: tool.answer(compressor.expand, {"id": cut.id, **arguments}).text


def test_a_range_or_a_match_in_a_huge_line_gives_only_that():
    ask = recall(MINIFIED)
    assert ask(lines="1:501-1:900") == MINIFIED[500:900]
    place, found = re.fullmatch(r"(1:\d+-1:\d+):(.*)\n", ask(pattern=r"f20000\(")).groups()
    assert "f20000(a)" in found and len(found) < 500 and ask(lines=place) == found


@pytest.mark.parametrize("text", [MINIFIED[:300_000], log(2000)], ids=["one line", "many"])
def test_pages_join_up_to_what_was_asked_for(text):
    ask, pages, lines = recall(text), [], "1-"
    while lines:
        page, _, rest = ask(lines=lines).partition("[A page holds 30,000 characters.")
        lines = rest.rpartition(" ")[2].rstrip("]\n")
        pages.append(page.removesuffix("\n") if ":" in lines else page)
    assert "".join(pages) == text and len(pages) > 2 and max(map(len, pages)) <= 30_000


def test_matches_come_in_pages_too():
    ask = recall(log(2000))
    *hits, notice = ask(pattern="step").splitlines()
    assert notice.endswith(f"lines {len(hits) + 1}-]") and len(hits) < 1000
    assert ask(pattern="step", lines=f"{len(hits) + 1}-").startswith(f"{len(hits) + 1}:")


@pytest.mark.parametrize(
    ("use", "is_read"),
    [
        (Use(log(), {"command": "terraform apply -auto-approve"}), False),
        (Use(log(), {"command": "./deploy.sh && cat report.txt"}), False),
        (Use(log(), {"command": "cat job.yaml | kubectl apply -f -"}), False),
        (Use(log(), {"path": "a.sql"}, "run_file"), False),
        (Use(log(), {"command": "cat notes.txt"}), True),
        (Use(log(), {"file_path": "notes.txt"}, "Read"), True),
    ],
)
def test_with_no_recall_only_a_read_is_to_be_made_again(use, is_read):
    [cut] = Compressor(scoring_model="none", edits="always", tail=0, ratio=0.1).compress(build([Step([use])])).cuts
    assert bool(re.search("again|rerun", cut.text.partition("\n")[0])) == is_read


def test_expand_and_purge_commands():
    text = log(newline="\r\n")
    [cut] = Compressor(scoring_model="none", recall="command").compress(build([run("make", text)])).cuts
    assert f"attncompress expand {cut.id} --lines A-B" in cut.text
    assert command("expand", cut.id, "--lines", "5-6").stdout == "".join(text.splitlines(True)[4:6]).encode()
    assert command("purge").returncode == 0
    gone = command("expand", cut.id)
    assert (gone.returncode, gone.stderr.count(b"\n"), gone.stdout) == (1, 1, b"")
    assert b"has expired" in gone.stderr


def test_a_dry_run_stores_nothing():
    compressor = Compressor(scoring_model="none", recall="tool")
    [cut] = compressor.compress(build([run("make", log())]), dry_run=True).cuts
    with pytest.raises(RecallError):
        compressor.expand(cut.id)


def test_while_the_store_is_broken_earlier_cuts_hold_and_new_outputs_go_whole():
    compressor = Compressor(scoring_model="none", recall="tool")
    steps = [run("make a", log(name="a")), run("make b", log(name="b")), *small_steps(1)]
    first = compressor.compress(build(steps[:1]))
    store = Path(compressor.settings.store)
    compressor.close()
    store.unlink()
    store.mkdir()
    with pytest.raises(StoreError):
        compressor.compress(build(steps[:2]))
    assert compressor.hold(build(steps[:2])).cuts == first.cuts
    store.rmdir()
    assert compressor.compress(build(steps)).cuts == first.cuts
    assert compressor.expand(first.cuts[0].id) == log(name="a")


def test_a_damaged_cut_is_not_sent():
    messages = build([run("make", log())])
    with Compressor(scoring_model="none", recall="tool") as compressor:
        compressor.compress(messages)
    store = Path(compressor.settings.store)
    store.write_bytes(store.read_bytes().replace(b"Partial output", b"Pbrtial output"))
    with pytest.raises(StoreError, match="damaged"):
        Compressor(scoring_model="none", recall="tool").compress(messages)


def test_one_request_under_other_settings_is_decided_anew():
    messages = build([run("make", log()), *small_steps(2)])
    sizes = [
        Compressor(scoring_model="none", edits="always", ratio=ratio).compress(messages).stats.sent_tokens
        for ratio in (0.1, 0.5, 0.1)
    ]
    assert sizes[0] == sizes[2] < sizes[1] / 3
