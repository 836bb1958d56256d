"""What can be known of an output's lines from its text alone. Each part is worked out once, when first needed."""

import re
from collections import Counter
from collections.abc import Iterable
from functools import cached_property
from itertools import islice, pairwise

from attncompress import deadline
from attncompress.cuts.render import COLOUR
from attncompress.cuts.segment import LONG_LINE_CHARS, line_units
from attncompress.history.text import Span, merge_spans
from attncompress.history.turns import Output

OVERSIZED_CHARS, OVERSIZED_EDGE_CHARS, OVERSIZED_ERRORS = 200_000, 20_000, 200
"""Of a text beyond the first size, only the two ends and the errors between them are looked at."""
SHORTEST_BLOCK, LONGEST_BLOCK = 6, 30

# What viewers and search tools put before a line of a file: its number, and perhaps the path.
_GUTTER = re.compile(r"[ \t]{0,8}(?:[^\s:]{1,200}\.\w{1,8}[:-])?\d{1,7}(?:[\t→]|[:|] ?(?!\d\d\b)|-(?!\d)|$)")
_WORD = re.compile(r"(?:\\[nt]|\b)([A-Za-z_]\w{4,})")
_NOT_PROSE = re.compile(r"[_\d]|[a-z][A-Z]")
_MEANINGLESS = re.compile(r"[0-9a-f]+|_[a-z]+_|.*\d{6}.*")
_ERROR = re.compile(r"rror|ERROR|FAIL|atal|panic|Exception")
_DEFINITION = re.compile(
    r"(?:(?:export|default|pub(?:\(\w+\))?|public|private|protected|static|async|abstract|final|unsafe) )*"
    r"(?:def|class|fn|fun|func|function|impl|trait|struct|enum|interface|module|namespace|type)\b[ <]\S"
    r"|(?:public|private|protected|static) [^=;]*\(|export const |(?:describe|it|test)\("
)
_SEPARATOR = re.compile(r"diff --git |==> .* <==$|(?:={3,}|-{3,}) ?[\w./].* ?(?:={3,}|-{3,})$")
_FILE_NAME = re.compile(r"[\w./@-]+/[\w.@-]+\.\w{1,8}:?$")
_SECTION_HEADING = re.compile(r"@@ |(#{1,6}) \S")
PROSE_FILE = re.compile(r"\.(?:mdx?|rst|txt)$")


def names_in(text: str) -> list[str]:
    """Identifiers, which an agent cannot guess as it can a word. In order, with repeats."""
    return [
        word
        for word in _WORD.findall(text)
        if not (word.isalpha() and word.islower()) and len(word) < 60 and _NOT_PROSE.search(word)
    ]


class Lines:
    """The lists have one entry for each unit: a line, or a piece of a very long one."""

    def __init__(self, output: Output) -> None:
        self._text = text = output.masked
        self._is_prose = not output.call.purpose.reads or any(map(PROSE_FILE.search, output.call.purpose.reads))
        self.units = line_units(text) if len(text) <= OVERSIZED_CHARS else _oversized_units(text)
        self.whole: list[str] = []
        """Without colour and line ending."""
        self.rows: list[str] = []
        """Without the gutter too: an edit above shifts the numbers."""
        self.numbered = 0
        is_coloured = "\x1b" in text
        for start, end in self.units:
            row = text[start:end].rstrip("\r\n") if end - start <= LONG_LINE_CHARS else ""
            row = COLOUR.sub("", row) if is_coloured else row
            self.whole.append(row)
            if gutter := _GUTTER.match(row):
                row, self.numbered = row[gutter.end() :], self.numbered + 1
            self.rows.append(row)
        deadline.check()

    def __len__(self) -> int:
        return len(self.units)

    def span(self, lines: range) -> Span:
        return self.units[lines.start][0], self.units[lines.stop - 1][1]

    def size(self, line: int) -> int:
        return self.units[line][1] - self.units[line][0]

    @cached_property
    def runs(self) -> frozenset[int]:
        """A hash of every three rows in a row."""
        return frozenset(map(hash, zip(self.rows, self.rows[1:], self.rows[2:], strict=False)))

    @cached_property
    def definitions(self) -> list[int]:
        return [n for n, row in enumerate(self.rows) if _DEFINITION.match(row.lstrip())]

    @cached_property
    def separators(self) -> list[int]:
        """The lines that open each file, in an output that shows several."""
        return [n for n, row in enumerate(self.rows) if _SEPARATOR.match(row)]

    @cached_property
    def headings(self) -> list[int | None]:
        """For each line, the one that it stands under: a definition, a hunk, a section or a file's name."""
        definitions, found = set(self.definitions), list[int | None]()
        stack: list[tuple[int, int]] = []  # depth, line
        for n, row in enumerate(self.rows):
            depth, opens = len(row) - len(row.lstrip()), n in definitions
            if _SEPARATOR.match(row) or _FILE_NAME.match(row):
                depth, opens = -10, True
            elif (section := _SECTION_HEADING.match(row)) and (self._is_prose or not section[1]):
                depth, opens = len(section[1] or "") - 8, True
            closes = row.strip() and row.lstrip()[0] not in ")]}"
            while closes and stack and stack[-1][0] >= depth:
                stack.pop()
            found.append(stack[-1][1] if stack else None)
            if opens:
                stack.append((depth, n))
        return found

    @cached_property
    def blocks(self) -> list[range]:
        """Stretches that read as one: a function, a hunk, a paragraph. Together they cover the output."""
        openers, starts = set(self.headings), [0]
        for n in range(1, len(self)):
            length, after_blank = n - starts[-1], not self.rows[n - 1].strip()
            at_top = after_blank and (length >= 2 * SHORTEST_BLOCK or not self.rows[n][:1].isspace())
            is_unread = self.size(n) > LONG_LINE_CHARS or self.size(n - 1) > LONG_LINE_CHARS
            is_due = length >= LONGEST_BLOCK or (length >= SHORTEST_BLOCK and (at_top or n in openers))
            # A long line is split only if it is far longer than a block.
            if is_unread or (is_due and (self._text[self.units[n][0] - 1] == "\n" or length >= 2 * LONGEST_BLOCK)):
                starts.append(n)
        return [range(*pair) for pair in pairwise([*starts, len(self)])]

    @cached_property
    def block_names(self) -> list[Counter[str]]:
        return [Counter(names_in("\n".join(self.whole[block.start : block.stop]))) for block in self.blocks]

    @cached_property
    def names(self) -> frozenset[str]:
        return frozenset().union(*self.block_names)

    def with_headings(self, lines: Iterable[int]) -> set[int]:
        found: set[int] = set()
        for line in lines:
            above: int | None = line
            while above is not None and above not in found:
                found.add(above)
                above = self.headings[above]
        return found


def is_telling(name: str) -> bool:
    """A hash says nothing without its line, and a word in Markdown's italics is no name."""
    return not _MEANINGLESS.fullmatch(name)


def _oversized_units(text: str) -> list[Span]:
    """Each stretch that is not looked at is one unit, which counts as blank."""
    errors = (match.start() for match in islice(_ERROR.finditer(text), OVERSIZED_ERRORS))
    rough = [(0, OVERSIZED_EDGE_CHARS), *((at, at + 1) for at in errors), (len(text) - OVERSIZED_EDGE_CHARS, len(text))]
    reach = LONG_LINE_CHARS
    whole = (
        (text.rfind("\n", max(a - reach, 0), a) + 1 or a, text.find("\n", b - 1, b + reach) + 1 or b) for a, b in rough
    )
    units: list[Span] = []
    for start, end in merge_spans(whole):
        units += [(units[-1][1], start)] if units else []
        units += [(start + a, start + b) for a, b in line_units(text[start:end])]
    return units
