"""When an edit pays, and from which turn on. Nothing here changes any state.

An edit that removes S tokens saves S cache reads on every later request. But the provider then has to cache all that
follows the first change again, at the higher price of a write. An edit is made when it passes the three rules below.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple

from attncompress.billing.prices import Usage
from attncompress.cuts.decision import View
from attncompress.cuts.reasons import Reason
from attncompress.methods.auto.policy import EditPolicy
from attncompress.methods.auto.state import Balance, State
from attncompress.methods.context import Context


class OldThinking(NamedTuple):
    """The thinking that an edit may drop."""

    start: int
    """The first turn that still sends any."""
    end: int
    """The first turn whose thinking stays."""
    tokens: float
    """As the provider counts them."""


@dataclass(frozen=True, kw_only=True)
class Edit:
    """Where an edit starts, what it drops and why it is made."""

    start: int
    """The first turn that it may change."""
    thinking: OldThinking | None
    reason: Reason
    cost: float = 0.0
    """What it adds to this request's bill, in tokens at the full input price."""


class Offer(NamedTuple):
    """The price of one possible edit. All amounts are in tokens at the full input price."""

    cost: float
    """Paid once, on this request."""
    saving: float
    """Gained on every later request."""
    look_ups: float = 0.0
    """The price of the look-ups that its folds are expected to cause."""


def expected_gain(offer: Offer, policy: EditPolicy, *, turns: int, is_mid_task: bool) -> float:
    """Rule 1: this must be positive. It is what the requests still to come should save, less the costs."""
    requests_left = min(policy.base_requests_left + policy.requests_left_growth * turns, policy.most_requests_left)
    payback = policy.mid_task_payback if is_mid_task else 1
    return requests_left * offer.saving - payback * offer.cost - offer.look_ups


def has_waited_long_enough(offer: Offer, policy: EditPolicy, *, turns: int, edited_until: int) -> bool:
    """Rule 2, within a task only: putting the edit off must already have cost a good share of its price."""
    # The removable text grew turn by turn, so on average it has been removable for half of that time.
    requests_waited = (turns - policy.working_turns - edited_until) / 2
    return offer.saving * requests_waited >= policy.min_waste_share * offer.cost


def is_affordable(offer: Offer, policy: EditPolicy, balance: Balance, *, is_mid_task: bool) -> bool:
    """Rule 3: if the session ends soon, its bill must not be much above the uncompressed one."""
    sure_requests = policy.min_requests_left_mid_task if is_mid_task else policy.min_requests_left_at_boundary
    allowance = max(balance.net_saving + policy.max_overspend * balance.bill, 0)
    return offer.cost - sure_requests * offer.saving <= allowance


@dataclass(frozen=True, kw_only=True)
class Costs:
    """What one request costs as it stands, and what an edit would change about that."""

    context: Context
    view: View
    """The request with no edit."""
    state: State
    policy: EditPolicy

    @property
    def is_mid_task(self) -> bool:
        return self.context.history.task_start < len(self.context.history.turns)

    @cached_property
    def cache_has_expired(self) -> bool:
        expiry = self.context.caching.expiry
        if expiry is None:
            return False
        limit = self.policy.expiry_margin * expiry
        # Providers promise only a least lifetime. A cache that has lasted longer once is likely to last far longer.
        if self.state.cache.longest_pause > limit:
            limit = self.policy.long_pause_factor * self.state.cache.longest_pause
        return self.context.idle_seconds > limit

    @cached_property
    def cache_is_lost(self) -> bool:
        cache = self.state.cache
        return (cache.has_new_prefix(self.context) and not cache.prefix_changed) or self.cache_has_expired

    @cached_property
    def edits_are_free(self) -> bool:
        prices = self.context.prices
        return self.cache_is_lost or not self.context.caching.enabled or prices.read >= prices.write

    @cached_property
    def working_set_start(self) -> int:
        """The first of the newest turns, which no ordinary edit touches."""
        policy = self.policy
        turns = len(self.context.history.turns)
        tail = self.context.settings.tail
        if self.context.edits == "always":
            return max(turns - tail, 0)
        if self.is_mid_task and not self.cache_has_expired:
            least_turns, least_tokens = policy.working_turns, policy.working_tokens
        else:
            least_turns, least_tokens = policy.boundary_turns, policy.boundary_tokens
        totals = accumulate(self._token_ratio * size for size in reversed(self.view.turn_tokens))
        turns_that_fit = next((count for count, total in enumerate(totals) if total > least_tokens), turns)
        return max(turns - max(turns_that_fit, least_turns, tail), 0)

    @property
    def token_price(self) -> float:
        """The price of carrying one estimated token, in look-ups. A token that should save more than this stays."""
        weight = self.policy.look_up_weight if self.context.recall else self.policy.no_recall_weight
        return self._carrying_price / self._look_up_price / weight

    @property
    def tokens_per_look_up(self) -> float:
        """The estimated tokens that cost as much to carry as one look-up does."""
        return self._look_up_price / self._carrying_price

    def markup_tokens(self, turn: int) -> float:
        """The estimated tokens of a turn's ids and wrapping."""
        return len(self.context.history.turns[turn].calls) * self.policy.call_markup_tokens / self._token_ratio

    def thinking_tokens(self, turns: Iterable[int]) -> float:
        """The provider's tokens of thinking that are still sent in these turns."""
        return sum(self._thinking_by_turn.get(turn, 0) for turn in turns)

    def reading(self, tokens: float) -> float:
        """The cost of sending tokens that the provider has seen before."""
        count = round(tokens)
        return self.context.prices.cost(Usage(count, self._cached(count)))

    def offer(self, start: int, removed: float) -> Offer:
        """The price of an edit from turn `start` on that removes this many of the provider's tokens."""
        saving = self.reading(removed)
        if self.edits_are_free:
            return Offer(cost=0, saving=saving)
        invalidated = self._invalidated_from[start]
        rewritten = max(round(invalidated - removed), 0)
        writing = self.context.prices.cost(Usage(rewritten, read=0, written=rewritten))
        return Offer(cost=writing - self.reading(invalidated), saving=saving)

    def best_edit(
        self, removable: Mapping[int, float], earliest: int, thinking: OldThinking | None, look_ups: float = 0.0
    ) -> Edit | None:
        """Of the edits that pass all three rules, the one that gains most.

        `removable` gives the estimated tokens that an edit would take out of each turn. An edit that keeps all thinking
        starts at turn `earliest` or later. One that starts no later than the old `thinking` may drop that too.
        `look_ups` are those that the edit's folds are expected to cause.
        """
        policy = self.policy
        turns = len(self.context.history.turns)
        removed_from = _sums_from_each_turn([self._token_ratio * removable.get(turn, 0) for turn in range(turns)])
        options: list[tuple[int, OldThinking | None]] = [(start, None) for start in removable if start >= earliest]
        if thinking:
            options += [(start, thinking) for start in {thinking.start, *removable} if start <= thinking.start]

        due = {}
        for start, dropped in options:
            offer = self.offer(start, removed_from[start] + (dropped.tokens if dropped else 0))
            offer = offer._replace(look_ups=look_ups * self._look_up_price)
            gain = expected_gain(offer, policy, turns=turns, is_mid_task=self.is_mid_task)
            if gain <= 0:
                continue
            edited_until = self.state.edited_until
            if self.is_mid_task and not has_waited_long_enough(offer, policy, turns=turns, edited_until=edited_until):
                continue
            if not is_affordable(offer, policy, self.state.balance, is_mid_task=self.is_mid_task):
                continue
            # Of two edits that gain the same, the deeper one wins.
            rank = (gain, -start, dropped is not None)
            due[rank] = Edit(start=start, thinking=dropped, reason=Reason.EDIT_PAYS, cost=offer.cost)
        return due[max(due)] if due else None

    def balance_after(self, edit: Edit | None, sent: View, dropped_thinking: float) -> Balance:
        """The balance once this request has gone as `sent`, lacking `dropped_thinking` tokens of thinking in all."""
        balance = self.state.balance
        prices = self.context.prices
        history = self.context.history
        usage = self.context.usage
        guess = Usage(self.request_tokens, self._cached(self.request_tokens - self._new_tokens), self._new_tokens)

        # What was removed from the previous request would have fared in the cache as the rest of it did.
        was_cache_hit = usage is None or 2 * (usage.read or 0) > usage.input
        would_be_read = self._cached(min(balance.removed, balance.removed_before)) if was_cache_hit else 0
        not_sent = Usage(balance.removed, read=would_be_read, written=balance.removed - would_be_read)
        net_saving = balance.net_saving + prices.cost(not_sent)

        removed = round(self._token_ratio * (history.tokens - sent.tokens) + dropped_thinking)
        if edit:
            # What the edit itself removes is already a part of its cost.
            removed_before = removed
            net_saving -= 0 if self.edits_are_free else edit.cost
        else:
            cut_on_arrival = sum(turn.tokens for turn in history.turns[-1:]) - sum(self.view.turn_tokens[-1:])
            removed_before = removed - round(self._token_ratio * cut_on_arrival)
        return Balance(
            bill=balance.bill + prices.cost(usage or guess),
            net_saving=net_saving,
            removed=removed,
            removed_before=removed_before,
        )

    def expected_read(self, edit: Edit | None) -> float:
        """The tokens that an edited request should still find in the cache. 0 if its usage could not tell us."""
        if edit is None or self.edits_are_free:
            return 0.0
        before_edit = self.request_tokens - self._new_tokens - self._cached_from[edit.start]
        turns_before_edit = self._cached_from[0] - self._cached_from[edit.start]
        # The system prompt and the tools are nearly always cached, so only a long run of turns before it shows a miss.
        return before_edit if turns_before_edit > before_edit / 2 else 0.0

    @property
    def _token_ratio(self) -> float:
        return self.state.calibration.token_ratio

    @property
    def _carrying_price(self) -> float:
        """What it costs to send one estimated token with the requests that are expected to follow."""
        requests = self.policy.carried_requests
        return self._token_ratio * self.context.prices.cost(Usage(1 + requests, self._cached(requests), written=1))

    @cached_property
    def _look_up_price(self) -> float:
        return self.reading(self.request_tokens) + self.context.prices.cost(self.policy.look_up)

    def _cached(self, tokens: int) -> int:
        """Of tokens that the provider has seen before, those that it reads from its cache."""
        return tokens if self.context.caching.enabled else 0

    @cached_property
    def request_tokens(self) -> int:
        """The size of the unedited request, as the provider would count it."""
        usage = self.context.usage
        if usage:
            return round(usage.input + usage.output + self._token_ratio * self.state.calibration.received_tokens)
        return round(self._token_ratio * self.view.tokens)

    @cached_property
    def _new_tokens(self) -> int:
        return round(self._token_ratio * sum(self.view.turn_tokens[self.context.seen_turns :]))

    @cached_property
    def _cached_from(self) -> list[float]:
        """For each turn, the provider's tokens in the cache from that turn on."""
        seen_turns = self.context.seen_turns
        token_ratio = self._token_ratio
        sizes = [token_ratio * size for size in self.view.turn_tokens[:seen_turns]]
        for turn, thinking in self._thinking_by_turn.items():
            if turn < seen_turns:
                sizes[turn] += thinking
        return _sums_from_each_turn(sizes + [0.0] * (len(self.context.history.turns) - seen_turns))

    @cached_property
    def _thinking_by_turn(self) -> dict[int, float]:
        """The provider's tokens of thinking in each turn that may still send any, taken to be spread evenly."""
        calibration = self.state.calibration
        history = self.context.history
        sent_from = self.context.inherited.thinking_from
        finished = self.view.shown_turns_in(sent_from, history.task_start)
        in_hand = self.view.shown_turns_in(max(sent_from, history.task_start), len(history.turns))
        by_turn = dict.fromkeys(finished, calibration.finished_thinking / max(len(finished), 1))
        return by_turn | dict.fromkeys(in_hand, calibration.task_thinking / max(len(in_hand), 1))

    @cached_property
    def _invalidated_from(self) -> list[float]:
        """For each turn, the cached tokens that an edit from that turn on would lose."""
        cached = self._cached_from
        cache = self.state.cache
        needs_breakpoint = self.context.caching.breakpoints
        if not (needs_breakpoint or cache.edits_miss):
            return cached
        # Here the cache can be read only up to a breakpoint. With none before the edit, all of the history is lost.
        lost = cached[0]
        if not needs_breakpoint:
            lost += self._token_ratio * self.context.history.opening_tokens
        breakpoints = [] if cache.edits_miss else cache.breakpoints
        invalidated = []
        for turn, from_here in enumerate(cached):
            if turn in breakpoints:
                lost = from_here
            invalidated.append(lost)
        return invalidated


def _sums_from_each_turn(per_turn: list[float]) -> list[float]:
    """For each turn, the sum from that turn to the last. One more entry, 0, stands for the turn that is due."""
    return list(accumulate(reversed(per_turn), initial=0.0))[::-1]
