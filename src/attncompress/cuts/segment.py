"""The units that are kept or dropped: lines, pieces of very long ones, and the paper's blocks."""

from collections.abc import Sequence
from itertools import pairwise
from statistics import fmean, pstdev

from attncompress.history.text import Span, split_lines

LONG_LINE_CHARS = 600
"""A line longer than this is split into pieces."""
PIECE_CHARS = 300
"""The most characters in such a piece, other than the line's last."""


def line_units(text: str) -> list[Span]:
    """Spans that cover the text, in order. A long line is split after a space or comma where it has one."""
    units = []
    start = 0
    for line in split_lines(text):
        end = start + len(line)
        while end - start > LONG_LINE_CHARS:
            earliest = start + PIECE_CHARS // 2
            latest = start + PIECE_CHARS
            separator = max(text.rfind(" ", earliest, latest), text.rfind(",", earliest, latest))
            piece_end = separator + 1 if separator >= 0 else latest
            units.append((start, piece_end))
            start = piece_end
        units.append((start, end))
        start = end
    return units


def block_starts(perplexities: Sequence[float], threshold: float) -> list[int]:
    """The lines, counted from 0, at which the paper's blocks start: those where the perplexity jumps to a peak.

    `threshold` is how far above the mean a jump must be, in standard deviations of the jumps.
    """
    jumps = [abs(after - before) for before, after in pairwise(perplexities)]
    if not jumps:
        return [0]
    least = fmean(jumps) + threshold * pstdev(jumps)
    # Of equal neighbours, the first is the peak.
    peaks = (n for n in range(1, len(jumps)) if perplexities[n - 1] < perplexities[n] >= perplexities[n + 1])
    # Two peaks are never neighbours and the last line is none, so no block after the first has only one line.
    return [0, *(n for n in peaks if jumps[n - 1] > least)]
