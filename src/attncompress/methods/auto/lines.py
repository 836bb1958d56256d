"""What can be known of a text's lines from that text alone. Worked out once, because every request repeats it."""

import re
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice
from threading import Lock

import numpy as np
from cachetools import LRUCache, cached
from numpy.typing import NDArray

from attncompress import deadline
from attncompress.cuts.segment import LONG_LINE_CHARS, line_units
from attncompress.history.text import Span, merge_spans

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Flags = NDArray[np.bool_]

CACHED_CHARS = 8_000_000
FLOOD_CHARS, FLOOD_EDGE_CHARS, FLOOD_ERRORS = 200_000, 40_000, 500
_ERROR = re.compile(r"rror|ERROR|FAIL|atal|panic|Exception")

# What viewers and search tools put before a line of a file: its number, and perhaps the path.
_GUTTER = re.compile(r"[ \t]*(?:[^\s:]{1,200}\.\w{1,8}[:-])?(\d{1,7})(?:[\t:|→-]| (?!\d)|\s*$)")
_WORD = re.compile(r"[^\W\d]\w{2,}")
_IDENTIFIER = re.compile(r"[^_]_|_[^_]|[a-z][A-Z]|[A-Za-z]\d")
_DEFINITION = re.compile(
    r"(?:(?:export|default|pub(?:\(\w+\))?|public|private|protected|static|async|abstract|final|unsafe) )*"
    r"(?:def|class|fn|fun|func|function|impl|trait|struct|enum|interface|module|namespace|actor|type)\b[ <]\S"
    r"|(?:public|private|protected|static) [^=;]*\(|diff --git |@@ "
)
_COMMENT = re.compile(r"#|//|/?\*|\"\"\"|>>> |--|[A-Z]?[a-z]+(?: [a-z]+,?){3}")


@dataclass(frozen=True)
class Lines:
    """Arrays have one entry for each unit, but for the three that have one for each word."""

    units: list[Span]
    content: list[str]
    """Without gutter and spacing, so that two views of a line compare equal."""
    sizes: Ints
    lengths: Ints
    """Of `content`; `sizes` are those of the units."""
    keys: Ints
    """Hashes of `content`; 0 for a blank line."""
    numbers: Ints
    """From the gutter; 0 where there is none."""
    gutters: list[int]
    """Widths."""
    indents: Ints
    definition: Flags
    comment: Flags
    words: Ints
    """Hashes."""
    word_units: Ints
    word_is_identifier: Flags

    @cached_property
    def runs(self) -> Ints:
        """A hash for every three lines in a row, blank ones aside."""
        keys = self.keys[self.keys != 0]
        return np.asarray(keys[:-2] * 961 + keys[1:-1] * 31 + keys[2:])

    @cached_property
    def word_counts(self) -> Ints:
        """For each word, how many units hold it."""
        _, ids, counts = np.unique(self.words, return_inverse=True, return_counts=True)
        return counts[ids]


def _weight(lines: Lines) -> int:
    # Capped, because a text too large to cache would be analysed again at every step of a selection.
    return min(500 + int(lines.sizes.sum()) + 30 * len(lines.units), CACHED_CHARS // 4)


@cached(LRUCache(CACHED_CHARS, getsizeof=_weight), lock=Lock())
def lines_of(text: str) -> Lines:
    units = line_units(text) if len(text) <= FLOOD_CHARS else _flood_units(text)
    content, numbers, gutters, indents, words = [], [], [], [], []
    for start, end in units:
        deadline.check()
        end = start if end - start > LONG_LINE_CHARS else end
        gutter = _GUTTER.match(text, start, end)
        body = text[gutter.end() if gutter else start : end]
        content.append(" ".join(body.split()))
        numbers.append(int(gutter[1]) if gutter else 0)
        gutters.append(end - start - len(body))
        indents.append(len(body) - len(body.lstrip()))
        words.append(dict.fromkeys(_WORD.findall(text, start, end)))
    flat = list(chain.from_iterable(words))
    identifiers = {word for word in set(flat) if len(word) > 4 and _IDENTIFIER.search(word)}
    return Lines(
        units=units,
        content=content,
        sizes=np.array([end - start for start, end in units], dtype=np.int64),
        lengths=np.array([len(line) for line in content], dtype=np.int64),
        keys=np.array([hash(line) for line in content], dtype=np.int64),
        numbers=np.array(numbers, dtype=np.int64),
        gutters=gutters,
        indents=np.array(indents, dtype=np.int64),
        definition=_matches(_DEFINITION, content),
        comment=_matches(_COMMENT, content),
        words=np.array([hash(word) for word in flat], dtype=np.int64),
        word_units=np.repeat(np.arange(len(units)), [len(found) for found in words]),
        word_is_identifier=np.array([word in identifiers for word in flat], dtype=bool),
    )


def _flood_units(text: str) -> list[Span]:
    """Both ends, and errors between them. Each stretch of the rest is one unit, which counts as blank."""
    errors = (match.start() for match in islice(_ERROR.finditer(text), FLOOD_ERRORS))
    rough = [(0, FLOOD_EDGE_CHARS), *((at, at + 1) for at in errors), (len(text) - FLOOD_EDGE_CHARS, len(text))]
    whole = (
        (
            text.rfind("\n", max(a - LONG_LINE_CHARS, 0), a) + 1 or a,
            text.find("\n", b - 1, b + LONG_LINE_CHARS) + 1 or b,
        )
        for a, b in rough
    )
    units: list[Span] = []
    for start, end in merge_spans(whole):
        units += [(units[-1][1], start)] if units else []
        units += [(start + a, start + b) for a, b in line_units(text[start:end])]
    return units


def _matches(pattern: re.Pattern[str], content: list[str]) -> Flags:
    return np.array([bool(pattern.match(line)) for line in content], dtype=bool)
