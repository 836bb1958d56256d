"""A run's requests as its provider counted them, and what each part of the history adds to those counts."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import median

from attncompress.billing.models import HOUR
from attncompress.billing.prices import Usage
from attncompress.history.text import estimate_tokens
from attncompress.history.turns import Turn
from attncompress.replay.run import Run

SECONDS_A_TURN = 15
"""Where the log has no clock."""
SHORT_LIFETIME = 300
TELLING_TOKENS = 1000
"""In a smaller turn, the client's own additions hide the size of the text."""
FEWEST_TELLING_TURNS = 3
SCALES = (0.8, 2.4)
DENSEST = 2
"""Logs and hashes take up to this many times the tokens of a run's usual text. More is something unrecorded."""

_FORGETS_THINKING = re.compile(r"^(?!.*claude)|haiku|claude-3|sonnet-4(-5|-20|$)|opus-4(-1|-20|$)")
"""These leave out earlier tasks' thinking by themselves, or are not known to bill it."""


@dataclass(frozen=True)
class Recorded:
    """Entry t of each list is about turn t, or about the request that it answered."""

    usages: list[Usage]
    times: list[float]
    scale: float
    """The provider's tokens for one of our estimate."""
    scales: list[float]
    """More for dense text, and less where the client shortened the turn."""
    thinking: list[float]
    """Tokens of it that later requests carry."""
    caches: bool
    """False if the provider cached nothing, and so charged for no writes."""

    @classmethod
    def of(cls, run: Run) -> "Recorded":
        """A request with no counts in the log gets those of a perfect cache."""
        turns, usages, times = run.history.turns, list[Usage](), list[float]()
        for index, turn in enumerate(turns):
            if reply := run.replies.get(index):
                usages.append(Usage(reply.context, reply.cache_read, output=reply.output))
            elif index:
                read = usages[-1].input if index > run.kept else 0
                usages.append(Usage(usages[-1].input + turns[index - 1].tokens, read, output=_written(turn)))
            else:
                usages.append(
                    Usage(max(run.history.opening_tokens + run.unrecorded_tokens, 1), 0, output=_written(turn))
                )
            time = (reply.time or reply.elapsed) if reply else None
            times.append(time if time is not None else times[-1] + SECONDS_A_TURN if times else 0)
        growths = [later.input - earlier.input for earlier, later in pairwise(usages)]
        scale = _scale(turns, usages, growths) if run.replies else 1.0
        scales, thinking = [], []
        for index, (turn, growth) in enumerate(zip(turns, growths, strict=False)):
            own = min(_own_scale(turn, usages[index], growth) or scale, DENSEST * scale)
            scales.append(min(max(own, scale), max(growth, 0) / max(turn.tokens, 1)))
            reply = run.replies.get(index)
            carried = reply and reply.thinks and not _FORGETS_THINKING.search(reply.model or "")
            unseen = min(usages[index].output - scale * _written(turn), growth - scale * turn.tokens)
            thinking.append(max(unseen, 0) if carried else 0)
        counted = run.replies.values()
        caches = not counted or any(reply.context > reply.input for reply in counted)
        return cls(usages, times, scale, scales, thinking, caches)


def cache_lifetime(run: Run, model: str | None) -> float:
    """Claude's is the client's choice, which shows in the writes. OpenAI's lasts for about an hour."""
    long_writes = sum(reply.cache_write_1h - reply.cache_write_5m for reply in run.replies.values())
    return HOUR if long_writes > 0 or "gpt" in (model or "") else SHORT_LIFETIME


def _written(turn: Turn) -> int:
    return estimate_tokens(turn.action)


def _own_scale(turn: Turn, usage: Usage, growth: int) -> float | None:
    received = turn.tokens - _written(turn)
    return (growth - usage.output) / received if received > TELLING_TOKENS else None


def _scale(turns: Sequence[Turn], usages: Sequence[Usage], growths: Sequence[int]) -> float:
    ratios = [ratio for ratio in map(_own_scale, turns, usages, growths) if ratio is not None]
    return min(max(median(ratios), SCALES[0]), SCALES[1]) if len(ratios) >= FEWEST_TELLING_TURNS else 1.0
