"""When an edit pays, and from which turn on.

Cutting S tokens saves S cache reads on every later request, but the K tokens after the edit point have to be written
to the cache again. An edit is due when the requests that are likely to come repay that well. The conversation may also
end at once, so an edit has to be affordable too.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple

from attncompress.billing.prices import Usage
from attncompress.cuts.render import Cut, turn_sizes
from attncompress.history.turns import Slot
from attncompress.methods.auto.memo import Memo
from attncompress.methods.base import Situation

WORKING_TOKENS, WORKING_TURNS = 8000, 10
"""The working set is the newest of these, whichever is more."""
RESTING_TOKENS, RESTING_TURNS = 4000, 9
"""The same at a person's new task, or after a pause that has cost the cache."""

HORIZON, HORIZON_GROWTH, LONGEST_HORIZON = 6, 0.5, 60
"""The requests still to come: a conversation that has lasted tends to last."""
IN_TASK_MARGIN = 2.0
"""Within a task an edit has to repay this many times its cost, since a better moment may come."""
IN_TASK_PATIENCE = 0.6
"""And waiting must have cost this share of it, since each edit rewrites the working set however little it takes."""
OVERDRAFT = 0.07
"""How far an edit may put the bill so far above the uncompressed one."""
SURE_REQUESTS, SURE_IN_TASK = 4, 2
"""Requests that nearly always follow, and so repay a part of it."""
EXPIRY_MARGIN, OUTLIVED_MARGIN = 1.02, 4

CARRIED_REQUESTS = 40
LOOK_UP = Usage(input=5000, written=5000, output=150)
"""What a look-up costs beyond reading the context: its call, and an answer that stays a while."""
LOOK_UP_WEIGHT, NO_RECALL_WEIGHT = 1.5, 3.0
"""It also costs the agent's attention and time, and far more if the text cannot be had back."""


class OldThinking(NamedTuple):
    """The thinking that an edit may drop."""

    start: int
    """The first turn that still sends any."""
    end: int
    """The first turn whose thinking stays."""
    tokens: float
    """As the provider counts them."""


class Choice(NamedTuple):
    start: int
    thinking: OldThinking | None
    """What the edit drops."""
    cost: float
    """Extra on this request, in tokens at the input price."""


@dataclass(frozen=True)
class Timing:
    """`situation.cuts` are those without an edit."""

    situation: Situation
    memo: Memo

    @cached_property
    def sizes(self) -> list[int]:
        return turn_sizes(self.situation.history, self.situation.cuts)

    @cached_property
    def task_start(self) -> int:
        return max(self.situation.history.task_starts, default=0)

    @cached_property
    def cache_is_lost(self) -> bool:
        situation, memo = self.situation, self.memo
        changed = memo.cached_prefix not in ("", situation.terms.cached_prefix) and not memo.prefix_changed
        return changed or self._has_expired

    @cached_property
    def _has_expired(self) -> bool:
        """Providers promise a least lifetime. A cache that has outlived it is likely to last far longer."""
        if (expiry := self.situation.terms.caching.expiry) is None:
            return False
        expiry, outlived = EXPIRY_MARGIN * expiry, self.memo.outlived
        return self.situation.idle > (OUTLIVED_MARGIN * outlived if outlived > expiry else expiry)

    @cached_property
    def edits_are_free(self) -> bool:
        terms = self.situation.terms
        return self.cache_is_lost or not terms.caching.enabled or terms.prices.read >= terms.prices.write

    def working_set_start(self, tail: int) -> int:
        turns = self.situation.history.turns
        rests = self.task_start == len(turns) or self._has_expired
        tokens, count = (RESTING_TOKENS, RESTING_TURNS) if rests else (WORKING_TOKENS, WORKING_TURNS)
        totals = accumulate(self.memo.scale * size for size in reversed(self.sizes))
        by_size = next((n for n, total in enumerate(totals) if total > tokens), len(turns))
        return max(len(turns) - max(by_size, count, tail), 0)

    def price(self) -> float:
        """The look-ups that a token of our estimate has to save, to be worth carrying."""
        terms, context = self.situation.terms, self._context
        carried = terms.prices.cost(Usage(1 + CARRIED_REQUESTS, self._read(CARRIED_REQUESTS), 1))
        look_up = terms.prices.cost(Usage(context, self._read(context))) + terms.prices.cost(LOOK_UP)
        return self.memo.scale * carried / look_up / (LOOK_UP_WEIGHT if terms.recall else NO_RECALL_WEIGHT)

    def best(self, savings: Mapping[int, float], earliest: int, thinking: OldThinking | None) -> Choice | None:
        """The edit that gains most, if one is due. `savings` are the estimated tokens that it takes out of each turn.

        It can start at `earliest` or later. If it starts no later than the old `thinking`, it may drop that too.
        """
        memo, turns = self.memo, len(self.sizes)
        taken = _from_each_turn_on([memo.scale * savings.get(turn, 0) for turn in range(turns)])
        horizon = min(HORIZON + HORIZON_GROWTH * turns, LONGEST_HORIZON)
        margin, sure = (1, SURE_REQUESTS) if self.task_start == turns else (IN_TASK_MARGIN, SURE_IN_TASK)
        options: list[tuple[int, OldThinking | None]] = [(start, None) for start in savings if start >= earliest]
        if thinking:
            options += [(start, thinking) for start in {thinking.start, *savings} if start <= thinking.start]
        due, waited = [], (turns - WORKING_TURNS - memo.frontier) / 2
        for start, dropped in options:
            saved = taken[start] + (dropped.tokens if dropped else 0)
            cost = self._rewriting(self._lost[start], saved)
            gain = horizon * self._reading(saved) - margin * cost
            is_ripe = self.task_start == turns or self._reading(saved) * waited >= IN_TASK_PATIENCE * cost
            is_affordable = cost - sure * self._reading(saved) <= max(memo.ahead + OVERDRAFT * memo.bill, 0)
            if gain > 0 and is_ripe and is_affordable:
                due.append(((gain, -start, dropped is not None), Choice(start, dropped, cost)))
        return max(due)[1] if due else None

    def account(self, choice: Choice | None, cuts: Mapping[Slot, Cut]) -> None:
        """Add this request to what has been spent and saved."""
        memo, history, usage = self.memo, self.situation.history, self.situation.usage
        prices, new = self.situation.terms.prices, round(memo.scale * sum(self.sizes[self._cached_turns :]))
        memo.bill += prices.cost(usage or Usage(self._context, self._read(self._context - new), new))
        # What was left out of the previous request would have fared in the cache as the rest did.
        kept = min(memo.removed, memo.removed_before) if not usage or 2 * (usage.read or 0) > usage.input else 0
        memo.ahead += prices.cost(Usage(memo.removed, self._read(kept), memo.removed - self._read(kept)))
        left_out = memo.scale * (history.tokens - history.opening_tokens - sum(turn_sizes(history, cuts)))
        memo.removed = round(left_out + memo.dropped_thinking)
        # An edit's own saving is part of its cost.
        memo.removed_before = memo.removed if choice else memo.removed - round(memo.scale * self._cut_on_arrival)
        if choice and not self.edits_are_free:
            memo.ahead -= choice.cost
            # Only a long start shows whether the cache found it.
            before = self._context - new - self._lost_from[choice.start]
            memo.expected_read = before if self._lost_from[0] - self._lost_from[choice.start] > before / 2 else 0

    @property
    def _cut_on_arrival(self) -> int:
        return sum(turn.tokens for turn in self.situation.history.turns[-1:]) - sum(self.sizes[-1:])

    @cached_property
    def _context(self) -> int:
        memo, usage = self.memo, self.situation.usage
        if usage:
            return round(usage.input + usage.output + memo.scale * memo.received_tokens)
        return round(memo.scale * (self.situation.history.opening_tokens + sum(self.sizes)))

    @cached_property
    def _cached_turns(self) -> int:
        """A conversation that is new to us may well be warm in the provider's cache."""
        seen = self.situation.seen
        return max(len(self.sizes) - 1, 0) if seen is None else seen

    @cached_property
    def _lost_from(self) -> list[float]:
        """For each turn, the provider's tokens in the cache from its start on. Thinking is spread evenly."""
        memo, first, turns = self.memo, self.situation.thinking_from, len(self.sizes)
        old = memo.old_thinking / max(self.task_start - first, 1)
        in_hand = memo.task_thinking / max(turns - self.task_start, 1)
        thinking = [0 if n < first else old if n < self.task_start else in_hand for n in range(turns)]
        sizes = (memo.scale * size + thought for size, thought in zip(self.sizes, thinking, strict=True))
        return _from_each_turn_on([size * (n < self._cached_turns) for n, size in enumerate(sizes)])

    @cached_property
    def _lost(self) -> list[float]:
        """For each turn, the cached tokens that an edit from there would void."""
        lost, caching = self._lost_from, self.situation.terms.caching
        if not (caching.breakpoints or self.memo.edits_miss):
            return lost
        anchors = [] if self.memo.edits_miss else self.memo.anchors
        whole = lost[0] + self.memo.scale * self.situation.history.opening_tokens * (not caching.breakpoints)
        return [min((lost[anchor] for anchor in anchors if anchor <= n), default=whole) for n in range(len(lost))]

    def _read(self, tokens: int) -> int:
        return tokens * self.situation.terms.caching.enabled

    def _reading(self, tokens: float) -> float:
        return self.situation.terms.prices.cost(Usage(round(tokens), self._read(round(tokens))))

    def _rewriting(self, lost: float, saved: float) -> float:
        left = max(round(lost - saved), 0)
        return (
            0 if self.edits_are_free else self.situation.terms.prices.cost(Usage(left, 0, left)) - self._reading(lost)
        )


def _from_each_turn_on(per_turn: list[float]) -> list[float]:
    """With one more entry, for the turn to come."""
    return list(accumulate(reversed(per_turn), initial=0.0))[::-1]
