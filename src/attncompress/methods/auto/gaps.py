"""From the lines that are to be dropped, to a cut that reads well."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import groupby

from attncompress.cuts.decision import Cut
from attncompress.cuts.numbering import numbering_of
from attncompress.cuts.reasons import Reason
from attncompress.cuts.render import Recall, render
from attncompress.history.text import Span
from attncompress.history.turns import Output
from attncompress.methods.auto.always_kept import lines_of, why_kept
from attncompress.methods.auto.lines import Lines

SHORTEST_GAP_LINES = 3
SHORTEST_GAP_CHARS = 160
"""A marker interrupts the reader, so it has to stand for this much text, in several lines."""
SHORTEST_LONE_CHARS = 600
"""The least text that a marker stands for where the gap has fewer lines than that."""
LEAST_SAVING = 0.15
"""An output goes whole unless its cut is shorter by this share."""


def cut_without(
    output: Output,
    dropped: Mapping[int, str],
    *,
    recall: Recall,
    reason: Reason,
    describe: Callable[[range], str],
    why_shown: Mapping[int, str] | None = None,
    sources: Mapping[int, Output] | None = None,
    scores: Sequence[float] = (),
    repeated_reminders: Collection[str] = (),
) -> Cut | None:
    """Cut lines out of an output, but for those that always stay. None if that would save little.

    Args:
        dropped: The lines to drop, each with the reason.
        describe: Gives the words of the marker for a range of lines.
        why_shown: The reason for each of the other lines, where there is a particular one.
        sources: For dropped lines that an earlier output shows, that output.
        repeated_reminders: The client's reminders that need not stay here, because a later output has them too.
    """
    lines = output.analysis(Lines)
    sources = sources or {}
    always_kept = output.analysis(why_kept)
    if repeated_reminders:
        reminders = lines_of(output, repeated_reminders)
        always_kept = {line: why for line, why in always_kept.items() if line not in reminders}
        dropped = {**dropped, **dict.fromkeys(reminders, "a later output has the same reminder")}
    shown = [line for line in range(len(lines)) if line not in dropped or line in always_kept]
    kept = set(shown)
    # A line keeps the heading that it stands under. Beside a reference, the earlier output shows those headings.
    if not sources:
        kept |= lines.with_headings(line for line in shown if lines.rows[line].strip())

    spans: list[Span] = []
    gaps: dict[Span, range] = {}
    references: dict[Span, Output] = {}
    why: dict[int, str] = {}
    for is_kept, stretch in _stretches(len(lines), kept):
        span = lines.span(stretch)
        if is_kept:
            spans.append(span)
            why |= {line: _why_kept(line, always_kept, dropped, why_shown or {}) for line in stretch}
        elif _is_too_short_for_marker(stretch, span):
            spans.append(span)
            why[stretch.start] = "too short a gap for a marker"
        else:
            gaps[span] = stretch
            why |= {line: dropped[line] for line in stretch}
            source = sources.get(stretch.start)
            if source and all(sources.get(line) is source for line in stretch):
                references[span] = source

    cut = render(
        output,
        spans,
        recall,
        references=references,
        describe=lambda span: describe(gaps[span]) if span in gaps else "",
        numbering=output.analysis(numbering_of),
        colourless=bool(recall),
    )
    if cut is None or len(cut.text) > (1 - LEAST_SAVING) * len(output.text):
        return None
    line_reasons = [(lines.units[next(run)][0], words) for words, run in groupby(why, why.__getitem__)]
    return replace(cut, reason=reason, scores=scores, line_reasons=line_reasons)


def _stretches(line_count: int, kept: set[int]) -> Iterator[tuple[bool, range]]:
    """The runs of lines that are all kept or all dropped."""
    for is_kept, run in groupby(range(line_count), kept.__contains__):
        members = list(run)
        yield is_kept, range(members[0], members[-1] + 1)


def _is_too_short_for_marker(stretch: range, span: Span) -> bool:
    least_chars = SHORTEST_GAP_CHARS if len(stretch) >= SHORTEST_GAP_LINES else SHORTEST_LONE_CHARS
    return span[1] - span[0] < least_chars


def _why_kept(line: int, always_kept: Mapping[int, str], dropped: Mapping[int, str], shown: Mapping[int, str]) -> str:
    if line in always_kept:
        return always_kept[line]
    if line in dropped:
        return "the heading of a line that is kept"
    return shown.get(line, "not known to be noise")
