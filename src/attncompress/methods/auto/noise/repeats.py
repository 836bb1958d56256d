"""Passages that the agent still has in view, to the character, in an earlier output."""

from bisect import bisect_left
from collections.abc import Mapping, Sequence

from attncompress.cuts.render import Cut, sent_tokens
from attncompress.cuts.segment import LONG_LINE_CHARS
from attncompress.history.turns import Output, Slot
from attncompress.methods.auto.lines import Lines

CONTEXT_LINES = 2
"""Kept at each end of a repeated passage, so that the agent can find its place in the earlier one."""
LEAST_CHARS, LEAST_RUNS = 400, 5
_CANDIDATES = 4


def repeated(output: Output, earlier: Sequence[Output], cuts: Mapping[Slot, Cut]) -> dict[int, Output]:
    """For each line of such a passage, the output that shows it unbroken."""
    lines = output.analysis(Lines)
    starts: dict[tuple[str | None, ...], list[tuple[Output, Sequence[str | None], int]]] = {}
    for source in earlier:
        if 4 * sent_tokens(source, cuts) >= LEAST_CHARS and len(lines.runs & source.analysis(Lines).runs) >= LEAST_RUNS:
            shown = _shown_rows(source, cuts.get(source.slot))
            for position, run in enumerate(zip(shown, shown[1:], shown[2:], strict=False)):
                starts.setdefault(run, []).append((source, shown, position))
    found: dict[int, Output] = {}
    position, own = 0, _shown_rows(output, None)
    while starts and position < len(own):
        options = starts.get(tuple(own[position : position + 3]), [])[-_CANDIDATES:]
        matches = [(_match(own, position, shown, at), source) for source, shown, at in options]
        length, source = max(reversed(matches), key=lambda match: match[0], default=(1, output))
        inner = range(position + CONTEXT_LINES, position + length - CONTEXT_LINES)
        if sum(map(lines.size, inner)) >= LEAST_CHARS:
            found.update(dict.fromkeys(inner, source))
        position += max(length, 1)
    return found


def _shown_rows(output: Output, cut: Cut | None) -> Sequence[str | None]:
    """None for a line that is cut."""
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
    """A search hit's path and number are news, even where its text is not. None for a line that we have not read."""
    lines = output.analysis(Lines)
    rows = lines.whole if output.call.purpose.kind == "search" else lines.rows
    return [row if lines.size(n) <= LONG_LINE_CHARS else None for n, row in enumerate(rows)]


def _match(rows: Sequence[str | None], start: int, other: Sequence[str | None], other_start: int) -> int:
    length, longest = 0, min(len(rows) - start, len(other) - other_start)
    while length < longest and (row := rows[start + length]) is not None and row == other[other_start + length]:
        length += 1
    return length
