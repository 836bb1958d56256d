"""Scorers give numbers, and `cuts.select` chooses by them. Every method that ranks text takes one of these."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from attncompress.cuts.decision import Work
from attncompress.history.text import Span
from attncompress.history.turns import Output
from attncompress.methods.base import Situation


@dataclass(frozen=True)
class Scored:
    """One output. The lists have one entry for each unit."""

    units: Sequence[Span]
    """In order, and not overlapping."""
    scores: Sequence[float]
    sizes: Sequence[int]
    """In tokens."""
    names: Mapping[str, float] = field(default_factory=dict)
    """Scores for identifiers that a marker could mention in place of their lines."""

    def by_line(self, output: Output) -> list[float]:
        """For each line, the best score among its units."""
        text = output.text
        best = [min(self.scores, default=0.0)] * (text.count("\n") + (not text.endswith("\n")))
        line = position = 0
        for (start, end), score in zip(self.units, self.scores, strict=True):
            line, position = line + text.count("\n", position, start), start
            for number in range(line, line + text.count("\n", start, end - 1) + 1):
                best[number] = max(best[number], score)
        return best


class Scorer(Protocol):
    def __call__(self, situation: Situation, outputs: Sequence[Output], work: Work, /) -> list[Scored]:
        """`situation.cuts` are those that will stay. What scoring costs is added to the work."""
        ...
