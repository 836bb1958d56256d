"""A decision says why it made each change, and why it made no more."""

import pytest

from attncompress.cuts.decision import DropThinking
from attncompress.cuts.reasons import Reason
from attncompress.cuts.render import Recall, render
from attncompress.formats import parse
from tests.auto.helpers import BOUND, MODEL, auto, reading, replay
from tests.histories import build, log, new_task, run, small_steps

WORK = [run("make", log(), thinking=True), *reading(30, thinking=True), *small_steps(10, thinking=True)]


def test_each_change_keeps_its_reason_across_a_restart():
    steps = [*WORK, new_task(thinking=True), run("make more", log(name="more"), thinking=True)]
    replay(steps, model=BOUND, recall="tool")
    later = auto(recall="tool").compress(build([*steps, *small_steps(1, "on")]), model=BOUND)
    assert [cut.reason for cut in later.cuts] == [Reason.EDIT_PAYS] * (len(later.cuts) - 1) + [Reason.NOISE]
    assert later.decision.find(DropThinking).reason is Reason.EDIT_PAYS


@pytest.mark.parametrize(
    ("options", "obstacles"),
    [
        ({"model": BOUND}, [Reason.THINKING_BOUND]),
        ({"model": BOUND, "thinking": "keep"}, [Reason.THINKING_KEPT]),
        ({"model": MODEL}, [Reason.NOTHING_OLD]),
        ({"model": MODEL, "kind": "subagent", "recall": "none"}, [Reason.SUBAGENT, Reason.NO_RECALL]),
        ({"model": MODEL, "kind": "side"}, [Reason.SIDE_REQUEST]),
    ],
)
def test_it_says_why_it_made_no_edit(options, obstacles):
    assert auto(recall="tool").compress(build(WORK[:3]), **options).decision.obstacles == obstacles


def test_a_cut_whose_markers_outweigh_its_gaps_is_not_made():
    [output] = parse(build([run("make", log(20))])).history.outputs
    assert render(output, [(0, len(output.text) - 10)], Recall("tool")) is None
    assert render(output, [(0, 10)], Recall("tool"))
