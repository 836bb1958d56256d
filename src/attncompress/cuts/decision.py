"""The changes that are made to a request, and the view of the history that they leave to the agent."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Self, TypeVar

from attncompress.cuts.reasons import Reason
from attncompress.history.text import Span, estimate_tokens
from attncompress.history.turns import History, Output, Slot
from attncompress.settings import RecallKind

REFERENCE = "same as above in"
"""The words with which a gap's marker points to an earlier output that shows the same lines."""


class Source(NamedTuple):
    """The earlier output that a reference points to."""

    turns_back: int
    id: str


@dataclass(frozen=True, kw_only=True)
class Cut:
    """A change that replaces the text of one tool output with a shorter one."""

    id: str
    """What `expand` takes to give the original back."""
    slot: Slot
    text: str = field(repr=False)
    """What the agent sees."""
    kept: tuple[tuple[int, int], ...] = ()
    """Ranges of the lines that are shown whole: first and last, counted from 1."""
    spans: tuple[Span, ...] = field(default=(), repr=False)
    """All that is shown, as character offsets into the original. Unlike `kept`, this covers parts of long lines."""
    sources: tuple[Source, ...] = field(default=(), repr=False)
    stored_text: str | None = field(default=None, repr=False)
    """What the store keeps if `text` holds secrets or quotes a call: the text with placeholders for those."""
    reason: Reason = field(default=Reason.METHOD_RULE, compare=False)
    scores: Sequence[float] = field(default=(), repr=False, compare=False)
    """A score for each line of the original. Only the request that made the cut has these."""
    line_reasons: Sequence[tuple[int, str]] = field(default=(), repr=False, compare=False)
    """Why lines were kept or dropped, each from a character offset on. Only the request that made the cut has these."""

    @cached_property
    def tokens(self) -> int:
        return estimate_tokens(self.text)

    @property
    def has_reference(self) -> bool:
        """Whether a gap points to an earlier output. The text is searched, as store format 1 kept no `sources`."""
        return f" cut: {REFERENCE} " in self.text


@dataclass(frozen=True, kw_only=True)
class Fold:
    """A change that leaves out the calls, outputs and thinking of consecutive turns, and sends one note for them.

    The user and system messages of those turns stay, after the note.
    """

    id: str
    """What `expand` takes to list or search the folded outputs. With `.3` added, it gives that of the third call."""
    start: int
    end: int
    """The first turn after the fold."""
    note: str = field(repr=False)
    """What the agent sees. It quotes calls, so it is not stored, but written again from each request."""
    note_hash: str = field(repr=False)
    recall: tuple[RecallKind, str | None] = field(repr=False)
    """The way to recall that the note names: its kind, and the tool's name or the command."""
    reason: Reason = field(default=Reason.METHOD_RULE, compare=False)

    @property
    def turns(self) -> range:
        return range(self.start, self.end)

    @cached_property
    def tokens(self) -> int:
        return estimate_tokens(self.note)


@dataclass(frozen=True, kw_only=True)
class DropThinking:
    """A change that leaves out the model's thinking in every turn before `until_turn`. It is never undone."""

    until_turn: int
    reason: Reason
    tokens: float = 0.0
    """The size of all the thinking that edits have dropped or folded so far, as the provider counts it."""


@dataclass(frozen=True, kw_only=True)
class AskProviderToDrop:
    """A change that asks the provider to discard invalidated thinking, in place of refusing the request."""

    reason: Reason = Reason.INVALIDATED


@dataclass(frozen=True, kw_only=True)
class ReplaceTurns:
    """A change that leaves out every turn before `until_turn`, with the note, if any, as a user message."""

    until_turn: int
    note: str = ""
    reason: Reason = Reason.METHOD_RULE


@dataclass(frozen=True, kw_only=True)
class Breakpoint:
    """A change that asks the provider to cache the request up to the start of a turn."""

    turn: int
    reason: Reason = Reason.NEXT_EDIT


Change = Cut | Fold | DropThinking | AskProviderToDrop | ReplaceTurns | Breakpoint
OneChange = TypeVar("OneChange", bound=Change)


@dataclass(frozen=True)
class Decision:
    """What a method answers for one request."""

    changes: Sequence[Change] = ()
    """Every change to this request, the earlier ones that stay included. Breakpoints come most useful first."""
    obstacles: Sequence[Reason] = field(default=(), kw_only=True)
    """Why this request got no more cuts."""
    state: Mapping[str, Any] = field(default_factory=dict, kw_only=True)
    """JSON values that the method is handed again on the next request."""
    token_ratio: float = field(default=1.0, kw_only=True)
    """The provider's tokens for each token that we estimate, where the method has measured that."""

    @cached_property
    def cuts(self) -> Mapping[Slot, Cut]:
        return {change.slot: change for change in self.changes if isinstance(change, Cut)}

    @cached_property
    def folds(self) -> Sequence[Fold]:
        """In the order of their turns. No output in a fold has a cut."""
        return sorted((change for change in self.changes if isinstance(change, Fold)), key=lambda fold: fold.start)

    @cached_property
    def other_changes(self) -> Sequence[Change]:
        """The few changes that are neither cuts nor folds."""
        return [change for change in self.changes if not isinstance(change, Cut | Fold)]

    def find(self, kind: type[OneChange]) -> OneChange | None:
        """The change of a kind that a decision has at most once."""
        return next((change for change in self.other_changes if isinstance(change, kind)), None)

    @property
    def breakpoints(self) -> list[int]:
        """The turns before which a cache breakpoint should stand."""
        return [change.turn for change in self.other_changes if isinstance(change, Breakpoint)]

    @property
    def thinking_from(self) -> int:
        """The first turn whose thinking is sent."""
        dropped = self.find(DropThinking)
        return dropped.until_turn if dropped else 0

    @property
    def dropped_thinking_tokens(self) -> float:
        dropped = self.find(DropThinking)
        return dropped.tokens if dropped else 0.0

    def with_cuts(self, cuts: Mapping[Slot, Cut]) -> Self:
        """This decision, with these cuts in place of its own."""
        return replace(self, changes=[*cuts.values(), *self.folds, *self.other_changes])

    def with_folds(self, folds: Sequence[Fold]) -> Self:
        """This decision, with these folds in place of its own."""
        return replace(self, changes=[*self.cuts.values(), *folds, *self.other_changes])

    def with_change(self, change: DropThinking | AskProviderToDrop | ReplaceTurns) -> Self:
        """This decision, with this change in place of any other of its kind."""
        others = [old for old in self.changes if not isinstance(old, type(change))]
        return replace(self, changes=[*others, change])

    def view(self, history: History) -> "View":
        """What the agent sees of a history to which these changes are made."""
        replaced = self.find(ReplaceTurns)
        return View(history, self.cuts, folds=self.folds, thinking_from=self.thinking_from, replaced=replaced)


@dataclass(frozen=True)
class View:
    """A history as the agent sees it. Whatever needs to know what is in view, or how large it is, asks this."""

    history: History
    cuts: Mapping[Slot, Cut]
    folds: Sequence[Fold] = field(default=(), kw_only=True)
    """In the order of their turns."""
    thinking_from: int = field(default=0, kw_only=True)
    replaced: ReplaceTurns | None = field(default=None, kw_only=True)

    @property
    def first_turn(self) -> int:
        """The first turn that is sent."""
        return self.replaced.until_turn if self.replaced else 0

    @property
    def note(self) -> str:
        """The user message that stands for the turns which are not sent."""
        return self.replaced.note if self.replaced else ""

    def fold_at(self, turn: int) -> Fold | None:
        """The fold that holds this turn, if any does."""
        index = bisect_right(self.folds, turn, key=lambda fold: fold.start)
        return self.folds[index - 1] if index and turn < self.folds[index - 1].end else None

    def is_left_out(self, turn: int) -> bool:
        """Whether the agent sees nothing of what it said and did in this turn."""
        return turn < self.first_turn or self.fold_at(turn) is not None

    @cached_property
    def shown_turns(self) -> list[int]:
        """The turns that are not left out, in order."""
        starts = [self.first_turn, *(fold.end for fold in self.folds)]
        ends = [*(fold.start for fold in self.folds), len(self.history.turns)]
        return [turn for start, end in zip(starts, ends, strict=True) for turn in range(start, end)]

    def shown_turns_in(self, start: int, end: int) -> list[int]:
        shown = self.shown_turns
        return shown[bisect_left(shown, start) : bisect_left(shown, end)]

    def outputs_in(self, start: int, end: int) -> list[Output]:
        """The outputs of turns start to end, end excluded, that are in view, whole or cut."""
        return [output for turn in self.shown_turns_in(start, end) for output in self.history.turns[turn].outputs]

    def text_of(self, output: Output) -> str:
        """What the agent sees of an output whose turn is not left out."""
        return self.cuts.get(output.slot, output).text

    def tokens_of(self, output: Output) -> int:
        return self.cuts.get(output.slot, output).tokens

    @cached_property
    def turn_tokens(self) -> list[int]:
        """The estimated size of each turn as it is sent, without thinking. A note counts for its first turn."""
        turns = self.history.turns
        sizes = [turn.tokens for turn in turns]
        for (turn, index), cut in self.cuts.items():
            sizes[turn] += cut.tokens - turns[turn].outputs[index].tokens
        for fold in self.folds:
            sizes[fold.start : fold.end] = [turn.message_tokens for turn in turns[fold.start : fold.end]]
            sizes[fold.start] += fold.tokens
        sizes[: self.first_turn] = [0] * self.first_turn
        return sizes

    @property
    def tokens(self) -> int:
        """The estimated size of the whole history as it is sent, without thinking and tool definitions."""
        return self.history.opening_tokens + estimate_tokens(self.note) + sum(self.turn_tokens)

    def texts(self, turns: int | None = None) -> Iterator[str]:
        """Every text that the agent can read in the first `turns` turns, or in all of them. The newest comes first."""
        for position in reversed(range(len(self.history.turns))[self.first_turn : turns]):
            turn = self.history.turns[position]
            fold = self.fold_at(position)
            if fold is None:
                yield from map(self.text_of, turn.outputs)
                yield turn.assistant_text
                yield from (call.text for call in turn.calls)
            elif position == fold.start:
                yield fold.note
            yield from turn.user_texts
            yield from turn.instructions
        yield from (self.note, self.history.task, self.history.system)

    def first_change(self, before: "View", turns: int) -> int | None:
        """The first turn that an earlier request, of `turns` turns, sent differently. The cache is lost from there."""
        if (self.first_turn, self.note) != (before.first_turn, before.note):
            return 0
        changed = [turn for turn, _ in changed_slots(before.cuts, self.cuts)]
        if self.folds != before.folds:
            changed += [fold.start for fold in set(self.folds).symmetric_difference(before.folds)]
        for turn in range(before.thinking_from, self.thinking_from):
            if self.history.turns[turn].has_signed_thinking and not before.is_left_out(turn):
                changed.append(turn)
                break
        return min((turn for turn in changed if turn < turns), default=None)


def changed_slots(before: Mapping[Slot, Cut], now: Mapping[Slot, Cut]) -> list[Slot]:
    """The outputs whose cut is new, different or gone."""
    # Most cuts are the very same objects, and comparing identities is far quicker than comparing texts.
    changed = [slot for slot, cut in now.items() if before.get(slot) is not cut and before.get(slot) != cut]
    return [*changed, *(before.keys() - now.keys())]
