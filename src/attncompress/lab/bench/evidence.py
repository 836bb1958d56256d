"""Evidence: what the agent goes on to quote, and could only have read in an earlier tool output.

It stands in for the pass rate, which needs a live model. It is blind to what an agent reads without quoting.
"""

from collections.abc import Sequence
from statistics import fmean
from typing import Any

from attncompress.history.quotes import Items, items_in
from attncompress.history.turns import History, Turn

HORIZON = 5
"""Actions that are looked ahead."""


def needed(history: History, tail: int = 0, horizon: int = HORIZON) -> list[Items]:
    """Entry t is what the request `history.until(t)`, which turn t answered, had to show.

    Only what lies in no output of its newest `tail` turns counts: 0 gives all evidence, 2 that in old outputs.
    """
    lines, spans, names = (_needed_of_kind(history, tail, horizon, kind) for kind in ("lines", "spans", "names"))
    return [Items(*sets) for sets in zip(lines, spans, names, strict=True)]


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
