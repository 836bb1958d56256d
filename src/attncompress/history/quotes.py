"""What an agent can be seen to quote from a text: lines, spans of lines, and names."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

SHORTEST_LINE = 20
SHORTEST_SPAN = 40

# What `cat -n`, `grep -n` and file viewers put before a line. The agent quotes the line without it.
_GUTTER = re.compile(r"\s*(?:[\w./-]{1,300}[:-])?\d+[-:|\t→]")
_COLOUR = re.compile(r"\x1b\[[\d;?]*[A-Za-z]")
_LONG_WORD = re.compile(r"[A-Za-z_][A-Za-z0-9_]{5,}")
_NOT_PROSE = re.compile(r"[_\d]|[a-z][A-Z]")


@dataclass(frozen=True)
class Items:
    """The three kinds of quotation. `|`, `&` and `-` work kind by kind, and iterating gives the three sets."""

    lines: frozenset[str] = frozenset()
    spans: frozenset[tuple[str, str, str]] = frozenset()
    """Three lines in a row, blank ones aside: an edit needs its context unbroken."""
    names: frozenset[str] = frozenset()

    def __iter__(self) -> Iterator[frozenset[Any]]:
        return iter((self.lines, self.spans, self.names))

    def __bool__(self) -> bool:
        return any(self)

    def __or__(self, other: "Items") -> "Items":
        return Items(self.lines | other.lines, self.spans | other.spans, self.names | other.names)

    def __and__(self, other: "Items") -> "Items":
        return Items(self.lines & other.lines, self.spans & other.spans, self.names & other.names)

    def __sub__(self, other: "Items") -> "Items":
        return Items(self.lines - other.lines, self.spans - other.spans, self.names - other.names)


def bare_line(line: str) -> str:
    """The line without its line number, and with single spaces."""
    gutter = _GUTTER.match(line)
    return " ".join(line[gutter.end() if gutter else 0 :].split())


@lru_cache(maxsize=4096)
def items_in(text: str) -> Items:
    """Everything that could be quoted from a text."""
    text = _COLOUR.sub("", text)
    rows = _rows(text)
    triples = zip(rows, rows[1:], rows[2:], strict=False)
    return Items(
        _long_enough(rows),
        frozenset(triple for triple in triples if sum(map(len, triple)) >= SHORTEST_SPAN),
        frozenset(filter(_NOT_PROSE.search, set(_LONG_WORD.findall(text)))),
    )


def lines_in(text: str) -> frozenset[str]:
    """The lines alone that could be quoted from a text. Unlike `items_in`, this keeps no text in a cache."""
    return _long_enough(_rows(_COLOUR.sub("", text)))


def missing(wanted: Items, texts: Iterable[str]) -> Items:
    """The wanted items that none of these texts holds."""
    for text in texts:
        if not wanted:
            break
        wanted -= items_in(text)
    return wanted


def _rows(text: str) -> list[str]:
    return list(filter(None, map(bare_line, text.split("\n"))))


def _long_enough(rows: Iterable[str]) -> frozenset[str]:
    return frozenset(row for row in rows if len(row) >= SHORTEST_LINE)
