"""Why each line of an output was kept or dropped, or why all of it was sent."""

from bisect import bisect_right
from collections.abc import Iterator
from itertools import groupby

from attncompress.cuts.render import Cut
from attncompress.history.turns import Output
from attncompress.methods.auto.always_kept import why_kept
from attncompress.methods.auto.arrival import noise_in
from attncompress.methods.auto.lines import Lines
from attncompress.methods.auto.protection import SMALL_TOKENS, may_cut
from attncompress.methods.auto.voices import holds_instructions
from attncompress.methods.base import can_cut
from attncompress.settings import Settings


def why_whole(output: Output, settings: Settings) -> str:
    if not can_cut(output):
        return "a cut would break this JSON document"
    if settings.method != "auto":
        return f"the method {settings.method} has not cut it"
    if output.tokens < SMALL_TOKENS:
        return "too small to be worth a marker"
    if output.analysis(holds_instructions):
        return "it holds instructions or a report"
    if not may_cut(output, settings.protect):
        return "the setting protect names it"
    return "it is recent or in use, or no edit of it has been worth the lost cache"


def reasons(output: Output, cut: Cut, method: str) -> dict[int, str]:
    """By the number, from 0, of each line at which the reason changes."""
    by_line: dict[int, dict[str, None]] = {}
    line, position = 0, 0
    for (start, _), reason in zip(output.analysis(Lines).units, _by_unit(output, cut, method), strict=True):
        line, position = line + output.text.count("\n", position, start), start
        by_line.setdefault(line, {})[reason] = None
    return {next(lines): " ".join(why) for why, lines in groupby(by_line, lambda n: list(by_line[n]))}


def _by_unit(output: Output, cut: Cut, method: str) -> Iterator[str]:
    is_auto, starts = method == "auto", [start for start, _ in cut.spans]
    pinned, noise = (why_kept(output), output.analysis(noise_in)) if is_auto else ({}, {})
    if len(cut.scores):
        kept = "scored as likely to be used" + ", or it frames such a line, or is too short a gap" * is_auto
        dropped = "old, and scored too low for its size"
    elif is_auto:
        kept = "not known to be noise, or too short a gap"
        dropped = "an earlier output shows the same" if cut.sources else "the middle of a very large output"
    else:
        kept = dropped = f"the rule of the method {method}"
    for n, (start, end) in enumerate(output.analysis(Lines).units):
        index = bisect_right(starts, max(end - 1, start)) - 1
        if index >= 0 and cut.spans[index][1] > start:
            yield f"Kept: {pinned.get(n, kept)}."
        else:
            yield f"Dropped: {noise.get(n, dropped)}."
