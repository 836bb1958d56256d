"""Evidence: what the agent goes on to quote, and could only have read in an earlier tool output.

It stands in for the pass rate, which needs a live model. It is blind to what an agent reads without quoting.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from statistics import fmean
from typing import Any

from attncompress.history.turns import History, Turn

HORIZON = 5
"""Actions that are looked ahead."""
SHORTEST_LINE = 20
SHORTEST_SPAN = 40

# What `cat -n`, `grep -n` and file viewers put before a line. The agent quotes the line without it.
_GUTTER = re.compile(r"\s*(?:[\w./-]{1,300}[:-])?\d+[-:|\t→]")
_COLOUR = re.compile(r"\x1b\[[\d;?]*[A-Za-z]")
_LONG_WORD = re.compile(r"[A-Za-z_][A-Za-z0-9_]{5,}")
_NOT_PROSE = re.compile(r"[_\d]|[a-z][A-Z]")


@dataclass(frozen=True)
class Items:
    """The three kinds of evidence. `|`, `&` and `-` work kind by kind, and iterating gives the three sets."""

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
    rows = list(filter(None, map(bare_line, text.split("\n"))))
    triples = zip(rows, rows[1:], rows[2:], strict=False)
    return Items(
        frozenset(row for row in rows if len(row) >= SHORTEST_LINE),
        frozenset(triple for triple in triples if sum(map(len, triple)) >= SHORTEST_SPAN),
        frozenset(filter(_NOT_PROSE.search, set(_LONG_WORD.findall(text)))),
    )


def needed(history: History, tail: int = 0, horizon: int = HORIZON) -> list[Items]:
    """Entry t is what the request `history.until(t)`, which turn t answered, had to show.

    Only what lies in no output of its newest `tail` turns counts: 0 gives all evidence, 2 that in old outputs.
    """
    lines, spans, names = (_needed_of_kind(history, tail, horizon, kind) for kind in ("lines", "spans", "names"))
    return [Items(*sets) for sets in zip(lines, spans, names, strict=True)]


def missing(wanted: Items, texts: Iterable[str]) -> Items:
    """The wanted items that none of these texts holds."""
    for text in texts:
        if not wanted:
            break
        wanted -= items_in(text)
    return wanted


def share_kept(wanted: Sequence[Items], lost: Sequence[Items]) -> float | None:
    """One run's score: the mean over its requests for each kind, then over the kinds. None if it needed nothing."""
    shares: list[list[float]] = [[], [], []]
    for request in zip(wanted, lost, strict=True):
        for of_kind, whole, gone in zip(shares, *request, strict=True):
            if whole:
                of_kind.append(1 - len(gone) / len(whole))
    return fmean(map(fmean, filter(None, shares))) if any(shares) else None


def _received(turn: Turn) -> list[str]:
    return [*(output.text for output in turn.outputs), *turn.user_texts]


def _needed_of_kind(history: History, tail: int, horizon: int, kind: str) -> list[frozenset[Any]]:
    def found(*texts: str) -> frozenset[Any]:
        return frozenset().union(*(getattr(items_in(text), kind) for text in texts))

    turns = history.turns
    received = [found(*_received(turn)) for turn in turns]
    # An agent with tool calls acts through them, and its prose is commentary.
    used = [found("\n".join(call.text for call in turn.calls) or turn.assistant_text) for turn in turns]
    in_old_outputs: set[Any] = set()
    never_cut = set(found(history.system, history.task))
    result = []
    for now, turn in enumerate(turns):
        oldest_fresh = max(now - tail, 0)
        if oldest_fresh:
            in_old_outputs |= received[oldest_fresh - 1]
        quoted = (
            ((used[later] & in_old_outputs) - never_cut).difference(*received[oldest_fresh:later])
            for later in range(now, min(now + horizon, len(turns)))
        )
        result.append(frozenset().union(*quoted))
        never_cut |= found(turn.action)
    return result
