"""Score by text signals: how many look-ups a block, or a name, is expected to save by staying in view.

An agent uses old output in two ways, so there are two log-linear models. It quotes blocks, mostly to edit them. And it
uses names, which need to be in view only once.
"""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from attncompress import deadline
from attncompress.cuts.decision import View
from attncompress.history.turns import Output
from attncompress.methods.auto.lines import Lines, is_telling, names_in
from attncompress.methods.auto.scorers.signals import Focus, Signals, quotable
from attncompress.methods.auto.scorers.weights import NAMING, QUOTING
from attncompress.methods.base import Scored
from attncompress.methods.context import Context

FOCUS_WEIGHT = 3.0
"""Added to the score of a block that has just been named. A fit cannot find it, as it sees only what is quoted."""

_FILE_STEM = re.compile(r"(\w+)(?:\.[a-z]{1,4}\b|/)")


@dataclass(frozen=True)
class OutputSignals:
    output: Signals
    blocks: list[Signals]
    names: dict[str, Signals]
    """For each name in the output that nothing else will show."""


def score_by_text(context: Context, outputs: Sequence[Output], staying: View) -> list[Scored]:
    """Each score is the logarithm of the look-ups that are expected to be saved."""
    scored = []
    for output, signals in zip(reversed(outputs), read_signals(staying, outputs), strict=True):
        lines = output.analysis(Lines)
        units = list(map(lines.span, lines.blocks))
        quoting = QUOTING["bias"] + weigh(signals.output, QUOTING)
        naming = NAMING["bias"] + weigh(signals.output, NAMING)
        scores = [quoting + weigh(block, QUOTING) + FOCUS_WEIGHT * block["in_focus"] for block in signals.blocks]
        names = {name: naming + weigh(of_name, NAMING) for name, of_name in signals.names.items()}
        sizes = [(end - start) // 4 + 1 for start, end in units]
        scored.append(Scored(units=units, scores=scores, sizes=sizes, names=names))
    return scored[::-1]


def read_signals(staying: View, outputs: Sequence[Output]) -> Iterator[OutputSignals]:
    """The signals of each output, from the last to the first, because of two views of a line the later one counts."""
    focus = Focus(staying, outputs)
    shown_later: set[str] = set()
    for output in reversed(outputs):
        deadline.check()
        lines = output.analysis(Lines)
        blocks = [focus.of_block(lines, index, shown_later) for index in range(len(lines.blocks))]
        shown_later |= quotable(lines.rows)
        counts: Counter[str] = Counter()
        for found in lines.block_names:
            counts.update(found)
        defined = {name for line in lines.definitions for name in names_in(lines.rows[line].partition("{")[0])[:2]}
        files = {stem for row in lines.whole for stem in _FILE_STEM.findall(row)}
        names = {
            name: focus.of_name(name, count=count, is_defined=name in defined, is_file=name in files)
            for name, count in counts.items()
            if name not in focus.names_in_view and is_telling(name)
        }
        yield OutputSignals(focus.of_output(output), blocks, names)


def weigh(signals: Signals, weights: Mapping[str, float]) -> float:
    # Rounding keeps the last bits, which vary with the platform, out of the decision.
    return round(sum(weights.get(name, 0) * value for name, value in signals.items()), 4)
