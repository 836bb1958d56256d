"""When an edit pays, and from which turn on.

Cutting S tokens saves S cache reads on every later request, but the K tokens after the edit point have to be
written to the cache again. An edit is due when the turns that are likely to come repay that. The conversation may
also end at once, so an edit has to be affordable too: it may put the bill only so far above the uncompressed one.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from attncompress.cuts.render import Cut, sent_tokens
from attncompress.history.text import estimate_tokens
from attncompress.history.turns import Slot
from attncompress.methods.auto.lines import Floats
from attncompress.methods.base import Situation

HORIZON = 10
"""Turns within which an edit has to repay its cost."""
OVERDRAFT = 0.2
"""How far an edit may put the bill so far above the uncompressed one."""
EXPIRY_MARGIN = 60.0
"""Seconds. A cache entry's life starts some time after we have sent its request."""


def edits_are_free(situation: Situation) -> bool:
    terms = situation.terms
    expired = terms.caching.expiry is not None and situation.idle > terms.caching.expiry + EXPIRY_MARGIN
    return expired or not terms.caching.enabled or terms.prices.read >= terms.prices.write


def best_edit_turn(
    situation: Situation, savings: Mapping[int, float], anchors: Sequence[int], ahead: float
) -> int | None:
    """The turn from which an edit gains most, if one is due. `situation.cuts` are those without it.

    `savings` are the tokens that it would take out of each turn, `anchors` the turns with a live cache entry of ours,
    and `ahead` what has been saved so far, in tokens at the input price.
    """
    if not savings:
        return None
    read, write = situation.terms.prices.read, situation.terms.prices.write
    saved = _from_each_turn_on(np.array([savings.get(turn, 0.0) for turn in range(len(situation.history.turns))]))
    cost = (write - read) * (_cache_lost(situation, anchors) - saved) - read * saved
    gain = read * saved * HORIZON - cost
    affordable = ahead + OVERDRAFT * _uncompressed_bill(situation)
    due = [turn for turn in savings if gain[turn] > 0 and cost[turn] <= affordable]
    return max(due, key=lambda turn: (gain[turn], -turn), default=None)


def saved_now(situation: Situation, cuts: Mapping[Slot, Cut], anchors: Sequence[int]) -> float:
    """What sending these cuts saves on this request, against no compression. Negative for most edits."""
    read, write = situation.terms.prices.read, situation.terms.prices.write
    raw, sent, known = _turn_sizes(situation, {}), _turn_sizes(situation, cuts), _cached_turns(situation)
    taken = raw - sent
    saved = read * taken[:known].sum() + write * taken[known:].sum()
    before = situation.cuts
    changed = [
        slot[0] for slot in cuts.keys() | before.keys() if slot[0] < known and cuts.get(slot) != before.get(slot)
    ]
    if changed and not edits_are_free(situation):
        saved -= (write - read) * _cache_lost(replace(situation, cuts=cuts), anchors)[min(changed)]
    return float(saved)


def _cache_lost(situation: Situation, anchors: Sequence[int]) -> Floats:
    """For each turn, the cached tokens that an edit of its outputs would void."""
    sizes = _turn_sizes(situation, situation.cuts)
    sizes[_cached_turns(situation) :] = 0
    lost = _from_each_turn_on(sizes)
    if not situation.terms.caching.breakpoints:
        return lost - [turn.fixed_tokens for turn in situation.history.turns] * (sizes > 0)
    from_anchor = np.full(len(lost), lost[0] + estimate_tokens(situation.history.task))
    for anchor in sorted(anchors):
        from_anchor[anchor:] = lost[anchor]
    return from_anchor


def _uncompressed_bill(situation: Situation) -> float:
    requests = situation.history.opening_tokens + np.cumsum([0, *_turn_sizes(situation, {})])
    return float(situation.terms.prices.write * requests[-1] + situation.terms.prices.read * requests[:-1].sum())


def _turn_sizes(situation: Situation, cuts: Mapping[Slot, Cut]) -> Floats:
    turns = situation.history.turns
    return np.array(
        [turn.fixed_tokens + sum(sent_tokens(o, cuts) for o in turn.outputs) for turn in turns], dtype=float
    )


def _cached_turns(situation: Situation) -> int:
    """A conversation that is new to us may well be warm in the provider's cache."""
    return max(len(situation.history.turns) - 1, 0) if situation.seen is None else situation.seen


def _from_each_turn_on(per_turn: Floats) -> Floats:
    return np.cumsum(per_turn[::-1])[::-1]
