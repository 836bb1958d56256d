"""Turn the spans to keep into the text that the agent sees."""

import re
from bisect import bisect_right
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import accumulate

from attncompress.history import Output, Slot
from attncompress.settings import RecallKind
from attncompress.text import ID_LENGTH, Span, estimate_tokens, split_lines

GAP = re.compile(r"\[\.\.\. lines? \d+(?::\d+)?(?:-\d+(?::\d+)?)? cut(?:: [^\n]{1,200}?)? \.\.\.\]")
"""Matches a gap marker. Lines count from 1; `7:200` is character 200 of line 7."""

NOTICE = re.compile(rf"\[Partial output\b[^\n]{{0,400}}?\b(?P<id>[a-z2-7]{{{ID_LENGTH}}})(?: --lines A-B)?\]")
"""Matches the line that opens a cut output."""

GAP_CHARS = len("[... lines 100-200 cut ...]\n")


@dataclass(frozen=True)
class Recall:
    """The way that this request's agent has to get cut text back."""

    kind: RecallKind = "none"
    name: str | None = None
    """The tool's name or the command, as the agent must write it."""

    def __bool__(self) -> bool:
        return self.kind != "none"

    def notice(self, output_id: str) -> str:
        if self.kind == "tool":
            return f"[Partial output. For cut lines call {self.name or 'expand'} with id {output_id}]\n"
        if self.kind == "command":
            return (
                f"[Partial output. For cut lines run: {self.name or 'attncompress expand'} {output_id} --lines A-B]\n"
            )
        return f"[Partial output. For cut lines rerun the tool. Ref {output_id}]\n"


@dataclass(frozen=True)
class Cut:
    """One output as it is sent."""

    id: str
    slot: Slot
    text: str = field(repr=False)
    """What the agent sees."""
    kept: tuple[tuple[int, int], ...] = ()
    """Ranges of the lines that are shown whole: first and last, counted from 1."""
    spans: tuple[Span, ...] = field(default=(), repr=False)
    """All that is shown, as character offsets, so parts of very long lines too."""
    scores: Sequence[float] = field(default=(), repr=False, compare=False)
    """A score for each line of the original, on the request that made the cut. Not stored."""


def sent_tokens(output: Output, cuts: Mapping[Slot, Cut]) -> int:
    return estimate_tokens(cut.text) if (cut := cuts.get(output.slot)) else output.tokens


def merge_spans(spans: Iterable[Span]) -> list[Span]:
    merged: list[Span] = []
    for start, end in sorted(spans):
        if merged and start <= merged[-1][1]:
            merged[-1] = (merged[-1][0], max(end, merged[-1][1]))
        elif start < end:
            merged.append((start, end))
    return merged


def render(
    output: Output,
    keep: Iterable[Span],
    recall: Recall,
    *,
    scores: Sequence[float] = (),
    remarks: Mapping[Span, str] | None = None,
    mark: str | None = None,
) -> Cut | None:
    """Show the kept spans and mark each gap. None means that the output goes whole: a cut would be no shorter.

    `remarks` gives a few words for the marker of the gap with exactly that span. `mark` replaces every marker,
    for the ablation whose gaps are single tokens.
    """
    text, spans = output.text, merge_spans(keep)
    starts = list(accumulate(map(len, split_lines(text)), initial=0))
    parts = [recall.notice(output.id)]
    position = 0
    for start, end in [*spans, (len(text), len(text))]:
        if start > position:
            parts.append(mark or _marker(starts, (position, start), (remarks or {}).get((position, start))))
        parts.append(text[start:end])
        position = end
    shown = "".join(parts)
    if len(shown) >= len(text) or estimate_tokens(shown) >= output.tokens:
        return None
    return Cut(output.id, output.slot, shown, _whole_lines(starts, spans), tuple(spans), scores)


def _marker(starts: list[int], gap: Span, remark: str | None) -> str:
    start, end = gap
    first, last = bisect_right(starts, start), bisect_right(starts, end - 1)
    ends_line = end == starts[last]
    if start != starts[first - 1] or not ends_line:
        place = f"lines {first}:{start - starts[first - 1] + 1}-{last}:{end - starts[last - 1]}"
    else:
        place = f"line {first}" if first == last else f"lines {first}-{last}"
    ending = "\n" if ends_line and end < starts[-1] else ""
    return f"[... {place} cut{f': {remark}' if remark else ''} ...]{ending}"


def _whole_lines(starts: list[int], spans: list[Span]) -> tuple[tuple[int, int], ...]:
    ranges = ((bisect_right(starts, start - 1) + 1, bisect_right(starts, end) - 1) for start, end in spans)
    return tuple((first, last) for first, last in ranges if first <= last)
