import subprocess
import sys
from pathlib import Path

import pytest

from attncompress import Compressor, RecallError, StoreError
from attncompress.excerpt import excerpt, parse_lines
from tests.histories import build, log, run, small_steps

TEXT = "one\r\ntwo\x0cstill two\nthree"


def command(*arguments):
    return subprocess.run([sys.executable, "-m", "attncompress", *arguments], capture_output=True, check=False)


@pytest.mark.parametrize(
    ("lines", "text"),
    [("1", "one\r\n"), ("2-", "two\x0cstill two\nthree"), ("-1", "one\r\n"), ("3-99", "three"), ("3:2-3:4", "three")],
)
def test_line_ranges(lines, text):
    assert excerpt(TEXT, *parse_lines(lines)) == text


@pytest.mark.parametrize("lines", ["0-2", "3-2", "4", "a-b", "-", ""])
def test_bad_line_ranges(lines):
    with pytest.raises(RecallError):
        excerpt(TEXT, *parse_lines(lines))


def test_a_search_numbers_its_lines():
    assert excerpt(TEXT, 2, None, "^t") == "2:two\x0cstill two\n3:three"


@pytest.mark.parametrize("pattern", ["(", "a{999999999}", "(a{900}){900}", "a" * 2000])
def test_bad_patterns(pattern):
    with pytest.raises(RecallError):
        excerpt(TEXT, pattern=pattern)


def test_expand_and_purge_commands():
    text = log(newline="\r\n")
    [cut] = Compressor(scoring_model="none", recall="command").compress(build([run("make", text)])).cuts
    assert f"attncompress expand {cut.id} --lines A-B" in cut.text
    assert command("expand", cut.id, "--lines", "5-6").stdout == "".join(text.splitlines(True)[4:6]).encode()
    assert command("purge").returncode == 0
    gone = command("expand", cut.id)
    assert (gone.returncode, gone.stderr.count(b"\n"), gone.stdout) == (1, 1, b"")
    assert b"run the tool again" in gone.stderr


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
