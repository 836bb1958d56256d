"""Find lines that the context holds twice. They are matched in runs, so that a lone `return` repeats nothing."""

from collections.abc import Sequence

import numpy as np

from attncompress.methods.auto.lines import Flags, Lines
from attncompress.methods.auto.scorers.line_table import last_seen


def superseded(views: Sequence[Lines], settled: Sequence[bool]) -> list[Flags]:
    """For each line of each view, whether a later view shows it too, or one that is settled and so will stay."""
    runs = [view.runs for view in views]
    # Settled views count as the latest.
    order = sorted(range(len(views)), key=lambda position: settled[position])
    keys = np.concatenate([runs[position] for position in order])
    ranks = np.repeat(np.arange(len(views)), [len(runs[position]) for position in order])
    flags = np.split(last_seen(keys, keys, ranks) > ranks, np.cumsum([len(runs[position]) for position in order])[:-1])
    repeated = dict(zip(order, flags, strict=True))
    return [_covered(view, repeated[position]) for position, view in enumerate(views)]


def _covered(lines: Lines, repeated: Flags) -> Flags:
    """For each line, whether every run that holds it is repeated. A blank line follows the one before it."""
    if not len(repeated):
        return np.zeros(len(lines.units), dtype=bool)
    filled = np.convolve(~repeated, np.ones(3)) == 0
    return np.asarray(filled[np.maximum(np.cumsum(lines.keys != 0) - 1, 0)])
