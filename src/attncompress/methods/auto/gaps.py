"""From the lines to drop, to a cut that reads well."""

from collections.abc import Callable, Collection, Mapping, Sequence
from itertools import groupby

from attncompress.cuts.numbering import numbering_of
from attncompress.cuts.render import Cut, Recall, render
from attncompress.history.turns import Output
from attncompress.methods.auto.always_kept import always_kept
from attncompress.methods.auto.lines import Lines

SHORTEST_GAP_LINES = 3
SHORTEST_GAP_CHARS = 160
"""A marker interrupts the reader, so it has to stand for this much text, in several lines."""
SHORTEST_LONE_CHARS = 600
"""The least text that a marker stands for where the gap has fewer lines than that."""
LEAST_SAVING = 0.15


def cut_without(
    output: Output,
    dropped: Collection[int],
    recall: Recall,
    describe: Callable[[range], str],
    sources: Mapping[int, Output] | None = None,
    scores: Sequence[float] = (),
) -> Cut | None:
    """`sources` names, for some of the dropped lines, the earlier output that shows them. None if little is saved."""
    lines, sources, pinned = output.analysis(Lines), sources or {}, output.analysis(always_kept)
    shown = [n for n in range(len(lines)) if n not in dropped or n in pinned]
    # The heading of a line that is still in view above is in view too.
    kept = set(shown) if sources else lines.with_headings(n for n in shown if lines.rows[n].strip()).union(shown)
    spans, gaps, references = [], {}, {}
    for is_kept, group in groupby(range(len(lines)), kept.__contains__):
        members = list(group)
        stretch = range(members[0], members[-1] + 1)
        start, end = span = lines.span(stretch)
        if is_kept or end - start < (SHORTEST_GAP_CHARS if len(stretch) >= SHORTEST_GAP_LINES else SHORTEST_LONE_CHARS):
            spans.append(span)
            continue
        gaps[span] = stretch
        if (source := sources.get(stretch.start)) and all(sources.get(n) is source for n in stretch):
            references[span] = source
    cut = render(
        output,
        spans,
        recall,
        scores=scores,
        references=references,
        describe=lambda span: describe(gaps[span]) if span in gaps else "",
        numbering=output.analysis(numbering_of),
        colourless=bool(recall),
    )
    return cut if cut and len(cut.text) <= (1 - LEAST_SAVING) * len(output.text) else None
