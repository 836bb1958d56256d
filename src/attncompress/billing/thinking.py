"""What becomes of the model's thinking when a history changes. Every rule about that is here.

Newer models *bind* each piece of their thinking to everything before it. After an earlier change the provider refuses
that thinking, or silently discards it: it is *invalidated*. So on those models an edit has to drop all thinking that
follows it, and is made only where that costs the task in hand nothing.

A folded turn takes its thinking with it: `may_fold`. Other thinking is dropped in four cases, and never comes back:

1. An edit may drop that of finished tasks, to save money: `droppable_until`.
2. A request that is refused as too long may lose that of the task in hand too: `droppable_until_refused`.
3. Bound thinking goes if it may rest on changes that the store has lost: `rests_on_lost_edit` and
   `without_unsafe_thinking`.
4. Bound thinking goes if a change has invalidated it all the same (`made_valid`), or if the provider has refused it and
   the caller of `Compressor.hold` asks for that.
"""

from dataclasses import dataclass, field
from functools import cached_property

from attncompress.billing.models import family_of
from attncompress.cuts.decision import AskProviderToDrop, Decision, DropThinking
from attncompress.cuts.reasons import Reason
from attncompress.history.turns import History
from attncompress.settings import Edits

UNCUT_TOKENS = 50
"""No method cuts a smaller output, since the notice and a marker would be as long."""


@dataclass(frozen=True, kw_only=True)
class ThinkingRules:
    """The rules for one request."""

    history: History
    model: str | None
    user_allows_drop: bool = True
    """False if the setting `thinking` is `keep`."""
    is_separable: bool = True
    """False if the caller cannot send a turn without its thinking, although it can leave out the whole turn."""
    edits: Edits = "auto"
    provider_can_drop: bool = False
    """The provider can be asked to discard invalidated thinking, so we need not leave it out."""

    before: Decision = field(default_factory=Decision)
    """What the previous request sent."""
    recorded_turns: int = 0
    """The length of the previous request, or 0 if we have a record of none."""
    cannot_be_repeated: bool = False
    """Something that the previous request sent has to go differently now, although `before` does not show it."""

    @cached_property
    def is_bound(self) -> bool:
        """Whether the history holds thinking that its model has bound."""
        return family_of(self.model).binds and any(turn.has_signed_thinking for turn in self.history.turns)

    @cached_property
    def may_drop(self) -> bool:
        """Whether the user and the model both let us drop thinking by choice."""
        return self.user_allows_drop and self.is_separable and family_of(self.model).optional_thinking

    def first_editable_turn(self, thinking_from: int = 0) -> int:
        """The first turn whose outputs can change while the thinking from turn `thinking_from` on stays valid.

        A turn's thinking comes before its outputs, so this is the last turn with bound thinking. If there is no such
        turn, every turn can change, and the answer is 0.
        """
        if not self.is_bound:
            return 0
        turns = self.history.turns
        newest_first = range(len(turns) - 1, thinking_from - 1, -1)
        return next((turn for turn in newest_first if turns[turn].has_signed_thinking), 0)

    def droppable_until(self, working_set_start: int) -> int:
        """The turn before which an edit may drop thinking. The thinking of the task in hand always stays."""
        if not self.may_drop or self.edits == "never":
            return 0
        task_start = self.history.task_start
        if not self.is_bound:
            return min(task_start, working_set_start)
        # Bound thinking goes all together, that of the working set too, so the task in hand must have none yet.
        task_has_thinking = self.first_editable_turn(task_start) > 0
        return 0 if task_has_thinking else task_start

    def may_fold(self, turn: int, thinking_from: int) -> bool:
        """Whether a turn may go with its thinking, from a request that sends the thinking from `thinking_from` on."""
        if turn < thinking_from or not self.history.turns[turn].has_signed_thinking:
            return True
        return self.user_allows_drop and not self.is_bound

    def droppable_until_refused(self, working_set_start: int) -> int:
        """As `droppable_until`, for a request that is too long. Unless it is edited, its task cannot go on at all."""
        if self.is_bound and self.may_drop and self.edits != "never":
            return len(self.history.turns)
        return self.droppable_until(working_set_start)

    def rests_on_lost_edit(self, least_edited_tokens: int) -> bool:
        """Whether all thinking so far has to go, because a task began in a request that we have no record of.

        That request may have been an edit, unless the history then had no more than `least_edited_tokens`.
        """
        turns = self.history.turns
        missed = [start for start in self.history.task_starts if self.recorded_turns < start < len(turns)]
        if not (missed and self.is_bound and self.may_drop) or self.edits == "never":
            return False
        return sum(turn.tokens for turn in turns[: missed[-1]]) > least_edited_tokens

    def without_unsafe_thinking(self, held: Decision, *, cuts_on_arrival: bool) -> Decision:
        """A decision that only repeats recorded cuts, without any thinking that may rest on unrecorded ones.

        `compress` makes lost cuts on arrival again, so it only has to fear a lost edit. `hold` makes no cut at all.
        """
        may_have_edited = self.edits != "never" and bool(self.history.task_starts)
        last_bound = self.first_editable_turn()
        if not (self.may_drop and (cuts_on_arrival or may_have_edited)) or last_bound <= self.recorded_turns:
            return held
        if all(output.tokens < UNCUT_TOKENS for output in self.history.outputs_in(0, last_bound)):
            return held
        return dropping_thinking(held, len(self.history.turns), Reason.LOST_RECORD)

    def invalidated_until(self, decision: Decision) -> int:
        """The turn after the last whose thinking this decision invalidates and still sends. 0 if there is none."""
        last_bound = self.first_editable_turn(max(decision.thinking_from, self.before.thinking_from))
        if not last_bound:
            return 0
        first_change = decision.view(self.history).first_change(self.before.view(self.history), self.recorded_turns)
        if first_change is None or first_change >= last_bound:
            return 0
        return last_bound + 1

    def made_valid(self, decision: Decision, invalidated_until: int) -> Decision:
        """The decision with whatever keeps its request from being refused. Every decision passes through here."""
        # Thinking that was dropped never comes back: all that the model has thought since rests on its absence.
        dropped_before = self.before.find(DropThinking)
        if dropped_before and dropped_before.until_turn > decision.thinking_from:
            decision = decision.with_change(dropped_before)
        if self.cannot_be_repeated and self.is_bound:
            decision = dropping_thinking(decision, len(self.history.turns), Reason.INVALIDATED)
        if not self.provider_can_drop:
            decision = dropping_thinking(decision, invalidated_until, Reason.INVALIDATED)
        if self._must_ask_provider(invalidated_until):
            decision = decision.with_change(AskProviderToDrop())
        return decision

    def _must_ask_provider(self, invalidated_until: int) -> bool:
        # The client keeps sending invalidated thinking, so the provider has to be asked on every later request too.
        if self.before.find(AskProviderToDrop):
            return True
        if not self.provider_can_drop:
            return False
        # With this setting nearly every request is an edit, and the store may have lost the record of earlier ones.
        return bool(invalidated_until) or (self.edits == "always" and self.first_editable_turn() > 0)


def dropping_thinking(decision: Decision, until_turn: int, reason: Reason) -> Decision:
    """The decision, changed if need be so that it sends no thinking from before this turn."""
    if until_turn <= decision.thinking_from:
        return decision
    tokens = decision.dropped_thinking_tokens
    return decision.with_change(DropThinking(until_turn=until_turn, reason=reason, tokens=tokens))
