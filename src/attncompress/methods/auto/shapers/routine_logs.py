"""Runs of log lines that differ only in numbers, hashes, and words that they take in turn. An odd one stays."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from statistics import median

from attncompress.methods.auto.always_kept import TROUBLE
from attncompress.methods.auto.lines import Lines

FEWEST = 30
ENDS = 2
COMMON = 4
"""A word that this many lines have in the same place is routine."""
OUTLIER = 10
"""A number that is this many times the median is news."""

_LOG = re.compile(r"\d\d:\d\d:\d\d|\d ?(?:[mµn]?s|sec)\b|\b(?:INFO|DEBUG|TRACE)\b|\b(?:step|epoch|iter\w*|batch) \d")
# Rows of a table, code, lists and JSON were asked for, however alike they are.
_NOT_A_LOG = re.compile(r"""^\s*(?:[-*+|{\["'#]\s|[{"'+-]|\d+[.)] )|[;{(,]$|\t|\|.*\||\S {2,}\S.* {2,}\S|,\S*,| = """)
_VARYING = re.compile(r"\b[0-9a-f]{8,}\b|\d+(?:\.\d+)?")
_WORD = re.compile(r"[^\W\d]{2,}")


def noise(lines: Lines) -> Iterator[int]:
    groups: dict[tuple[int, int], list[tuple[int, list[str], list[str]]]] = defaultdict(list)
    for n in range(len(lines)):
        line = lines.whole[n]
        if _LOG.search(line) and not (_NOT_A_LOG.search(line) or TROUBLE.search(line)):
            words, values = _WORD.findall(_VARYING.sub("0", line)), _VARYING.findall(line)
            groups[len(words), len(values)].append((n, words, values))
    for (length, _), group in groups.items():
        if length >= 2 and len(group) >= FEWEST:
            numbers, wordings, measures = zip(*group, strict=True)
            odd = {row for column in zip(*wordings, strict=True) for row in _rare_words(column)}
            odd.update(row for column in zip(*measures, strict=True) for row in _odd_values(column))
            yield from (n for row, n in enumerate(numbers[:-ENDS]) if row >= ENDS and row not in odd)


def _rare_words(column: Sequence[str]) -> Iterator[int]:
    counts = Counter(column)
    # Where nearly all agree, any other word is rare.
    top = max(counts.values())
    least = top if top > 0.8 * len(column) else COMMON
    return (row for row, word in enumerate(column) if counts[word] < least)


def _odd_values(column: Sequence[str]) -> Iterator[int]:
    """A status that is not the usual one, or a measure far beyond the others."""
    counts = Counter(column)
    if len(counts) <= 5:
        return (row for row, value in enumerate(column) if counts[value] < 0.1 * len(column))
    if any(len(value) >= 8 and not value.replace(".", "").isdigit() for value in counts):
        return iter(())
    limit = OUTLIER * (median(map(float, column)) or 1)
    return (row for row, value in enumerate(column) if float(value) > limit)
