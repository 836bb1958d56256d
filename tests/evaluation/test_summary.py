import pytest

pytest.importorskip("scipy")

from attncompress.lab.evaluation.meter import Use
from attncompress.lab.evaluation.records import Outcome
from attncompress.lab.evaluation.summary import summarise
from attncompress.lab.evaluation.tables import markdown


def outcomes(method, *repeats, cost=1.0):
    """Each repeat is a string with a 1 for each task that passed."""
    return [
        Outcome(method, f"t{task}", repeat, use=Use(10 if mark == "1" else 40, agent_cost=cost), passed=mark == "1")
        for repeat, marks in enumerate(repeats, 1)
        for task, mark in enumerate(marks)
    ]


def test_the_interval_over_repeats_is_students():
    (row,) = summarise(outcomes("auto", "1000", "1100", "1110"), ["auto"], None).rows
    passed = row.measures["pass_percent"]
    assert (passed.value, passed.high - 50) == pytest.approx((50, 4.303 * 25 / 3**0.5), rel=1e-3)
    assert (row.measures["steps"].value, row.measures["steps_of_passed"].value) == (25, 10)


@pytest.mark.parametrize("repeats", [["10"], ["10", "1"]])
def test_no_interval_without_two_whole_repeats(repeats):
    assert summarise(outcomes("auto", *repeats), ["auto"], None).rows[0].measures["pass_percent"].low is None


def test_the_paired_comparison():
    both = outcomes("original", "1111111100") + outcomes("auto", "1000000010", cost=0.75)
    summary = summarise(both, ["original", "auto"], "original")
    (compared,) = summary.comparisons
    assert (compared.gained, compared.lost, compared.pass_points.value) == (1, 7, -60)
    assert compared.p_value == pytest.approx(2 * (1 + 8) / 2**8)
    assert compared.pass_points.low < -60 < compared.pass_points.high
    assert "-25.0 (-25.0 to -25.0)" in markdown(summary, [])


def test_only_tasks_that_every_method_finished_are_compared_but_every_crash_is_listed():
    waiting = Outcome("original", "t9", 1, agent_error="out of memory", passed=False)
    summary = summarise([*outcomes("original", "1"), *outcomes("auto", "0"), waiting], ["original", "auto"], "original")
    assert [(row.attempts, row.measures["pass_percent"].value) for row in summary.rows] == [(1, 100), (1, 0)]
    assert (summary.unpaired, summary.crashed) == (1, [waiting])
    assert summary.rows[1].measures["steps_of_passed"] is None


def test_a_free_baseline_has_no_cost_change():
    both = outcomes("original", "1", cost=0) + outcomes("auto", "1", cost=0)
    assert summarise(both, ["original", "auto"], "original").comparisons[0].cost_percent is None
