"""The list of a session's edits: what each changed, why, and at what price. It is kept among the tallies' names."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from attncompress.cuts.decision import Decision, DropThinking, View, changed_slots
from attncompress.cuts.reasons import Reason
from attncompress.result import Result
from attncompress.stats.bill import Bill
from attncompress.stats.counts import Counts

KIND = "edit"
_FIGURES = ("outputs", "thinking_turns", "thinking_tokens", "tokens_before", "tokens_after", "usd", "usd_per_request")


class FoldedTurns(NamedTuple):
    id: str
    first: int
    last: int
    """Both count from 1."""


@dataclass(frozen=True, kw_only=True)
class Edit:
    """A request that changed something which the agent had seen before."""

    at: float
    """Seconds since the epoch."""
    conversation: str
    turn: int
    """The turn that the request asked for, counted from 1."""
    reason: Reason
    folds: list[FoldedTurns] = field(default_factory=list)
    outputs: float = 0
    """How many old outputs it cut, or cut anew."""
    thinking_turns: float = 0
    """How many turns lost their thinking, by a fold too."""
    thinking_tokens: float = 0
    """The size of that thinking. 0 if it is not known, or the model does not bill it."""
    tokens_before: float = 0
    """The size that the request would have had without this edit."""
    tokens_after: float = 0
    usd: float = 0
    """Its price: what the cache that it lost cost beyond a cache read."""
    usd_per_request: float = 0
    """What it saves on each later request."""

    def as_counts(self) -> dict[str, float]:
        """The named counts from which `edits_in` reads this edit back."""
        name = f"{self.at:.3f} {self.conversation} {self.turn} {self.reason.name}"
        counts = {f"{name} {figure}": getattr(self, figure) for figure in _FIGURES}
        counts |= {f"{name} fold {fold.id} {fold.first} {fold.last}": 1 for fold in self.folds}
        return {f"{KIND}:{key}": value for key, value in counts.items()}


def edits_in(names: Mapping[str, float]) -> list[Edit]:
    """The edits in a session's names of the kind `edit`, the earliest first."""
    figures: dict[tuple[str, ...], dict[str, float]] = defaultdict(dict)
    folds: dict[tuple[str, ...], list[FoldedTurns]] = defaultdict(list)
    for name, value in names.items():
        match name.split():
            case [*edit, "fold", fold_id, first, last]:
                folds[tuple(edit)].append(FoldedTurns(fold_id, int(first), int(last)))
            case [*edit, figure] if figure in _FIGURES:
                figures[tuple(edit)][figure] = value
    edits = [
        Edit(
            at=float(at),
            conversation=conversation,
            turn=int(turn),
            reason=Reason.__members__.get(reason, Reason.UNKNOWN),
            folds=sorted(folds[at, conversation, turn, reason], key=lambda fold: fold.first),
            **values,
        )
        for (at, conversation, turn, reason), values in figures.items()
    ]
    return sorted(edits, key=lambda edit: edit.at)


class Changes:
    """What one request takes out of view that the request before it did not."""

    def __init__(self, result: Result) -> None:
        self._result = result
        before = result.context.inherited
        seen = before.view(result.request.history)
        cuts = result.decision.cuts
        self._cuts = [cuts[slot] for slot in changed_slots(before.cuts, cuts) if slot in cuts]
        self._folds = sorted(set(result.folds).difference(before.folds), key=lambda fold: fold.start)
        self._folded = [turn for fold in self._folds for turn in fold.turns if not seen.is_left_out(turn)]
        self._thinking_turns = self._count_thinking_turns(before, seen)

    def counts(self) -> Counts:
        context = self._result.context
        folded = [output.slot for turn in self._folded for output in context.history.turns[turn].outputs]
        slots = {*folded, *(cut.slot for cut in self._cuts)}
        return Counts(
            folds=len(self._folds),
            outputs_cut=len(slots.difference(context.inherited.cuts)),
            thinking_dropped=self._thinking_turns,
        )

    @property
    def are_an_edit(self) -> bool:
        """Whether they reach into what the agent has seen, even if that was before the conversation came to us."""
        return bool(self._result.stats.edited or self._folds or self._thinking_turns or self._old_reasons)

    def as_edit(self, bill: Bill) -> Edit:
        result = self._result
        context = result.context
        dropped = result.decision.find(DropThinking)
        reasons = [fold.reason for fold in self._folds] + self._old_reasons
        if dropped and self._thinking_turns:
            reasons.append(dropped.reason)
        thinking_tokens = result.decision.dropped_thinking_tokens - context.inherited.dropped_thinking_tokens
        size = bill.usage_as_cut.input
        return Edit(
            at=context.now,
            conversation=result.conversation,
            turn=len(context.history.turns) + 1,
            # A request may also change back, as when the client has sent the agent to a view that was cut.
            reason=reasons[0] if reasons else Reason.RESTORED,
            folds=[FoldedTurns(fold.id, fold.start + 1, fold.end) for fold in self._folds],
            outputs=len(self._old_reasons),
            thinking_turns=self._thinking_turns,
            thinking_tokens=round(max(thinking_tokens, 0)),
            tokens_before=size + bill.newly_removed,
            tokens_after=size,
            usd=bill.lost_cache_usd,
            usd_per_request=bill.usd_to_resend(bill.newly_removed),
        )

    @property
    def _old_reasons(self) -> list[Reason]:
        """The reason of each new cut of an output that the agent has seen whole, or with other lines."""
        return [cut.reason for cut in self._cuts if cut.slot[0] < self._result.context.seen_turns]

    def _count_thinking_turns(self, before: Decision, seen: View) -> int:
        turns = seen.history.turns
        gone = {*seen.shown_turns_in(before.thinking_from, self._result.decision.thinking_from), *self._folded}
        return sum(turns[turn].has_signed_thinking for turn in gone if turn >= before.thinking_from)
