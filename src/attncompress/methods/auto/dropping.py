"""Which thinking an edit drops, and how large that is. `ThinkingRules` decides which may go."""

import logging
from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property

from attncompress.cuts.decision import DropThinking
from attncompress.cuts.reasons import Reason
from attncompress.methods.auto.timing import Costs, Edit, OldThinking

log = logging.getLogger(__name__)


class Dropping:
    """The thinking of one request. Sizes are in the provider's tokens."""

    def __init__(self, costs: Costs) -> None:
        self._costs = costs
        self._context = costs.context
        self._history = costs.context.history
        self._turns = len(self._history.turns)

    @cached_property
    def rests_on_lost_edit(self) -> bool:
        is_lost = self._context.thinking.rests_on_lost_edit(least_edited_tokens=self._costs.policy.boundary_tokens)
        if is_lost:
            log.warning("part of this conversation is not in the store, so its thinking so far is left out")
        return is_lost

    @cached_property
    def earliest_turn(self) -> int:
        """The first turn that an edit can change without dropping any more thinking."""
        context = self._context
        if context.edits == "never":
            return max(context.recorded_turns, self._turns - 1)
        if context.edits == "always" or self.rests_on_lost_edit:
            return 0
        return context.thinking.first_editable_turn(context.inherited.thinking_from)

    @cached_property
    def old_thinking(self) -> OldThinking | None:
        """The thinking that an edit of this request may drop, if there is any."""
        return self.before(self._context.thinking.droppable_until(self._costs.working_set_start))

    def before(self, end: int) -> OldThinking | None:
        """The thinking that is still sent in the turns before turn `end`, and its size. None if there is none."""
        sent_from = self._context.inherited.thinking_from
        task_start = self._history.task_start
        calibration = self._costs.state.calibration
        if end > task_start:
            all_tokens = calibration.finished_thinking + calibration.task_thinking
            return OldThinking(start=sent_from, end=end, tokens=all_tokens)
        going = self.turns_with_thinking(sent_from, end)
        if not going:
            return None
        finished = self.turns_with_thinking(sent_from, task_start)
        return OldThinking(start=going[0], end=end, tokens=calibration.finished_thinking * len(going) / len(finished))

    def turns_with_thinking(self, start: int, end: int) -> list[int]:
        turns = self._history.turns
        return [turn for turn in self._costs.view.shown_turns_in(start, end) if turns[turn].has_signed_thinking]

    def sent_from(self, dropped: OldThinking | None) -> int:
        """The first turn whose thinking is sent after an edit that drops this."""
        if self.rests_on_lost_edit:
            return self._turns
        return max(dropped.end if dropped else 0, self._context.inherited.thinking_from)

    def in_folded(self, turns: Iterable[int], dropped: OldThinking | None) -> float:
        """The thinking that goes with these folded turns, beyond that which the edit drops anyway."""
        sent_from = self.sent_from(dropped)
        return self._costs.thinking_tokens(turn for turn in turns if turn >= sent_from)

    def removed_by(self, edit: Edit, folded_turns: Iterable[int]) -> float:
        """All the thinking that an edit drops or folds."""
        return self.in_folded(folded_turns, edit.thinking) + (edit.thinking.tokens if edit.thinking else 0)

    def change_after(self, edit: Edit | None, folded_turns: Iterable[int]) -> DropThinking | None:
        """The change that leaves out all thinking which has been dropped, by this request or by earlier ones."""
        inherited = self._context.inherited
        dropped = inherited.find(DropThinking)
        removed = self.removed_by(edit, folded_turns) if edit else 0.0
        tokens = inherited.dropped_thinking_tokens + removed
        if edit and edit.thinking:
            until_turn = max(edit.thinking.end, inherited.thinking_from)
            dropped = DropThinking(until_turn=until_turn, reason=edit.reason, tokens=tokens)
        elif edit and removed:
            dropped = replace(dropped or DropThinking(until_turn=0, reason=edit.reason), tokens=tokens)
        if self.rests_on_lost_edit:
            dropped = DropThinking(until_turn=self._turns, reason=Reason.LOST_RECORD, tokens=tokens)
        return dropped
