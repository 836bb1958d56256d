"""What becomes of the model's thinking when a history changes. Every rule about that is here.

Newer models *bind* each piece of their thinking to everything before it. After an earlier change the provider refuses
that thinking, or silently discards it: it is *invalidated*. So on those models an edit has to drop all thinking that
follows it, and can be made only where that costs the task in hand nothing.
"""

from dataclasses import dataclass
from functools import cached_property

from attncompress.billing.models import family_of
from attncompress.cuts.decision import AskProviderToDrop, Decision, DropThinking
from attncompress.cuts.reasons import Reason
from attncompress.history.turns import History

UNCUT_TOKENS = 50
"""No method cuts a smaller output, since the notice and a marker would be as long."""


@dataclass(frozen=True, kw_only=True)
class ThinkingRules:
    """The rules for one request."""

    history: History
    model: str | None
    user_allows_drop: bool = True
    """False if the setting `thinking` is `keep`."""

    @cached_property
    def is_bound(self) -> bool:
        """Whether the history holds thinking that its model has bound."""
        return family_of(self.model).binds and any(turn.has_signed_thinking for turn in self.history.turns)

    @cached_property
    def may_drop(self) -> bool:
        """Whether both the user and the model let an edit drop thinking."""
        return self.user_allows_drop and family_of(self.model).optional_thinking

    def first_editable_turn(self, thinking_from: int = 0) -> int:
        """The first turn whose outputs can change while the thinking from turn `thinking_from` on stays valid.

        A turn's thinking comes before its outputs, so this is the last turn with bound thinking.
        """
        if not self.is_bound:
            return 0
        turns = self.history.turns
        newest_first = range(len(turns) - 1, thinking_from - 1, -1)
        return next((turn for turn in newest_first if turns[turn].has_signed_thinking), 0)

    def droppable_until(self, working_set_start: int) -> int:
        """The turn before which an edit may drop thinking. The thinking of the task in hand always stays."""
        task_start = max(self.history.task_starts, default=0)
        if not self.may_drop:
            return 0
        if not self.is_bound:
            return min(task_start, working_set_start)
        # Bound thinking goes all together, that of the working set too, so the task in hand must have none yet.
        return 0 if self.first_editable_turn(task_start) else task_start

    def may_rest_on_lost_edit(self, recorded_turns: int, least_tokens: int) -> bool:
        """Whether a task began in a request that we have no record of, so that an edit may have been made there.

        `recorded_turns` is the length of the latest recorded request. No history of up to `least_tokens` is edited.
        """
        turns = self.history.turns
        missed = [start for start in self.history.task_starts if recorded_turns < start < len(turns)]
        if not (missed and self.may_drop and self.is_bound):
            return False
        return sum(turn.tokens for turn in turns[: missed[-1]]) > least_tokens

    def may_rest_on_lost_cuts(self, recorded_turns: int) -> bool:
        """Whether bound thinking answers a request that we have no record of, and that held something to cut."""
        last_bound = self.first_editable_turn()
        if not self.may_drop or last_bound <= recorded_turns:
            return False
        return any(output.tokens >= UNCUT_TOKENS for output in self.history.outputs_in(0, last_bound))

    def invalidated_until(self, decision: Decision, before: Decision, turns_before: int) -> int:
        """The turn after the last whose thinking `decision` invalidates and still sends. 0 if there is none.

        `before` is what the previous request sent, and `turns_before` its length.
        """
        last_bound = self.first_editable_turn(max(decision.thinking_from, before.thinking_from))
        if not last_bound:
            return 0
        first_change = decision.view(self.history).first_change(before.view(self.history), turns_before)
        if first_change is None or first_change >= last_bound:
            return 0
        return last_bound + 1

    def made_valid(
        self, decision: Decision, before: Decision, *, invalidated_until: int, provider_can_drop: bool
    ) -> Decision:
        """The decision with whatever keeps its request from being refused for its thinking."""
        # Thinking that was dropped never comes back: all that the model has thought since rests on its absence.
        dropped_before = before.find(DropThinking)
        if dropped_before and dropped_before.until_turn > decision.thinking_from:
            decision = decision.with_change(dropped_before)
        # The client keeps sending invalidated thinking, so the provider has to be asked on every later request too.
        if before.find(AskProviderToDrop) or (invalidated_until and provider_can_drop):
            decision = decision.with_change(AskProviderToDrop())
        if not provider_can_drop:
            decision = dropping_thinking(decision, invalidated_until, Reason.INVALIDATED)
        return decision


def dropping_thinking(decision: Decision, until_turn: int, reason: Reason) -> Decision:
    """The decision, changed if need be so that it sends no thinking from before this turn."""
    if until_turn <= decision.thinking_from:
        return decision
    tokens = decision.dropped_thinking_tokens
    return decision.with_change(DropThinking(until_turn=until_turn, reason=reason, tokens=tokens))
