"""The whole bill of a run, had a method cut it: the recorded usage, less what was cut, plus what that cost."""

from bisect import bisect_right
from collections.abc import Callable
from dataclasses import dataclass
from itertools import accumulate

from attncompress.billing.prices import Prices, Usage
from attncompress.cuts.decision import Decision, changed_slots
from attncompress.history.text import estimate_tokens
from attncompress.replay.recorded import Recorded
from attncompress.replay.run import Run
from attncompress.replay.view import Quotations

LOOKUP_CALL = 150
LOOKUP_TOKENS = LOOKUP_CALL + 1000
"""The call and its answer."""
LOOKUP_TURNS = 40
"""How long they stay in the context."""
WARM_SHARE = 0.9
"""A request that read this much of the one before it found the cache alive."""
SAMPLE_EVERY = 5
"""Requests, for the recent lines."""


@dataclass
class WholeBill:
    """Sums over a run's requests. Costs are in input tokens at the model's base price."""

    raw: float = 0.0
    sent: float = 0.0
    """Look-ups included."""
    requests: int = 0
    lookups: int = 0
    recent_lines: int = 0
    recent_lines_in_view: int = 0
    simulated: bool = False
    """The log records no usage."""


class Meter:
    """Is shown the decision for each of a run's requests in order. `prices` gives those for a request's size."""

    def __init__(self, run: Run, prices: Callable[[int], Prices]) -> None:
        self.bill, self.recorded = WholeBill(simulated=not run.replies), Recorded.of(run)
        self._run, self._prices, self._view = run, prices, Quotations(run.history)
        self._base_price = prices(0).input_per_token
        self._peaks = list(accumulate((usage.input for usage in self.recorded.usages), max))
        self._request, self._decision = 0, Decision()
        self._cut_tokens = [0] * len(run.history.turns)
        self._lookups: list[int] = []

    def charge(self, decision: Decision) -> Usage:
        """Account for the next request, and return what the provider would have counted."""
        edited = self._take(decision)
        usage = self._usage(edited)
        if self._request >= self._run.inherited:
            self._count(usage)
        self._request += 1
        return usage

    def _take(self, decision: Decision) -> int | None:
        """The first turn that the previous request sent differently, if any."""
        history = self._run.history
        turns, before, self._decision = history.turns, self._decision, decision
        changed = {turn for turn, _ in changed_slots(before.cuts, decision.cuts)}
        for turn in changed:
            cut = ((output, decision.cuts.get(output.slot, output)) for output in turns[turn].outputs)
            self._cut_tokens[turn] = sum(output.tokens - sent.tokens for output, sent in cut)
        return decision.view(history).first_change(before.view(history), self._request - 1)

    def _usage(self, edited: int | None) -> Usage:
        now, usages = self._request, self.recorded.usages
        recorded_read = usages[now].read or 0
        fetched = LOOKUP_TOKENS * sum(now - request <= LOOKUP_TURNS for request in self._lookups)
        context = self._less_savings(usages[now].input, now) + fetched
        is_warm = now > 0 and recorded_read >= WARM_SHARE * usages[now - 1].input
        # A partial hit ended where an earlier request did.
        reached = now - 1 if is_warm else bisect_right(self._peaks, recorded_read, hi=now) - 1
        read = self._less_savings(recorded_read, reached)
        if edited is not None:
            read = min(read, self._less_savings(usages[edited].input, edited))
        elif is_warm:
            read += fetched
        return self._billed(context, min(read, context), usages[now].output)

    def _less_savings(self, tokens: int, turns: int) -> int:
        """What is left of a prefix that holds this many turns. The first request always stays."""
        if turns <= 0:
            return tokens
        recorded, view = self.recorded, self._decision.view(self._run.history)
        first, dropped = recorded.usages[0].input, min(view.first_turn, turns)
        saved = recorded.usages[dropped].input - first - recorded.scale * estimate_tokens(view.note)
        saved += sum(self._cut_tokens[turn] * recorded.scales[turn] for turn in range(dropped, turns))
        saved += sum(recorded.thinking[dropped : min(view.thinking_from, turns)])
        return max(round(tokens - saved), min(tokens, first))

    def _count(self, usage: Usage) -> None:
        bill, now, raw = self.bill, self._request, self.recorded.usages[self._request]
        bill.requests += 1
        bill.raw += self._cost(self._billed(raw.input, raw.read or 0, raw.output))
        bill.sent += self._cost(usage)
        if self._view.lacks(now, self._decision):
            self._lookups.append(now)
            bill.lookups += 1
            read = usage.input if self.recorded.caches else 0
            bill.sent += self._cost(self._billed(usage.input + LOOKUP_TOKENS, read, LOOKUP_CALL))
        if (now + 1) % SAMPLE_EVERY == 0:
            in_view, lines = self._view.recent_lines(now, self._decision)
            bill.recent_lines_in_view += in_view
            bill.recent_lines += lines

    def _billed(self, context: int, read: int, output: int) -> Usage:
        return Usage(context, read, context - read if self.recorded.caches else 0, output)

    def _cost(self, usage: Usage) -> float:
        prices = self._prices(usage.input)
        tier = prices.input_per_token / self._base_price if prices.input_per_token and self._base_price else 1
        return tier * prices.cost(usage)
