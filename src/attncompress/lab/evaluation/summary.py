"""The paper's table, and how far it can be trusted."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import fmean, stdev

from scipy import stats

from attncompress.lab.bench.summary import Estimate, mean
from attncompress.lab.evaluation.records import Outcome

Measure = Callable[[Outcome], float | None]

MEASURES: dict[str, Measure] = {
    "pass_percent": lambda outcome: 100.0 * bool(outcome.passed),
    "steps": lambda outcome: outcome.use.steps,
    "steps_of_passed": lambda outcome: outcome.use.steps if outcome.passed else None,
    "recalls": lambda outcome: outcome.use.recalls,
    "input_tokens": lambda outcome: outcome.use.input_tokens,
    "cached_tokens": lambda outcome: outcome.use.cached_tokens,
    "output_tokens": lambda outcome: outcome.use.output_tokens,
    "agent_cost": lambda outcome: outcome.use.agent_cost,
    "compression_cost": lambda outcome: outcome.use.compression_cost,
    "total_cost": lambda outcome: outcome.use.agent_cost + outcome.use.compression_cost,
    "agent_seconds": lambda outcome: outcome.use.agent_seconds,
    "compression_seconds": lambda outcome: outcome.use.compression_seconds,
}


@dataclass(frozen=True)
class Row:
    """Means per attempt, with 95% intervals over repeats."""

    method: str
    attempts: int
    measures: dict[str, Estimate | None]


@dataclass(frozen=True)
class Comparison:
    """One method against the uncompressed run, task by task, with 95% intervals from resampling tasks."""

    method: str
    pass_points: Estimate
    gained: int
    """Tasks that it passed more often."""
    lost: int
    p_value: float
    """Of a two-sided sign test on those tasks. With one repeat this is McNemar's exact test."""
    cost_percent: Estimate | None


@dataclass(frozen=True)
class Summary:
    rows: list[Row]
    languages: dict[str, list[Row]]
    comparisons: list[Comparison]
    crashed: list[Outcome]
    unpaired: int
    """Finished attempts that wait for the other methods to finish the same task."""


def summarise(outcomes: Sequence[Outcome], methods: Sequence[str], baseline: str | None) -> Summary:
    finished = Counter((outcome.task, outcome.repeat) for outcome in outcomes)
    paired = [outcome for outcome in outcomes if finished[outcome.task, outcome.repeat] == len(methods)]
    by_method = _grouped(paired, lambda outcome: outcome.method)
    languages = _grouped([outcome for outcome in paired if outcome.language], lambda outcome: outcome.language)
    others = [method for method in by_method if baseline and method != baseline]
    return Summary(
        rows=_rows(paired),
        languages={language: _rows(languages[language]) for language in sorted(languages)},
        comparisons=[_compare(method, by_method[method], by_method[str(baseline)]) for method in others],
        crashed=[outcome for outcome in outcomes if outcome.error],
        unpaired=len(outcomes) - len(paired),
    )


def _rows(outcomes: Sequence[Outcome]) -> list[Row]:
    return [
        Row(method, len(own), {name: _over_repeats(own, measure) for name, measure in MEASURES.items()})
        for method, own in _grouped(outcomes, lambda outcome: outcome.method).items()
    ]


def _over_repeats(outcomes: Sequence[Outcome], measure: Measure) -> Estimate | None:
    if (value := _mean(outcomes, measure)) is None:
        return None
    repeats = _grouped(outcomes, lambda outcome: str(outcome.repeat)).values()
    means = [found for own in repeats if (found := _mean(own, measure)) is not None]
    # An unfinished repeat has other tasks, so its mean differs for that reason too.
    if len(means) < 2 or len(set(map(len, repeats))) > 1:
        return Estimate(value)
    margin = float(stats.t.ppf(0.975, len(means) - 1)) * stdev(means) / len(means) ** 0.5
    return Estimate(value, value - margin, value + margin)


def _compare(method: str, own: Sequence[Outcome], baseline: Sequence[Outcome]) -> Comparison:
    def differences(measure: Measure) -> list[float]:
        ours, theirs = (_grouped(side, lambda outcome: outcome.task) for side in (own, baseline))
        return [(_mean(ours[task], measure) or 0) - (_mean(theirs[task], measure) or 0) for task in ours]

    passes = differences(MEASURES["pass_percent"])
    gained, lost = sum(change > 0 for change in passes), sum(change < 0 for change in passes)
    cost = _mean(baseline, MEASURES["total_cost"])
    return Comparison(
        method,
        pass_points=mean(passes) or Estimate(0),
        gained=gained,
        lost=lost,
        p_value=float(stats.binomtest(gained, gained + lost).pvalue) if gained + lost else 1.0,
        cost_percent=mean([100 * change / cost for change in differences(MEASURES["total_cost"])]) if cost else None,
    )


def _mean(outcomes: Sequence[Outcome], measure: Measure) -> float | None:
    values = [value for outcome in outcomes if (value := measure(outcome)) is not None]
    return fmean(values) if values else None


def _grouped(outcomes: Sequence[Outcome], key: Callable[[Outcome], str]) -> dict[str, list[Outcome]]:
    groups = defaultdict(list)
    for outcome in outcomes:
        groups[key(outcome)].append(outcome)
    return groups
