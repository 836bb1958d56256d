"""`study sizes`: its points, its figures on readings whose answer is known, and the command."""

import json

import numpy as np
import pytest

from attncompress.formats import parse
from attncompress.lab.bench.points import choose_points
from attncompress.lab.bench.sizes import Kept, kept_at, merit
from attncompress.methods.paper.observer import TokenSignals
from attncompress.settings import Settings
from tests.auto.helpers import read
from tests.bench.runs import call
from tests.engine.tiny import tiny_model
from tests.histories import Step, Use, build, small_steps, source

QUOTED = "kept.sort(key=lambda row: row[3])  # {}"


def quoting(name):
    """Four reads, a tail, and then an edit that quotes one line of the third read."""
    reads = [read(f"{name}{n}.py", source(5, f"{name}{n}")) for n in range(4)]
    edit = Step([Use("Done.", {"path": "x.py", "old": QUOTED.format(f"{name}2")}, "edit")])
    return [*reads, *small_steps(2), edit]


def history(steps):
    return parse(build(steps)).history


def test_a_point_holds_what_is_quoted_from_its_old_outputs_and_shown_nowhere_later():
    [point] = choose_points([("a", history(quoting("a")))], 5)
    assert point.quoted.lines == {"kept.sort(key=lambda row: row[3]) # a2"}
    shown_again = history([*quoting("a")[:3], read("a2.py", source(5, "a2")), quoting("a")[-1]])
    assert not choose_points([("a", shown_again)], 5)


def test_sessions_take_turns_and_more_points_extend_the_same_list():
    histories = [(name, history([*quoting(f"{name}x"), *small_steps(150), *quoting(f"{name}y")])) for name in "abc"]
    few, more = ([(point.session, point.turn) for point in choose_points(histories, count)] for count in (3, 5))
    assert more[:3] == few and {session for session, _ in few} == set("abc") and len(more) == 5


class Attending:
    """Readings with a token for each character, a block for each few lines, and attention on one text only."""

    def __init__(self, point, text):
        self.point, self.text = point, text

    def signals(self, slot):
        text = self.point.history.turns[slot[0]].outputs[slot[1]].text
        attention = np.array([1e-3 * (self.text in line) + 1e-6 for line in text.splitlines(True) for _ in line])
        surprise = np.array([-3.0 * line.startswith("def") for line in text.splitlines(True) for _ in line])
        return TokenSignals(np.arange(len(text)), attention, surprise)


def test_attention_on_the_quoted_line_keeps_it_and_chance_keeps_about_the_budget():
    [point] = choose_points([("a", history(quoting("a")))], 1)
    right, wrong = (kept_at(point, Attending(point, text), Settings()) for text in (QUOTED.format("a2"), "a0"))
    assert (right.attention, wrong.attention) == (1, 0)
    assert 0.05 < right.random == wrong.random < 0.35


def test_intervals_are_paired_and_resample_sessions():
    points = choose_points([(name, history(quoting(name))) for name in "abcd"], 4)
    kept = [Kept(attention=base + 0.1, random=base, text=0.5, both=0.75) for base in (0, 0.2, 0.5, 0.9)]
    figures = merit(points, kept)
    assert (figures.over_random.low, figures.over_random.high) == pytest.approx((0.1, 0.1))
    assert figures.attention.high - figures.attention.low > 0.3 and figures.spared.value == 0.5
    assert merit([points[0]] * 4, kept).attention.low is None


def test_the_command_reads_each_point_once_with_each_model(tmp_path, capsys):
    for name in "ab":
        (tmp_path / f"{name}.json").write_text(json.dumps(build([*quoting(name), *small_steps(1)])))
    models = ["--size", tiny_model(), "--size", tiny_model("smollm3")]
    command = ["study", "sizes", tmp_path / "a.json", tmp_path / "b.json", "--cache", tmp_path / "cache", *models]
    assert call(*command, "--markdown", "--points", "1") == 0
    assert "Attention less random" in capsys.readouterr().out
    first = {path: path.stat().st_mtime_ns for path in (tmp_path / "cache").iterdir()}
    assert call(*command, "--json") == 0
    figures = json.loads(capsys.readouterr().out)
    assert [len(model["kept"]) for model in figures["models"]] == [2, 2] and figures["agreement"][0]["blocks"]
    assert len(first) == 2 and all(path.stat().st_mtime_ns == time for path, time in first.items())
    assert len(list((tmp_path / "cache").iterdir())) == 4
