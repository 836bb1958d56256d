"""The numbers that markers and recall give to an output's lines. In a view of a file, they are the file's own."""

import json
import re
from bisect import bisect_right
from dataclasses import dataclass

from attncompress.history.turns import RESERVED, Output

MOST_STRETCHES = 24

_GUTTER = re.compile(r"^[ \t]{0,8}(\d{1,7})(?:[\t→]|[:|](?: |$)| \| )", re.MULTILINE)
_HEADER = re.compile(r"(?:[A-Z<][^\n]{0,300}\n){0,6}?(?:Output:|<output>)\n")
_CLIPPED = re.compile(
    r"(?:tokens|chars|characters|lines|bytes) (?:truncated|omitted|elided)|truncated output|<persisted"
)


@dataclass(frozen=True)
class Numbering:
    """Lines of the output count from 1."""

    stretches: tuple[tuple[int, int], ...] = ((1, 1),)
    """For each unbroken stretch of the file: the line of the output at which it starts, and that line's number."""

    @property
    def header_lines(self) -> int:
        """They come before the file, and have no number of their own, so no gap may hold them."""
        return self.stretches[0][0] - 1

    def number(self, line: int) -> int:
        first, number = self.stretches[max(bisect_right(self.stretches, line, key=lambda one: one[0]) - 1, 0)]
        return number + line - first

    def last_line_until(self, number: int) -> int:
        index = max(bisect_right(self.stretches, number, key=lambda one: one[1]) - 1, 0)
        line = self.stretches[index][0] + number - self.stretches[index][1]
        return min([line, *(first - 1 for first, _ in self.stretches[index + 1 : index + 2])])

    def stored_with(self, text: str) -> str:
        return text if self == PLAIN else f"{RESERVED}{json.dumps(self.stretches)}\n{text}"

    @classmethod
    def split_from(cls, stored: str) -> tuple["Numbering", str]:
        if not stored.startswith(RESERVED):
            return PLAIN, stored
        head, _, text = stored.partition("\n")
        return cls(tuple(map(tuple, json.loads(head[1:])))), text


PLAIN = Numbering()


def numbering_of(output: Output) -> Numbering | None:
    """None if it shows a file whose numbers markers cannot follow: several files, or an unknown part of one."""
    text, purpose = output.text, output.call.purpose
    if purpose.kind not in ("read", "edit") and not purpose.reads:
        return PLAIN
    stretches: list[tuple[int, int]] = []
    line, position, numbered = 1, 0, 0
    for gutter in _GUTTER.finditer(text):
        line, position, numbered = line + text.count("\n", position, gutter.start()), gutter.start(), numbered + 1
        jump = int(gutter[1]) - (stretches[-1][1] + line - stretches[-1][0]) if stretches else 1
        if jump:
            stretches.append((line, int(gutter[1])))
        if jump < 0 or len(stretches) > MOST_STRETCHES:
            return None if 2 * numbered > line else PLAIN
    if 2 * numbered > text.count("\n") and stretches[0][1]:
        return Numbering(tuple(stretches))
    if purpose.first_line is None or _CLIPPED.search(text):
        return None if purpose.kind == "read" and output.call.command else PLAIN
    header = _HEADER.match(text)
    return Numbering(((header[0].count("\n") + 1 if header else 1, purpose.first_line),))
