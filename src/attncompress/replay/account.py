"""The bill of a run, had a method cut it: the recorded usage, less what was cut, plus what the cuts cost.

A client compacts when the provider's count is full, so cuts put that off. Where the recorded client compacted by
itself, the replay goes on with the history that it had, and compacts once what is sent is as large.
"""

from bisect import bisect_right
from dataclasses import dataclass, replace

from attncompress.billing.counterfactual import cut_usage, resized
from attncompress.billing.money import Money, cost_of
from attncompress.billing.prices import Usage
from attncompress.cuts.decision import Decision, View
from attncompress.history.turns import History
from attncompress.logs.log import SUMMARY_TOKENS
from attncompress.replay.lookups import Lookups, texts_of
from attncompress.replay.recorded import WARM_SHARE, Recorded
from attncompress.replay.run import Run
from attncompress.settings import Settings

LOOKUP_CALL_TOKENS = 150
LOOKUP_TOKENS = LOOKUP_CALL_TOKENS + 1000
"""A look-up's call and its answer."""
LOOKUP_TURNS = 40
"""How long a look-up stays in the context."""
OVERFULL = 1.01
"""The client compacts after a request this many times the size of the largest recorded one."""
AS_FULL = 0.98
"""It also compacts where the recorded client did, after a request this share of the recorded size."""


@dataclass(frozen=True, kw_only=True)
class Outcome:
    """What one request cost as it was recorded, and what it would have cost."""

    turn: int
    recorded: Usage
    usage: Usage
    """What the provider would have counted for the cut request."""
    is_counted: bool
    """False for a request that this run did not pay for. Its amounts then hold only `Run.other_replies`."""
    paid: Money
    cost: Money
    """With any look-up, and with the price of our compaction in place of the recorded one's."""
    edit_cost: Money
    """The part of `cost` that is the price of the cache which an edit lost."""
    first_edited_turn: int | None
    looks_up: bool
    compacted_at: int
    """The turn before which the replay last compacted, or 0. The request's own history starts with that turn."""
    was_compacted: bool
    """The recorded client compacted just before this request."""

    @property
    def compacts(self) -> bool:
        """Whether the replayed client compacted just before this request."""
        return self.turn > 0 and self.compacted_at == self.turn


class Account:
    """Is shown the decision for each request of a run, in order. Sizes are in the provider's tokens."""

    def __init__(self, run: Run, settings: Settings) -> None:
        self.recorded = Recorded(run)
        self.lifetime = settings.cache_lifetime or self.recorded.lifetime
        self.compacted_at = 0
        """The turn with which the next request's history starts."""
        self._run = run
        self._settings = settings
        self._lookups = Lookups(run.history)
        self._turn = 0
        self._recorded_compaction = 0
        """The turn before which the recorded client last compacted."""
        self._previous_size = 0
        self._opening_size = self.recorded.usages[0].input if run.history.turns else 0
        """The size of the first request since the latest compaction."""
        self._decision = Decision()
        self._removed_until = [0.0]
        """Entry n is what the latest request left out of its first n turns."""
        self._lookup_turns: list[int] = []

    def charge(self, decision: Decision, history: History) -> Outcome:
        """Account for the next request. Its history holds the run's turns from `compacted_at` on."""
        turn = self._turn
        view = decision.view(history)
        earlier_turns = len(self._removed_until) - 1
        first_change = view.first_change(self._decision.view(history), earlier_turns)
        self._decision = decision
        self._measure_removed(view, earlier_turns if first_change is None else first_change)
        first_edited_turn = None if first_change is None else self.compacted_at + first_change
        usage, without_miss = self._usage(view, first_edited_turn)

        is_counted = self._run.is_counted(turn)
        looks_up = is_counted and self._lookups.is_needed(turn, view)
        paid = cost = self._cost_of_other_replies()
        edit_cost = Money()
        if is_counted:
            paid += self._cost(self.recorded.usages[turn])
            cost += self._cost(usage) + self._cost_of_compactions()
        if is_counted and first_change is not None:
            edit_cost = self._cost(usage) - self._cost(without_miss)
        if looks_up:
            self._lookup_turns.append(turn)
            cost += self._cost(self._follow_up(usage, added=LOOKUP_TOKENS, output=LOOKUP_CALL_TOKENS))
        outcome = Outcome(
            turn=turn,
            recorded=self.recorded.usages[turn],
            usage=usage,
            is_counted=is_counted,
            paid=paid,
            cost=cost,
            edit_cost=edit_cost,
            first_edited_turn=first_edited_turn,
            looks_up=looks_up,
            compacted_at=self.compacted_at,
            was_compacted=turn in self._run.compactions,
        )
        self._advance(usage.input)
        return outcome

    def _advance(self, size: int) -> None:
        """Go on to the request after one of this size, and compact before it if the client would."""
        self._turn += 1
        self._previous_size = size
        turn = self._turn
        if turn >= len(self._run.history.turns):
            return
        is_due = size > OVERFULL * self.recorded.full_context
        compaction = self._run.compactions.get(turn)
        if compaction:
            self._recorded_compaction = turn
            self._lookups.forget()
            is_due = is_due or compaction.was_asked_for or size >= AS_FULL * self.recorded.usages[turn - 1].input
        if is_due:
            self._compact()

    def _compact(self) -> None:
        self.compacted_at = self._turn
        self._opening_size = self._like_compaction().input
        self._decision = Decision()
        self._removed_until = [0.0]
        self._lookup_turns = []
        for turn in self._run.history.turns[self._recorded_compaction : self._turn]:
            self._lookups.note_changed(texts_of(turn))

    def _like_compaction(self) -> Usage:
        """The usage of the request after the recorded compaction that is nearest to our latest."""
        nearest = min(self._run.compactions, key=lambda turn: abs(turn - self.compacted_at))
        return self.recorded.usages[nearest]

    def _measure_removed(self, view: View, start: int) -> None:
        """Work out anew what the view leaves out of each of its turns from `start` on."""
        del self._removed_until[start + 1 :]
        for index, turn in enumerate(view.history.turns[start:], start):
            size = self.recorded.turn_sizes[self.compacted_at + index]
            removed = size.token_ratio * (turn.tokens - view.turn_tokens[index])
            is_gone = view.is_left_out(index)
            if is_gone:
                removed += size.markup
            if is_gone or index < view.thinking_from:
                removed += size.thinking
            self._removed_until.append(self._removed_until[-1] + removed)
            if self.compacted_at + index < self._recorded_compaction:
                continue
            if is_gone:
                self._lookups.note_changed(texts_of(turn))
            else:
                self._lookups.note_changed(output.text for output in turn.outputs if output.slot in view.cuts)

    def _usage(self, view: View, first_edited_turn: int | None) -> tuple[Usage, Usage]:
        """The usage of the cut request, and what it would be if an edit lost none of the cache."""
        turn = self._turn
        uncompacted = self.recorded.uncompacted
        uncut = uncompacted[turn]
        if turn and turn == self.compacted_at:
            like = self._like_compaction()
            usage = resized(self.recorded.usages[turn], size=like.input, read=like.read or 0)
            return usage, usage
        notes = self.recorded.token_ratio * (view.tokens - view.history.opening_tokens - sum(view.turn_tokens))
        looked_up = LOOKUP_TOKENS * sum(turn - earlier <= LOOKUP_TURNS for earlier in self._lookup_turns)
        removed = uncut.input - self._left_of(uncut.input, turn, notes) - looked_up

        read = uncut.read or 0
        if turn and read >= WARM_SHARE * uncompacted[turn - 1].input:
            left_of_read = self._left_of(read, turn - 1, notes) + looked_up
        else:
            # A partial hit ended where an earlier request did.
            left_of_read = self._left_of(read, bisect_right(self.recorded.peaks, read, hi=turn) - 1, notes)
        without_miss = cut_usage(uncut, removed=removed, removed_from_read=read - left_of_read)
        if first_edited_turn is None:
            return without_miss, without_miss
        unedited = self._left_of(uncompacted[first_edited_turn].input, first_edited_turn, notes)
        usage = cut_usage(uncut, removed=removed, removed_from_read=read - left_of_read, unedited=unedited)
        return usage, without_miss

    def _left_of(self, tokens: int, turns: int, notes: float) -> float:
        """What is sent of the first `tokens` tokens of the uncompacted history, which hold this many turns."""
        start = self.compacted_at
        first_size = self.recorded.usages[0].input
        if turns < start:
            # The turns themselves are gone, and only what opens every request can still be read.
            is_as_recorded = start == self._recorded_compaction
            return min(tokens, self._opening_size if is_as_recorded else first_size)
        tokens -= self.recorded.uncompacted[start].input - self._opening_size
        if turns == start:
            return tokens
        return max(tokens - self._removed_until[turns - start] + notes, min(tokens, first_size))

    def _cost_of_compactions(self) -> Money:
        """The price of writing our summary, less that of the recorded client's, which few logs record."""
        turn = self._turn
        cost = Money()
        if turn and turn == self.compacted_at:
            cost += self._cost(self._follow_up(Usage(input=self._previous_size), added=0, output=SUMMARY_TOKENS))
        if turn in self._run.compactions:
            cost -= self._cost(self._follow_up(self.recorded.usages[turn - 1], added=0, output=SUMMARY_TOKENS))
        return cost

    def _cost_of_other_replies(self) -> Money:
        cost = Money()
        for reply in self._run.other_replies.get(self._turn, ()):
            model = self._run.priced_as or reply.model
            cost += cost_of(self.recorded.usage_of(reply), model, self._settings, lifetime=self.lifetime)
        return cost

    def _follow_up(self, usage: Usage, *, added: int, output: int) -> Usage:
        """The usage of one more request, which repeats this one and adds some tokens."""
        read = usage.input if self.recorded.has_cache else 0
        return replace(resized(usage, size=usage.input + added, read=read), output=output)

    def _cost(self, usage: Usage) -> Money:
        return cost_of(usage, self._run.model_at(self._turn), self._settings, lifetime=self.lifetime)
