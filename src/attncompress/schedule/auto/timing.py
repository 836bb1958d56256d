"""When an edit pays, and from which turn on.

Cutting S tokens saves S cache reads on every later request, but the K tokens after the edit point have to be
written to the cache again. So old outputs wait until the reads wasted on them have come to that cost, as one
rents skis until the rent has come to their price, and the saving should repay it over the turns to come.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from attncompress.render import sent_tokens
from attncompress.schedule.base import Situation, Terms
from attncompress.text import estimate_tokens

PATIENCE = 0.5
HORIZON, HORIZON_GROWTH = 20, 0.0
EXPIRY_MARGIN = 60.0
"""Seconds. A cache entry's life starts some time after we have sent its request."""


@dataclass(frozen=True)
class Saving:
    turn: int
    tokens: float
    """Against what is sent now. Negative where text would return."""
    waited: int
    """Requests since it could have been had."""


def has_no_cache(terms: Terms) -> bool:
    return not terms.caching.enabled or terms.prices.read >= write_price(terms)


def cache_expired(situation: Situation) -> bool:
    lifetime = situation.terms.caching.lifetime
    return lifetime is not None and situation.idle > lifetime + EXPIRY_MARGIN


def write_price(terms: Terms) -> float:
    return terms.prices.write_1h if (terms.caching.lifetime or 0) > 300 else terms.prices.write


def best_edit_turn(situation: Situation, savings: Sequence[Saving], anchors: Sequence[int]) -> int | None:
    """The turn from which re-selecting gains most, if any edit is due. `anchors` hold live cache entries."""
    if not savings:
        return None
    history, terms = situation.history, situation.terms
    turns = len(history.turns)
    sizes = np.array([turn.fixed_tokens for turn in history.turns], dtype=np.float64)
    for output in history.outputs:
        sizes[output.turn] += sent_tokens(output, situation.cuts)
    # What is new in this request has to be written in any case.
    sizes[turns - 1 if situation.seen is None else situation.seen :] = 0
    saved, wasted = np.zeros(turns), np.zeros(turns)
    for saving in savings:
        saved[saving.turn] += saving.tokens
        wasted[saving.turn] += saving.tokens * saving.waited
    saved, wasted, cached = (np.cumsum(values[::-1])[::-1] for values in (saved, wasted, sizes))
    lost = cached
    if terms.caching.breakpoints:
        lost = np.full(turns, cached[0] + estimate_tokens(history.task))
        for anchor in sorted(anchors):
            lost[anchor:] = cached[anchor]
    cost = (write_price(terms) - terms.prices.read) * (lost - saved)
    gain = terms.prices.read * saved * (HORIZON + HORIZON_GROWTH * turns) - cost
    due = [t for t in {s.turn for s in savings} if gain[t] > 0 and terms.prices.read * wasted[t] >= PATIENCE * cost[t]]
    return max(due, key=lambda turn: (gain[turn], -turn), default=None)
