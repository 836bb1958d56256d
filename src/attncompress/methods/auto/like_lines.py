"""What varies among lines of one shape, so that a marker can say it and the odd lines can stay."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from statistics import median

from attncompress import deadline

MOST_STATUSES = 12
"""A field with no more values than this is a status, and a marker counts each value."""
RARE_LINES = 10
"""A status is rare if no more lines than this have it, while most lines agree on another."""
OUTLIER_FACTOR = 10
"""A number is an outlier if it is over this many times the median of its field."""
SUMMARY_CHARS = 1500
"""The most characters in a summary, which has to fit in a gap marker."""

# A line's shape is the line with one of these characters in place of each field.
_NUMBER = "\x00"
_WORD = "\x01"
_NAME = "\x02"  # A name has a digit, a dot or a slash in it, as paths and versions do.
_PLACEHOLDER = re.compile("[\x00-\x02]")
_FIELD = re.compile(
    r"(?P<number>-?\d{1,15}(?:,\d{3}){0,4}(?:\.\d{1,15})?)"
    r"(?P<unit> ?(?:[nuµm]?s|secs?|min|[kKMGT]i?B|B)|[mh%]|/\d+)?(?![\w/-]|[.:]\w)"
    r"|(?P<word>[^\W\d](?:[^\W\d]|-)*+)(?![\w/@]|\.\w)"
    r"|[\w/](?:[\w/@+-]|\.(?=\w)|(?<=\d):(?=\d))*+"
    r"|[\x00-\x02]"
)


@dataclass
class LikeLines:
    """Lines with the same punctuation and units, and the same kind of field in each place."""

    shape: str
    numbers: list[int] = field(default_factory=list)
    """The position of each line among all the lines that were grouped."""
    rows: list[list[str]] = field(default_factory=list)
    """The fields of each line."""

    def columns(self) -> list[tuple[str, Sequence[str]]]:
        """Each field's kind, and its value in every line."""
        return list(zip(_PLACEHOLDER.findall(self.shape), zip(*self.rows, strict=True), strict=True))

    def has_free_text(self, from_field: int) -> bool:
        """Whether this field, counted from 0, or a later one holds more different words than a marker would list."""
        return any(kind == _WORD and len(set(values)) > MOST_STATUSES for kind, values in self.columns()[from_field:])

    def odd(self) -> set[int]:
        """The positions of the lines with a rare status or an outlying number."""
        rows: set[int] = set()
        for kind, values in self.columns():
            counts = Counter(values)
            most_lines_agree = 2 * max(counts.values()) > len(values)
            if most_lines_agree:
                rows.update(row for row, value in enumerate(values) if counts[value] <= RARE_LINES)
            elif kind == _NUMBER:
                rows.update(outliers([_as_number(value) for value in values]))
        return {self.numbers[row] for row in rows}

    def summary(self) -> str:
        """The shape, with what each field held, as in `90 like "GET <names> <200 (85), 503 (5)> in <9 to 40> ms"`."""
        fields = iter(_field_summary(kind, values) for kind, values in self.columns())
        return f'{len(self.rows)} like "{_PLACEHOLDER.sub(lambda _: next(fields), self.shape)}"'


def grouped(lines: Iterable[str]) -> list[LikeLines]:
    """The lines by shape, the largest group first. Blank lines are in none."""
    groups: dict[str, LikeLines] = {}
    for number, line in enumerate(lines):
        deadline.check()
        shape, fields = _parsed(" ".join(line.split()))
        if shape:
            group = groups.setdefault(shape, LikeLines(shape))
            group.numbers.append(number)
            group.rows.append(fields)
    return sorted(groups.values(), key=lambda group: -len(group.rows))


def what_varied(groups: Sequence[LikeLines]) -> str:
    """The summaries of as many groups as fit in a marker, and a count of the lines that they leave out."""
    summaries = []
    chars_left = SUMMARY_CHARS
    lines_left_out = 0
    for group in groups:
        summary = group.summary()
        if len(summary) < chars_left:
            summaries.append(summary)
            chars_left -= len(summary) + len("; ")
        else:
            lines_left_out += len(group.rows)
    if lines_left_out:
        summaries.append(f"{lines_left_out} lines of other kinds")
    return "; ".join(summaries)


def outliers(values: Sequence[float]) -> list[int]:
    """The positions of the values that are far above the rest."""
    limit = OUTLIER_FACTOR * (median(values) or 1)
    return [position for position, value in enumerate(values) if value > limit]


def _parsed(line: str) -> tuple[str, list[str]]:
    """A line's shape and its fields."""
    fields = []

    def placeholder(match: re.Match[str]) -> str:
        if match["number"]:
            fields.append(match["number"])
            return _NUMBER + (match["unit"] or "")
        fields.append(match[0])
        return _WORD if match["word"] else _NAME

    return _FIELD.sub(placeholder, line), fields


def _field_summary(kind: str, values: Sequence[str]) -> str:
    """What one field held: its only value, a count of each of a few values, or the range or number of many."""
    counts = Counter(values)
    if len(counts) == 1:
        return values[0]
    if len(counts) <= MOST_STATUSES:
        return f"<{_counted(counts.most_common())}>"
    if kind == _NUMBER:
        rest = f"{min(counts, key=_as_number)} to {max(counts, key=_as_number)}"
    else:
        rest = f"{len(counts)} different"
    # Among values that are mostly unique, one that keeps coming back is a status, such as MISSING in place of a name.
    usual = median(counts.values())
    frequent = [(value, count) for value, count in counts.most_common(MOST_STATUSES) if count > 4 * usual]
    return f"<{rest}, with {_counted(frequent)}>" if frequent else f"<{rest}>"


def _counted(counts: Iterable[tuple[str, int]]) -> str:
    return ", ".join(f"{value} ({count})" for value, count in counts)


def _as_number(text: str) -> float:
    return float(text.replace(",", ""))
