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

OVERSIZED_CHARS = 200_000
"""In a text longer than this, only the two ends and the errors between them are looked at."""
OVERSIZED_EDGE_CHARS = 20_000
"""How much of each end of an oversized text is looked at."""
OVERSIZED_ERRORS = 200
"""How many error lines of an oversized text are looked at."""
SHORTEST_BLOCK = 6
"""The fewest lines after which a block may end."""
LONGEST_BLOCK = 30
"""The number of lines after which a block ends even without a natural break."""

# A line's depth is its indentation. These are below any indentation, so that a file holds its sections and hunks,
# and those hold definitions. A Markdown heading adds its level, 1 to 6.
_FILE_DEPTH = -10
_SECTION_DEPTH = -8

# What viewers and search tools put before a line of a file: its number, and perhaps the path.
_GUTTER = re.compile(r"[ \t]{0,8}(?:[^\s:]{1,200}\.\w{1,8}[:-])?\d{1,7}(?:[\t→]|[:|] ?(?!\d\d\b)|-(?!\d)|$)")
_WORD = re.compile(r"(?:\\[nt]|\b)([A-Za-z_]\w{4,})")
_NOT_PROSE = re.compile(r"[_\d]|[a-z][A-Z]")
_MEANINGLESS = re.compile(
    r"[0-9a-f]+|_[a-z]+_|.*\d{6}.*|(?:[uU][0-9a-fA-F]{4}|x[0-9a-fA-F]{2}(?![a-z])).*|.*(?:\d+[A-Za-z]+){3}.*"
)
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
    """The identifiers in a text, in order and with repeats. An agent cannot guess an identifier as it can a word."""
    # Most words are plain lower case, and the string methods rule those out faster than the pattern does.
    return [
        word
        for word in _WORD.findall(text)
        if not (word.isalpha() and word.islower()) and len(word) < 60 and _NOT_PROSE.search(word)
    ]


class Lines:
    """An output's text, split into units: lines, or pieces of a very long line.

    The methods call a unit a line, and count from 0.
    """

    def __init__(self, output: Output) -> None:
        text = output.masked
        files = output.call.purpose.reads
        self._text = text
        self._is_prose = not files or any(map(PROSE_FILE.search, files))
        self.units = line_units(text) if len(text) <= OVERSIZED_CHARS else _oversized_units(text)
        """The span of each line in the text."""
        self.whole: list[str] = []
        """Each line without its colour codes and its line ending."""
        self.rows: list[str] = []
        """Each line of `whole` without its gutter: the line number, which shifts when the file changes above it."""
        self.numbered = 0
        """How many lines have a gutter."""
        is_coloured = "\x1b" in text
        for start, end in self.units:
            # Only the skipped stretches of an oversized text are longer.
            row = text[start:end].rstrip("\r\n") if end - start <= LONG_LINE_CHARS else ""
            if is_coloured:
                row = COLOUR.sub("", row)
            self.whole.append(row)
            gutter = _GUTTER.match(row)
            if gutter:
                row = row[gutter.end() :]
                self.numbered += 1
            self.rows.append(row)
        deadline.check()

    def __len__(self) -> int:
        return len(self.units)

    def span(self, lines: range) -> Span:
        """The span in the text of a range of lines."""
        return self.units[lines.start][0], self.units[lines.stop - 1][1]

    def size(self, line: int) -> int:
        """A line's length in characters."""
        return self.units[line][1] - self.units[line][0]

    def within(self, wanted: Iterable[int], chars: float) -> list[int]:
        """The wanted lines, up to the first that takes their total size over `chars`."""
        taken = []
        for line in wanted:
            chars -= self.size(line)
            if chars < 0:
                break
            taken.append(line)
        return taken

    @cached_property
    def runs(self) -> frozenset[int]:
        """A hash of every three consecutive rows, by which to find the same passage in another output."""
        return frozenset(map(hash, zip(self.rows, self.rows[1:], self.rows[2:], strict=False)))

    @cached_property
    def definitions(self) -> list[int]:
        """The lines that open a function, a class, a type or a test."""
        return [n for n, row in enumerate(self.rows) if _DEFINITION.match(row.lstrip())]

    @cached_property
    def separators(self) -> list[int]:
        """The lines that open each file, in an output that shows several."""
        return [n for n, row in enumerate(self.rows) if _SEPARATOR.match(row)]

    @cached_property
    def headings(self) -> list[int | None]:
        """For each line, the line that it stands under, if any: a definition, a hunk, a section or a file's name."""
        definitions = set(self.definitions)
        found: list[int | None] = []
        open_headings: list[tuple[int, int]] = []  # The depth and the line of each, the innermost last.
        for line, row in enumerate(self.rows):
            content = row.lstrip()
            depth = len(row) - len(content)
            is_heading = line in definitions
            if _SEPARATOR.match(row) or _FILE_NAME.match(row):
                depth = _FILE_DEPTH
                is_heading = True
            elif section := _SECTION_HEADING.match(row):
                hashes = section[1] or ""
                if self._is_prose or not hashes:  # In code, a line that starts with # is a comment.
                    depth = _SECTION_DEPTH + len(hashes)
                    is_heading = True
            # A blank line or a closing bracket still belongs to what is open.
            if content and content[0] not in ")]}":
                while open_headings and open_headings[-1][0] >= depth:
                    open_headings.pop()
            found.append(open_headings[-1][1] if open_headings else None)
            if is_heading:
                open_headings.append((depth, line))
        return found

    @cached_property
    def blocks(self) -> list[range]:
        """Stretches of lines that read as one: a function, a hunk, a paragraph. Together they cover the output."""
        headings = set(self.headings)
        starts = [0]
        for line in range(1, len(self)):
            if self._starts_block(line, length=line - starts[-1], is_heading=line in headings):
                starts.append(line)
        return [range(start, end) for start, end in pairwise([*starts, len(self)])]

    def _starts_block(self, line: int, *, length: int, is_heading: bool) -> bool:
        """Whether a new block starts at this line, when the current one has `length` lines."""
        if self.size(line) > LONG_LINE_CHARS or self.size(line - 1) > LONG_LINE_CHARS:
            return True  # A skipped stretch of an oversized text is a block of its own.
        if length < SHORTEST_BLOCK:
            return False
        is_inside_long_line = self._text[self.units[line][0] - 1] != "\n"
        if is_inside_long_line:
            return length >= 2 * LONGEST_BLOCK
        if is_heading or length >= LONGEST_BLOCK:
            return True
        follows_blank = not self.rows[line - 1].strip()
        is_indented = self.rows[line][:1].isspace()
        return follows_blank and (not is_indented or length >= 2 * SHORTEST_BLOCK)

    @cached_property
    def block_names(self) -> list[Counter[str]]:
        """For each block, how often each identifier occurs in it."""
        return [Counter(names_in("\n".join(self.whole[block.start : block.stop]))) for block in self.blocks]

    @cached_property
    def names(self) -> frozenset[str]:
        """Every identifier in the output."""
        return frozenset().union(*self.block_names)

    def with_headings(self, lines: Iterable[int]) -> set[int]:
        """These lines, and all the headings that they stand under."""
        found: set[int] = set()
        for line in lines:
            above: int | None = line
            while above is not None and above not in found:
                found.add(above)
                above = self.headings[above]
        return found


def is_telling(name: str) -> bool:
    """Whether an identifier is worth listing in a marker. A hash, an escape code or a word in italics is not."""
    return not _MEANINGLESS.fullmatch(name)


def _oversized_units(text: str) -> list[Span]:
    """The units of an oversized text: the lines at its ends and with errors, and one unit for each stretch between."""
    wanted = [(0, OVERSIZED_EDGE_CHARS), (len(text) - OVERSIZED_EDGE_CHARS, len(text))]
    for error in islice(_ERROR.finditer(text), OVERSIZED_ERRORS):
        wanted.append((error.start(), error.start() + 1))
    units: list[Span] = []
    for start, end in merge_spans(_widened_to_lines(text, span) for span in wanted):
        if units:
            units.append((units[-1][1], start))
        units += [(start + unit_start, start + unit_end) for unit_start, unit_end in line_units(text[start:end])]
    return units


def _widened_to_lines(text: str, span: Span) -> Span:
    """The span with each end moved out to the nearest line break, if one is near."""
    start, end = span
    break_before = text.rfind("\n", max(start - LONG_LINE_CHARS, 0), start)
    if break_before >= 0:
        start = break_before + 1
    break_after = text.find("\n", end - 1, end + LONG_LINE_CHARS)
    if break_after >= 0:
        end = break_after + 1
    return start, end
