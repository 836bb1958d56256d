"""What `auto` does with one request."""

import logging
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from functools import cached_property

from attncompress.billing.binding import first_editable_turn, is_bound
from attncompress.cuts.decision import Decision, Work
from attncompress.cuts.render import Cut, sent_tokens, turn_sizes
from attncompress.history.turns import Output, Slot
from attncompress.methods.auto.arrival import cut_on_arrival
from attncompress.methods.auto.editing import Edit
from attncompress.methods.auto.memo import Memo
from attncompress.methods.auto.protection import in_use, may_cut, pointed_to
from attncompress.methods.auto.timing import RESTING_TOKENS, Choice, OldThinking, Timing
from attncompress.methods.base import Situation
from attncompress.methods.scorer import Scorer
from attncompress.settings import Settings

USUAL_SHARE, STUB_TOKENS = 0.15, 50
"""About what an edit leaves of an output. Good enough to tell whether scoring is worth the time."""
SCORING_INTERVAL = 4
"""Turns until the next look, after scoring has shown that an edit does not pay yet."""
CONTEXT_LIMIT, CONTEXT_AIM = 0.8, 0.65
"""Shares of `max_context`. Sizes are estimates, and cutting well below the limit spares an edit on every turn."""
DEPTHS = 4
"""How many ever deeper edits there are for a history that does not fit."""

log = logging.getLogger(__name__)


class Planner:
    def __init__(self, situation: Situation, settings: Settings, scorer: Scorer) -> None:
        self._settings, self._scorer, self._work = settings, scorer, Work()
        self._history, self._terms, self._turns = situation.history, situation.terms, len(situation.history.turns)
        # Outputs that the agent answered without us went whole. If we know nothing, the store may have been lost.
        first = 0 if situation.seen is None else max(situation.seen, self._turns - 1)
        arriving = self._history.outputs_in(first, self._turns)
        cuts = cut_on_arrival(self._history, arriving, situation.cuts, self._terms, settings)
        self._situation, self._memo = replace(situation, cuts=cuts), Memo.stored(situation.memo)
        self._timing = Timing(self._situation, self._memo)

    def decide(self) -> Decision:
        memo, timing = self._memo, self._timing
        said = self._history.turns[-1].assistant_tokens if self._turns else 0
        memo.learn(self._situation, said, sum(timing.sizes[-1:]) - said)
        thinking_from = self._turns if self._has_lost_track else self._situation.thinking_from
        earliest = self._earliest_edit(thinking_from)
        choice, cuts = self._shorten(earliest) if self._terms.too_long else self._edit(earliest)
        if (most := self._settings.max_context) and self._size(cuts) > CONTEXT_LIMIT * most:
            start = 0 if self._old_thinking else earliest
            if start < self._turns and not self._terms.too_long:
                choice = Choice(start, self._old_thinking if start < earliest else None, 0)
                cuts = self._squeeze(start, most)
            self._work.over_context = self._size(cuts) > most
        if choice:
            memo.frontier, memo.input_tokens = self._working_set, 0
        dropped = choice.thinking if choice else None
        if dropped:
            thinking_from = max(thinking_from, dropped.end)
            memo.dropped_thinking += dropped.tokens
        timing.account(choice, cuts)
        if dropped:
            memo.forget_thinking(dropped.tokens)
        memo.anchors = self._anchors(choice, thinking_from)
        memo.prefix_changed = memo.cached_prefix not in ("", self._terms.cached_prefix)
        memo.cached_prefix = self._terms.cached_prefix
        return Decision(cuts, {"auto": asdict(memo)}, self._work, tuple(memo.anchors), thinking_from=thinking_from)

    @cached_property
    def _working_set(self) -> int:
        """Its first turn."""
        tail = self._settings.tail
        return max(self._turns - tail, 0) if self._terms.edits == "always" else self._timing.working_set_start(tail)

    @cached_property
    def _may_drop_thinking(self) -> bool:
        return self._terms.edits != "never" and self._terms.thinking != "keep"

    @cached_property
    def _old_thinking(self) -> OldThinking | None:
        """The thinking of finished tasks that lies behind the working set, if an edit may drop any."""
        first, task_start = self._situation.thinking_from, self._timing.task_start
        # Bound thinking cannot go while some has to follow it.
        if not self._may_drop_thinking or first_editable_turn(self._history, self._terms.model, task_start) > 0:
            return None
        # An edit would void the working set's bound thinking too.
        end = task_start if is_bound(self._history, self._terms.model) else min(task_start, self._working_set)
        signed = [n for n in range(first, task_start) if self._history.turns[n].has_signed_thinking]
        going = [n for n in signed if n < end]
        if not going:
            return None
        return OldThinking(going[0], end, self._memo.old_thinking * len(going) / len(signed))

    @cached_property
    def _has_lost_track(self) -> bool:
        """A request that we have no record of may have been an edit. All bound thinking since would rest on that."""
        seen, history = self._situation.seen or 0, self._history
        missed = [start for start in history.task_starts if seen < start < self._turns]
        if not (missed and self._may_drop_thinking and is_bound(history, self._terms.model)):
            return False
        if sum(turn.tokens for turn in history.turns[: missed[-1]]) <= RESTING_TOKENS:
            return False
        log.warning("part of this conversation is not in the store, so its thinking so far is left out")
        return True

    def _earliest_edit(self, thinking_from: int) -> int:
        """If all thinking stays."""
        if self._terms.edits == "never":
            return max(self._situation.seen or 0, self._turns - 1)
        return (
            0 if self._terms.edits == "always" else first_editable_turn(self._history, self._terms.model, thinking_from)
        )

    def _edit(self, earliest: int) -> tuple[Choice | None, dict[Slot, Cut]]:
        timing, memo, cuts = self._timing, self._memo, dict(self._situation.cuts)
        # Edits are timed by how long people's sessions go on. A subagent ends sooner, and may share its parent's cache.
        if self._terms.is_subagent and self._terms.edits != "always":
            return None, cuts
        # A short history keeps its thinking, so that a lost store does it no harm.
        is_short = self._history.tokens - self._history.opening_tokens <= RESTING_TOKENS
        thinking = None if is_short else self._old_thinking
        first = 0 if thinking else earliest
        if self._terms.edits == "never" or (first >= self._working_set and thinking is None):
            return None, cuts
        if self._terms.edits == "always" or timing.cache_is_lost or self._has_lost_track:
            return Choice(first, thinking, 0), self._edited(first)
        if not self._terms.recall and (
            gone := [s[0] for s in pointed_to(self._history) & cuts.keys() if s[0] >= earliest]
        ):
            # The client tells the agent to look at a view that it cannot get back.
            return Choice(min(gone), None, 0), self._edited(min(gone))
        if self._turns < memo.scored_at + SCORING_INTERVAL and timing.task_start < self._turns:
            return None, cuts
        old = self._history.outputs_in(first, self._working_set)
        guess = self._savings(old, {o.slot: self._guess(o) for o in old})
        if not (choice := timing.best(guess, earliest, thinking)):
            return None, cuts
        edited = self._edited(choice.start)
        later = self._history.outputs_in(choice.start, self._turns)
        found = self._savings(later, {output.slot: sent_tokens(output, edited) for output in later})
        whole = {choice.start: sum(found.values())}
        if choice := timing.best(whole, earliest, choice.thinking):
            return choice, edited if choice.start in whole else self._edited(choice.start)
        memo.scored_at = self._turns
        return None, cuts

    def _guess(self, output: Output) -> float:
        sent = sent_tokens(output, self._situation.cuts)
        is_settled = output.turn < self._memo.frontier and (self._timing.edits_are_free or 2 * sent < output.tokens)
        if is_settled or not may_cut(output, self._settings.protect):
            return sent
        return min(sent, STUB_TOKENS + (self._settings.ratio or USUAL_SHARE) * output.tokens)

    def _savings(self, outputs: Sequence[Output], left: Mapping[Slot, float]) -> dict[int, float]:
        savings: dict[int, float] = defaultdict(float)
        for output in outputs:
            if saved := sent_tokens(output, self._situation.cuts) - left[output.slot]:
                savings[output.turn] += saved
        return savings

    def _open(self, start: int, end: int, spared: set[Slot]) -> Edit:
        allowed = (o for o in self._history.outputs_in(start, end) if may_cut(o, self._settings.protect))
        outputs = [output for output in allowed if output.slot not in spared]
        return Edit(
            self._situation, self._settings, self._scorer, self._work, range(start, end), outputs, self._timing.price()
        )

    def _edited(self, start: int) -> dict[Slot, Cut]:
        edit = self._open(start, self._working_set, in_use(self._history, self._terms.recall))
        ratio = self._settings.ratio
        return edit.within(ratio * sum(output.tokens for output in edit.outputs)) if ratio else edit.by_worth()

    @cached_property
    def _depths(self) -> list[tuple[int, set[Slot]]]:
        """Ever deeper edits, each as the turn before which it ends and the outputs that it spares.

        The first is the usual edit. The others give up the working set, then the outputs in use, then the tail.
        """
        spared = in_use(self._history, self._terms.recall)
        tail_start = self._turns - self._settings.tail
        return [(self._working_set, spared), (tail_start, spared), (tail_start, set()), (self._turns, set())]

    def _shorten(self, earliest: int) -> tuple[Choice | None, dict[Slot, Cut]]:
        """The edit for a request that the provider has refused as too long. Each refusal makes it deeper."""
        thinking = self._old_thinking
        if self._may_drop_thinking and is_bound(self._history, self._terms.model):
            # The task in hand cannot go on unless its thinking goes too.
            tokens = self._memo.old_thinking + self._memo.task_thinking
            thinking = OldThinking(self._situation.thinking_from, self._turns, tokens)
        start = 0 if thinking else earliest
        end, spared = self._depths[min(self._terms.too_long, DEPTHS) - 1]
        edit = self._open(start, end, spared)
        cuts = edit.by_worth() if self._terms.too_long < DEPTHS else edit.within(0)
        return Choice(start, thinking, 0), cuts

    def _squeeze(self, start: int, most: int) -> dict[Slot, Cut]:
        """Cut ever deeper until the history fits `max_context`."""
        for end, spared in self._depths:
            share = CONTEXT_LIMIT if end == self._turns else CONTEXT_AIM
            edit = self._open(start, end, spared)
            cuts = edit.by_worth()
            if (excess := (self._size(cuts) - share * most) / self._memo.scale) > 0:
                room = sum(sent_tokens(output, cuts) for output in edit.outputs) - excess
                cuts = edit.within(room)
            if self._size(cuts) <= CONTEXT_LIMIT * most:
                break
        return cuts

    def _size(self, cuts: Mapping[Slot, Cut]) -> float:
        return self._memo.scale * (self._history.opening_tokens + sum(turn_sizes(self._history, cuts)))

    def _anchors(self, choice: Choice | None, thinking_from: int) -> list[int]:
        """A breakpoint waits where the next edit will start. An edit also needs the one that it reads from."""
        history, terms = self._history, self._terms
        never = terms.edits == "never" or (terms.thinking == "keep" and is_bound(history, terms.model))
        if never or not (terms.caching.free_breakpoints and self._turns):
            return []
        signed = (
            n
            for n in range(thinking_from, self._turns)
            if self._may_drop_thinking and history.turns[n].has_signed_thinking
        )
        frontier, thinking_turn = self._memo.frontier, next(signed, self._turns)
        live = sorted((turn for turn in self._memo.anchors if not choice or turn <= choice.start), reverse=True)
        wanted = [min(frontier, thinking_turn), frontier]
        return list(dict.fromkeys([*live[:1], *wanted] if choice else [*wanted, *live]))[
            : min(terms.caching.free_breakpoints, 2)
        ]
