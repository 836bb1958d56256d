"""A build or an installer saying what it is busy with, in one line for each file or package."""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby

from attncompress.methods.auto.always_kept import TROUBLE
from attncompress.methods.auto.like_lines import SUMMARY_CHARS, grouped, what_varied
from attncompress.methods.auto.lines import Lines

FEWEST_STEPS = 40
"""An output with fewer lines of progress than this is left alone."""
FEWEST_ALIKE = 5
"""A line whose shape fewer lines share has something else to say."""
SHORTEST_RUN = 20
"""The fewest consecutive lines of progress that are cut. A summary of fewer would save little."""
ENDS = 2
"""Lines kept at each end of a run, to show what the others were like."""

_STEP = re.compile(
    r"\s*(?:\[[ \d/%]+\] )?"
    r"(?:compiling|checking|building|downloading|downloaded|collecting|installing|unpacking|(?:using )?cached)"
    r"(?: +\S+){1,10}\s*$",
    re.IGNORECASE,
)
_OPERAND = re.compile(r"\w[./]\w|\d")


def noise(lines: Lines) -> Iterator[int]:
    """The routine lines of progress in each long run of them, without the run's ends."""
    steps = [n for n, line in enumerate(lines.whole) if _is_step(line)]
    if len(steps) < FEWEST_STEPS:
        return
    routine: set[int] = set()
    for group in grouped(lines.whole[n] for n in steps):
        # The field after the verb names what is being built. Free text after that is a message.
        if len(group.rows) >= FEWEST_ALIKE and not group.has_free_text(from_field=2):
            routine.update(steps[position] for position in set(group.numbers) - group.odd())
    for is_routine, members in groupby(range(len(lines)), routine.__contains__):
        run = list(members)
        if is_routine and len(run) >= SHORTEST_RUN and _can_be_summarised([lines.whole[n] for n in run]):
            yield from run[ENDS:-ENDS]


def describe(rows: Sequence[str]) -> str:
    """The words of the marker for these lines: their shapes, and what varied among them."""
    return what_varied(grouped(rows))


def _is_step(line: str) -> bool:
    return bool(_STEP.match(line) and _OPERAND.search(line)) and not TROUBLE.search(line)


def _can_be_summarised(rows: Sequence[str]) -> bool:
    return sum(len(group.summary()) + len("; ") for group in grouped(rows)) < SUMMARY_CHARS
