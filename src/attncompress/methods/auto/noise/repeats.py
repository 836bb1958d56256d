"""Passages that the agent still has in view, to the character, in an earlier output."""

from bisect import bisect_left
from collections.abc import Sequence
from typing import NamedTuple

from attncompress.cuts.decision import Cut, View
from attncompress.cuts.segment import LONG_LINE_CHARS
from attncompress.history.turns import Output
from attncompress.methods.auto.lines import Lines

CONTEXT_LINES = 2
"""Kept at each end of a repeated passage, so that the agent can find its place in the earlier one."""
LEAST_CHARS = 400
"""A shorter passage is not worth a reference."""
LEAST_RUNS = 5
"""An earlier output is searched only if it shares this many runs of three lines with the new one."""
MOST_CANDIDATES = 4
"""Of the places where a passage may start, only this many of the newest are compared."""

Rows = Sequence[str | None]
"""The lines of an output as they are compared. None stands for a line that is cut, or too long to have been read."""


class _Start(NamedTuple):
    """A place in an earlier output where a repeated passage may start."""

    output: Output
    rows: Rows
    line: int


def repeated(output: Output, earlier: Sequence[Output], view: View) -> dict[int, Output]:
    """For each line of a passage that is still in view, the earlier output that shows that passage unbroken."""
    lines = output.analysis(Lines)
    starts: dict[tuple[str | None, ...], list[_Start]] = {}
    for source in earlier:
        if 4 * view.tokens_of(source) < LEAST_CHARS or len(lines.runs & source.analysis(Lines).runs) < LEAST_RUNS:
            continue
        shown = _shown_rows(source, view.cuts.get(source.slot))
        for line, run in enumerate(zip(shown, shown[1:], shown[2:], strict=False)):
            starts.setdefault(run, []).append(_Start(source, shown, line))
    if not starts:
        return {}

    found: dict[int, Output] = {}
    rows = output.analysis(_comparable_rows)
    position = 0
    while position < len(rows):
        candidates = starts.get(tuple(rows[position : position + 3]), [])[-MOST_CANDIDATES:]
        matches = [(_match(rows, position, start.rows, start.line), start.output) for start in candidates]
        # The longest match wins, and of equals the newest.
        length, source = max(reversed(matches), key=lambda match: match[0], default=(1, output))
        inner = range(position + CONTEXT_LINES, position + length - CONTEXT_LINES)
        if sum(map(lines.size, inner)) >= LEAST_CHARS:
            found.update(dict.fromkeys(inner, source))
        position += max(length, 1)
    return found


def _shown_rows(output: Output, cut: Cut | None) -> Rows:
    rows = output.analysis(_comparable_rows)
    if cut is None:
        return rows
    units = output.analysis(Lines).units
    shown: list[str | None] = [None] * len(rows)
    for start, end in cut.spans:
        kept = slice(bisect_left(units, (start, 0)), bisect_left(units, (end, 0)))
        shown[kept] = rows[kept]
    return shown


def _comparable_rows(output: Output) -> list[str | None]:
    """Lines are compared without their numbers, but for a search hit, whose path and number are news."""
    lines = output.analysis(Lines)
    rows = lines.whole if output.call.purpose.kind == "search" else lines.rows
    return [row if lines.size(n) <= LONG_LINE_CHARS else None for n, row in enumerate(rows)]


def _match(rows: Rows, start: int, other: Rows, other_start: int) -> int:
    """How many lines are equal from these two places on."""
    longest = min(len(rows) - start, len(other) - other_start)
    for length in range(longest):
        row = rows[start + length]
        if row is None or row != other[other_start + length]:
            return length
    return longest
