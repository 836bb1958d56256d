"""A tool saying what it is busy with: one line for each file or package, or a bar that overdraws itself."""

import re
from collections import defaultdict
from collections.abc import Iterator

from attncompress.methods.auto.always_kept import TROUBLE
from attncompress.methods.auto.lines import Lines

FEWEST_STEPS = 150
ENDS = 2
"""Kept at each end, to show what the others were like."""

_STEP = re.compile(
    r"\s*(?:\[[ \d/%]+\] |[a-z]+: |#\d+ )?("
    r"(?:compil|build|check|download|install|fetch|resolv|collect|unpack|extract|inflat|link|bundl|transform|render"
    r"|generat|copy|writ|emitt|auto-merg|pull|prepar|select|index|minify)(?:ing|ed)"
    r"|emit|cached|using cached|requirement already satisfied:|setting up|get:\d+|cc|cxx|fresh"
    r")(?: +\S+){1,8}\s*$",
    re.IGNORECASE,
)
_OPERAND = re.compile(r"\w[./]\w|\d")
_BAR = re.compile(r"\d ?%.*(?:[#=█━▓.-]{8}|\d/\d)|[#=█━▓]{8}.*\d")


def noise(lines: Lines) -> Iterator[int]:
    groups: dict[str, list[int]] = defaultdict(list)
    for n in range(len(lines)):
        line = lines.whole[n]
        if (step := _STEP.match(line)) and _OPERAND.search(line, step.end(1)):
            kind = step[1].lower().rstrip("0123456789")
        else:
            kind = "bar" if "\r" in line or _BAR.search(line) else ""
        if kind and not TROUBLE.search(line):
            groups[kind].append(n)
    for kind, group in groups.items():
        if len(group) >= (FEWEST_STEPS if kind != "bar" else 4 * ENDS):
            yield from usual(lines, group)[ENDS:-ENDS]


def usual(lines: Lines, group: list[int]) -> list[int]:
    """Without the few that have more or fewer words than the rest: they have something else to say."""
    by_length: dict[int, list[int]] = defaultdict(list)
    for n in group:
        by_length[0 if "\r" in lines.rows[n] else len(lines.whole[n].split())].append(n)
    return sorted(n for same in by_length.values() if len(same) > 2 * ENDS for n in same)
