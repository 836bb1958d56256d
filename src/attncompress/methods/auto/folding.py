"""The folds that an edit makes: of the turns that may go, those that cost more to carry than to look up."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

from attncompress.billing.prices import compaction_window
from attncompress.cuts.decision import Fold, View
from attncompress.cuts.folds import fold_of
from attncompress.cuts.reasons import Reason
from attncompress.methods.auto.foldable import Foldable
from attncompress.methods.auto.protection import turns_in_use
from attncompress.methods.auto.scorers.turns import SCORED_TURNS, expected_look_ups
from attncompress.methods.auto.timing import Costs

NOTE_TOKENS = 70
"""About the size of a note that names nothing."""
ENTRY_TOKENS = 12
"""About what each turn adds to a note."""


@dataclass(frozen=True, kw_only=True)
class Folded:
    """A request with an edit's new folds, before that edit's cuts."""

    view: View
    turns: frozenset[int] = frozenset()
    """The turns that are newly folded."""
    look_ups: float = 0.0
    """The look-ups that folding them is expected to cause."""


class Folding:
    """What one request could fold."""

    def __init__(self, costs: Costs) -> None:
        self._costs = costs
        self._context = costs.context
        self._view = costs.view
        self._turns = costs.context.history.turns
        self._foldable = Foldable(costs.context, costs.view)

    @cached_property
    def fullness(self) -> float:
        """The request's size, as a share of the window in which its client compacts."""
        return self._costs.request_tokens / compaction_window(self._context.model)

    @cached_property
    def end(self) -> int:
        """The turn before which an ordinary edit may fold."""
        policy = self._costs.policy
        if self._is_crowded:
            return self._costs.working_set_start
        if self._costs.request_tokens < policy.fold_from_tokens:
            return 0
        return min(self._context.history.task_start, self._costs.working_set_start)

    def guess(self, start: int, thinking_from: int) -> Mapping[int, float]:
        """For each turn that an edit would probably fold, the estimated tokens that this would remove."""
        weighed_until = self._costs.state.folded_until
        # A turn that the last edit chose to keep is likely to stay for as long as it is scored.
        kept = range(len(self._turns) - SCORED_TURNS, weighed_until)
        positions = {position for position in self._allowed(start, self.end, thinking_from) if position not in kept}
        removable: dict[int, float] = {}
        for run in self._foldable.grouped(positions):
            sizes = {position: self._size(position) - ENTRY_TOKENS for position in run}
            if sum(sizes.values()) > self._costs.policy.least_fold_tokens:
                removable |= sizes
                removable[run.start] -= NOTE_TOKENS
        return removable

    def folded(self, start: int, end: int, thinking_from: int, reason: Reason) -> Folded:
        """Fold what is worth folding of the turns from `start` to `end`."""
        context = self._context
        allowed = set(self._allowed(start, end, thinking_from))
        if allowed:
            allowed -= turns_in_use(context.history, context.recall)
        if not allowed:
            return Folded(view=self._view)
        look_ups = expected_look_ups(context.history, allowed)
        gains = {turn: self._size_once_cut(turn) - look_ups[turn] * self._tokens_per_look_up for turn in allowed}
        folds: list[Fold] = []
        for run in self._foldable.grouped({turn for turn in allowed if gains[turn] > 0}):
            if sum(gains[turn] for turn in run) > self._costs.policy.least_fold_tokens:
                fold = fold_of(context.history, run, context.recall, reason)
                if fold.tokens < sum(map(self._work_tokens, run)):
                    folds.append(fold)
        turns = frozenset(turn for fold in folds for turn in fold.turns)
        view = replace(
            self._view,
            cuts={slot: cut for slot, cut in self._view.cuts.items() if slot[0] not in turns},
            folds=sorted([*self._view.folds, *folds], key=lambda fold: fold.start),
        )
        return Folded(view=view, turns=turns, look_ups=sum(look_ups[turn] for turn in turns))

    @property
    def _is_crowded(self) -> bool:
        return self.fullness > self._costs.policy.crowded_share

    @cached_property
    def _tokens_per_look_up(self) -> float:
        """The estimated tokens that a fold has to remove to make up for one look-up."""
        policy = self._costs.policy
        weight = policy.crowded_look_up_weight if self._is_crowded else policy.fold_look_up_weight
        return weight * self._costs.tokens_per_look_up

    def _allowed(self, start: int, end: int, thinking_from: int) -> list[int]:
        if not self._context.may_fold:
            return []
        # Some turn has to follow a fold, or the model would take its note for a message to answer.
        shown = self._view.shown_turns_in(start, min(end, len(self._turns) - 1))
        return [position for position in shown if self._foldable.allows(position, thinking_from)]

    def _work_tokens(self, position: int) -> int:
        """The estimated tokens of a turn's words, calls and outputs, as they are sent now."""
        return self._view.turn_tokens[position] - self._turns[position].message_tokens

    def _size(self, position: int) -> float:
        return self._work_tokens(position) + self._costs.markup_tokens(position)

    def _size_once_cut(self, position: int) -> float:
        """About the estimated tokens that the turn would have after this edit, if it were cut and not folded."""
        outputs = self._turns[position].outputs
        guess_cut_tokens = self._costs.policy.guess_cut_tokens
        removable = (max(self._view.tokens_of(output) - guess_cut_tokens(output.tokens), 0) for output in outputs)
        return self._size(position) - sum(removable)
