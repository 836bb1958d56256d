"""The numbers that markers and recall give to an output's lines. In a view of a file, they are the file's own."""

import json
import re
from bisect import bisect_right
from dataclasses import dataclass
from operator import itemgetter

from attncompress.history.turns import RESERVED, Output

MOST_STRETCHES = 24
"""A view of a file with more jumps in its line numbers than this is not followed."""

_GUTTER = re.compile(r"^[ \t]{0,8}(\d{1,7})(?:[\t→]|[:|](?: |$)| \| )", re.MULTILINE)
_HEADER = re.compile(r"(?:[A-Z<][^\n]{0,300}\n){0,6}?(?:Output:|<output>)\n")
_CLIPPED = re.compile(
    r"(?:tokens|chars|characters|lines|bytes) (?:truncated|omitted|elided)|truncated output|<persisted"
)


@dataclass(frozen=True)
class Numbering:
    """Maps an output's lines, counted from 1, to the numbers that markers and recall use for them."""

    stretches: tuple[tuple[int, int], ...] = ((1, 1),)
    """For each unbroken stretch of the file: the line of the output at which it starts, and that line's number."""

    @property
    def header_lines(self) -> int:
        """How many lines come before the file's text. They have no number of their own, so no gap may hold them."""
        return self.stretches[0][0] - 1

    def number(self, line: int) -> int:
        """The number that a line of the output goes by."""
        index = max(bisect_right(self.stretches, line, key=itemgetter(0)) - 1, 0)
        first_line, first_number = self.stretches[index]
        return first_number + line - first_line

    def last_line_until(self, number: int) -> int:
        """The last line of the output whose number is at most `number`."""
        index = max(bisect_right(self.stretches, number, key=itemgetter(1)) - 1, 0)
        first_line, first_number = self.stretches[index]
        line = first_line + number - first_number
        if index + 1 < len(self.stretches):
            next_first_line, _ = self.stretches[index + 1]
            return min(line, next_first_line - 1)
        return line

    def stored_with(self, text: str) -> str:
        """The text as it is stored: after a line that holds this numbering, unless the numbering is plain."""
        return text if self == PLAIN else f"{RESERVED}{json.dumps(self.stretches)}\n{text}"

    @classmethod
    def split_from(cls, stored: str) -> tuple["Numbering", str]:
        """The numbering and the text that `stored_with` has joined."""
        if not stored.startswith(RESERVED):
            return PLAIN, stored
        head, _, text = stored.partition("\n")
        return cls(tuple(map(tuple, json.loads(head[1:])))), text


PLAIN = Numbering()
"""Each line goes by its position in the output."""


def without_header(text: str) -> str:
    """A result without the lines, such as its time and its exit code, that a client puts before the output."""
    header = _HEADER.match(text)
    return text[header.end() :] if header else text


def numbering_of(output: Output) -> Numbering | None:
    """How an output's lines are numbered: by the numbers printed beside them, by its call, or else plainly.

    None if the output shows a file whose numbers markers cannot follow: several files, or an unknown part of one.
    """
    text = output.text
    purpose = output.call.purpose
    if purpose.kind not in ("read", "edit") and not purpose.reads:
        return PLAIN
    stretches: list[tuple[int, int]] = []
    line = 1
    position = 0
    numbered_lines = 0
    for gutter in _GUTTER.finditer(text):
        line += text.count("\n", position, gutter.start())
        position = gutter.start()
        numbered_lines += 1
        number = int(gutter[1])
        if not stretches:
            stretches.append((line, number))
            continue
        first_line, first_number = stretches[-1]
        expected = first_number + line - first_line
        if number != expected:
            stretches.append((line, number))
        if number < expected or len(stretches) > MOST_STRETCHES:
            is_mostly_numbered = 2 * numbered_lines > line
            return None if is_mostly_numbered else PLAIN
    is_mostly_numbered = 2 * numbered_lines > text.count("\n")
    if is_mostly_numbered and stretches[0][1] > 0:
        return Numbering(tuple(stretches))
    if purpose.first_line is None or _CLIPPED.search(text):
        is_read_by_shell = purpose.kind == "read" and output.call.command
        return None if is_read_by_shell else PLAIN
    header = _HEADER.match(text)
    header_lines = header[0].count("\n") if header else 0
    return Numbering(((header_lines + 1, purpose.first_line),))
