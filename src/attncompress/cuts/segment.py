"""The units that are kept or dropped: lines, pieces of very long ones, and the paper's blocks."""

import numpy as np
from numpy.typing import ArrayLike

from attncompress.history.text import Span, split_lines

LONG_LINE_CHARS = 600
PIECE_CHARS = 300


def line_units(text: str) -> list[Span]:
    """Spans that cover the text, in order. A long line is split after a space or comma where it has one."""
    units = []
    start = 0
    for line in split_lines(text):
        end = start + len(line)
        while end - start > LONG_LINE_CHARS:
            earliest, latest = start + PIECE_CHARS // 2, start + PIECE_CHARS
            cut = max(text.rfind(" ", earliest, latest), text.rfind(",", earliest, latest)) + 1 or latest
            units.append((start, cut))
            start = cut
        units.append((start, end))
        start = end
    return units


def block_starts(perplexities: ArrayLike, threshold: float) -> list[int]:
    """The lines, counted from 0, at which blocks start. `threshold` is in standard deviations of the jumps."""
    jumps = np.abs(np.diff(np.asarray(perplexities, dtype=np.float64)))
    if not len(jumps):
        return [0]
    padded = np.pad(jumps, 1, constant_values=-np.inf)
    # Of equal neighbours, the first is the maximum.
    peaks = (jumps > padded[:-2]) & (jumps >= padded[2:]) & (jumps > jumps.mean() + threshold * jumps.std())
    starts = np.flatnonzero(peaks) + 1
    lengths = np.diff(starts, append=len(jumps) + 1)
    return [0, *starts[lengths > 1].tolist()]
