import pytest

from attncompress.history.text import digest
from attncompress.methods.auto import arrival
from tests.auto.helpers import auto, cut_turns, read, replay, write
from tests.histories import build, log, run, small_steps, source

BIG_FILE = source(120)


@pytest.mark.parametrize(
    ("step", "settings", "is_cut"),
    [
        (run("make", log()), {"recall": "tool"}, True),
        (run("make", log()), {}, False),
        (run("make", log()), {"recall": "tool", "arrival": "none"}, False),
        (run("make", log(90)), {"recall": "tool"}, False),
        (read("a.py", BIG_FILE), {"recall": "tool"}, False),
        (run("cat a.py", BIG_FILE), {"recall": "tool"}, False),
        (read("a.py", BIG_FILE), {"recall": "tool", "arrival": "all"}, True),
        (run("attncompress expand abc", log()), {"recall": "command"}, False),
    ],
)
def test_what_is_cut_on_arrival(step, settings, is_cut):
    assert bool(replay([step], **settings)[0].cuts) == is_cut


def test_an_output_asked_for_again_arrives_whole():
    steps = [run("make", log()), run("make", log(401)), run("make | cat", log())]
    assert cut_turns(replay(steps, recall="tool", edits="never")[-1]) == [0]


def test_the_same_command_after_a_change_is_a_new_question():
    steps = [run("make", log()), write("a.py"), run("make", log(name="after"))]
    assert cut_turns(replay(steps, recall="tool", edits="never")[-1]) == [0, 2]


def test_lines_still_in_view_become_a_reference_and_changed_ones_stay():
    changed = source().replace("    if len(kept) > 20 *", "        if len(kept) > 20 *")
    result = replay([read("a.py", source()), write("a.py"), read("a.py", changed)], recall="tool", edits="never")[-1]
    [cut] = result.cuts
    assert cut.text.count("cut: same as above in the result of read `a.py` ...]") == 2
    assert "\n        if len(kept) > 20 *" in cut.text
    assert len(cut.text) < len(changed) / 5


def test_an_edit_leaves_no_reference_to_lines_that_it_cut():
    steps = [run("make a", log(80)), *small_steps(1), run("make b", log(81))]
    assert "same as above" in replay(steps, recall="tool", edits="never")[-1].cuts[0].text
    assert cut_turns(replay(steps, recall="tool", edits="always")[-1]) == [0]


def test_a_lost_store_gives_the_same_cuts(tmp_path):
    steps = [
        run("make a", log(), thinking=True),
        read("a.py", source()),
        read("./a.py", source(50)),
        run("ls -R", log(300, "b"), thinking=True),
    ]
    before = replay(steps, "anthropic", "claude-opus-5-5", recall="tool")[-1]
    after = auto(recall="tool", store=tmp_path / "new.db").compress(build(steps, "anthropic"), model="claude-opus-5-5")
    assert cut_turns(before) == [0, 2, 3]
    assert after.messages == before.messages


def test_a_change_to_arrival_cuts_is_a_new_version():
    steps = [
        run("make", log(), said="Watch step 77."),
        read("a.py", BIG_FILE),
        read("b.py", source(9)),
        read("./b.py", source(12)),
    ]
    cuts = replay(steps, recall="tool", arrival="all", edits="never")[-1].cuts
    assert len(cuts) >= 3
    assert (arrival.VERSION, digest(*(cut.text for cut in cuts))) == (2, "qsp3ntz3tolea")
