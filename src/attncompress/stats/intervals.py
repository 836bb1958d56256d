"""Compare a rate between two groups of sessions. The requests of one session are not independent, so sessions count.

A group's rate is a sum over a sum, such as dollars over prompts. Its variance comes from the jackknife, which leaves
out one session at a time. Unlike the usual formula, that allows for one huge session carrying much of both sums.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import NormalDist, fmean
from typing import NamedTuple

FEWEST_SESSIONS = 5
"""A group with fewer sessions gives no interval."""
FEWEST_FREEDOM = 3


class Sample(NamedTuple):
    """One session's part of a rate."""

    amount: float
    base: float
    """What the amount is divided by."""
    weight: float = 1
    """How many sessions it stands for."""


@dataclass(frozen=True, kw_only=True)
class Difference:
    """How far the first group's rate is from the second's, on a scale where its error is about normal."""

    value: float
    error: float
    """The standard error."""
    freedom: float
    """The degrees of freedom of that error, joined from both groups by Welch's formula."""

    def interval(self, confidence: float) -> tuple[float, float]:
        margin = _student(1 - (1 - confidence) / 2, self.freedom) * self.error
        return self.value - margin, self.value + margin


def rate(samples: Sequence[Sample]) -> float | None:
    amount, base = _sums(samples)
    return amount / base if base else None


def log_ratio(first: Sequence[Sample], second: Sequence[Sample]) -> Difference | None:
    """For amounts that every session has. None if too few sessions have any."""
    if min(sum(sample.amount > 0 for sample in group) for group in (first, second)) < FEWEST_SESSIONS:
        return None
    return _difference(first, second, scale=math.log, unseen=0)


def difference(first: Sequence[Sample], second: Sequence[Sample], *, event: float) -> Difference | None:
    """For rare events, each of which adds `event` to an amount. None if there are too few sessions."""
    return _difference(first, second, scale=float, unseen=event)


def _difference(
    first: Sequence[Sample], second: Sequence[Sample], *, scale: Callable[[float], float], unseen: float
) -> Difference | None:
    """`unseen` is an amount that each group may lack by chance. Without it, no events would mean no doubt."""
    values = []
    variances = []
    freedoms = []
    for group in (first, second):
        if sum(sample.base > 0 for sample in group) < FEWEST_SESSIONS:
            return None
        amount, base = _sums(group)
        without_each = [scale((amount - one.weight * one.amount) / (base - one.weight * one.base)) for one in group]
        mean = fmean(without_each)
        squares = [(value - mean) ** 2 for value in without_each]
        variance = (len(group) - 1) * fmean(squares)
        values.append(scale(amount / base))
        variances.append(variance + (unseen / sum(sample.base for sample in group)) ** 2)
        freedoms.append(_freedom(squares))
    spread = sum(variance**2 / freedom for variance, freedom in zip(variances, freedoms, strict=True))
    freedom = sum(variances) ** 2 / spread if spread else min(freedoms)
    return Difference(value=values[0] - values[1], error=math.sqrt(sum(variances)), freedom=freedom)


def _freedom(squares: Sequence[float]) -> float:
    """The degrees of freedom of a variance, from its terms: about the number of sessions that carry it."""
    fourth_powers = sum(square**2 for square in squares)
    return max(sum(squares) ** 2 / fourth_powers, FEWEST_FREEDOM) if fourth_powers else len(squares) - 1


def _sums(samples: Sequence[Sample]) -> tuple[float, float]:
    return sum(one.weight * one.amount for one in samples), sum(one.weight * one.base for one in samples)


def _student(probability: float, freedom: float) -> float:
    """A quantile of Student's t, by its series in the normal quantile. From 3 degrees on it is right to 2%."""
    z = NormalDist().inv_cdf(probability)
    terms = (
        (z**3 + z) / 4,
        (5 * z**5 + 16 * z**3 + 3 * z) / 96,
        (3 * z**7 + 19 * z**5 + 17 * z**3 - 15 * z) / 384,
        (79 * z**9 + 776 * z**7 + 1482 * z**5 - 1920 * z**3 - 945 * z) / 92160,
    )
    return z + sum(term / freedom**power for power, term in enumerate(terms, 1))
