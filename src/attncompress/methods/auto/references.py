"""A lossless saving: refer to lines that the agent still has in view, in place of sending them again."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise

from attncompress.cuts.render import REFERENCE, Cut
from attncompress.history.text import Span
from attncompress.history.turns import Output, Slot
from attncompress.methods.auto.always_kept import pinned
from attncompress.methods.auto.lines import lines_of

CONTEXT_LINES = 2
"""Kept at each end of a repeated passage, so that the agent can find its place in the earlier one."""
LEAST_CHARS = 250
_CANDIDATES = 4


@dataclass(frozen=True)
class _View:
    source: Output
    rows: list[str]


def find_references(output: Output, earlier: Sequence[Output], cuts: Mapping[Slot, Cut]) -> dict[Span, Output]:
    """Passages of the output that stand unbroken in an earlier one as it is sent, each with that one."""
    lines, rows = lines_of(output.text), _rows(output.text)
    starts: dict[tuple[str, ...], list[tuple[_View, int]]] = {}
    known = set(lines.runs.tolist())
    for source in earlier:
        text = cut.text if (cut := cuts.get(source.slot)) else source.text
        if len(text) >= LEAST_CHARS and not known.isdisjoint(lines_of(text).runs.tolist()):
            view = _View(source, _rows(text))
            for position in range(len(view.rows) - 2):
                starts.setdefault(tuple(view.rows[position : position + 3]), []).append((view, position))
    found, position = {}, 0
    while position < len(rows):
        options = starts.get(tuple(rows[position : position + 3]), [])[-_CANDIDATES:]
        matches = [(_match(rows, position, view.rows, at), view.source) for view, at in options]
        length, source = max(reversed(matches), key=lambda match: match[0], default=(1, output))
        inner = range(position + CONTEXT_LINES, position + length - CONTEXT_LINES)
        found.update(dict.fromkeys(_unpinned_spans(output, inner), source))
        position += length
    return found


def has_references(cut: Cut) -> bool:
    return f" cut: {REFERENCE} " in cut.text


@lru_cache(maxsize=256)
def _rows(text: str) -> list[str]:
    """Lines exactly as they are, but for their numbers: an edit above shifts those."""
    lines = lines_of(text)
    return [
        text[start + gutter : end].rstrip("\r\n")
        for (start, end), gutter in zip(lines.units, lines.gutters, strict=True)
    ]


def _match(rows: list[str], start: int, other: list[str], other_start: int) -> int:
    length, longest = 0, min(len(rows) - start, len(other) - other_start)
    while length < longest and rows[start + length] == other[other_start + length]:
        length += 1
    return length


def _unpinned_spans(output: Output, inner: range) -> list[Span]:
    units, pins = lines_of(output.text).units, pinned(output)
    borders = [inner.start - 1, *(n for n in inner if pins[n]), inner.stop]
    spans = [(units[a + 1][0], units[b - 1][1]) for a, b in pairwise(borders) if b - a > 1]
    return [(start, end) for start, end in spans if end - start >= LEAST_CHARS]
