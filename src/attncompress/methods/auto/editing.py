"""An edit: everything from one turn on is selected again from raw text, so that dropped lines can return."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from attncompress.cuts.decision import Work
from attncompress.cuts.render import Cut, sent_tokens
from attncompress.history.turns import Output, Slot
from attncompress.methods.auto.arrival import cut_on_arrival
from attncompress.methods.auto.outlines import landmarks
from attncompress.methods.auto.protect import is_recalled, may_cut, views_in_use, views_pointed_to
from attncompress.methods.auto.references import has_references
from attncompress.methods.auto.scorers.attention import ModelSignal
from attncompress.methods.auto.scorers.text import score_lines
from attncompress.methods.auto.selection import Candidate, price_to_fit
from attncompress.methods.auto.timing import edits_are_free
from attncompress.methods.base import Situation
from attncompress.settings import Settings

PRICE = 5.4e-4
"""The value that a character must be expected to have, to stay. So a log shrinks more than a file in use."""
PRICE_WITHOUT_CACHE = 4.4e-4
"""Lower, because free edits cut each output as soon as it is old, when it is most likely to be needed."""


@dataclass
class Editor:
    """Makes the edits of one request. `situation.cuts` already has the cuts on arrival."""

    situation: Situation
    settings: Settings
    model: ModelSignal
    work: Work = field(default_factory=Work)

    @cached_property
    def tail_start(self) -> int:
        return len(self.situation.history.turns) - self.settings.tail

    @cached_property
    def pointed_to(self) -> set[Slot]:
        return views_pointed_to(self.situation.history)

    @cached_property
    def old_outputs(self) -> list[Output]:
        """Those that an ordinary edit may cut."""
        history, recall = self.situation.history, self.situation.terms.recall
        whole = views_in_use(history) | self.pointed_to
        allowed = (
            output for output in history.outputs_in(0, self.tail_start) if may_cut(output, self.settings.protect)
        )
        return [output for output in allowed if output.slot not in whole and not is_recalled(output, recall)]

    def tokens_left(self, start: int) -> dict[Slot, float]:
        """How much of each old output an edit would leave, by text signals alone."""
        candidates = self._by_text(start, self.old_outputs)
        price = self._price(candidates)
        return {one.output.slot: one.share(price) * one.output.tokens for one in candidates}

    def edit(self, start: int) -> dict[Slot, Cut]:
        candidates = self._scored(start, self.old_outputs)
        return self._apply(start, candidates, self._price(candidates))

    def squeeze(self, start: int, aim: float, limit: float) -> dict[Slot, Cut]:
        """Bring the history down to `aim` tokens. To get under `limit`, give up the softer protections one by one."""
        history = self.situation.history
        allowed = [output for output in history.outputs if may_cut(output, self.settings.protect)]
        for outputs, tokens, marked in (
            (self.old_outputs, aim, True),
            ([output for output in allowed if output.turn < self.tail_start], aim, False),
            (allowed, limit, False),
        ):
            candidates = [
                replace(candidate, landmarks=candidate.landmarks & marked) for candidate in self._scored(start, outputs)
            ]
            price = self._price(candidates)
            cuts = self._apply(start, candidates, price)
            # Sizes before rendering are estimates, so a second round takes up what the first one missed.
            for margin in (1.0, 0.95):
                if (excess := self.size(cuts) - tokens) > 0:
                    room = sum(sent_tokens(candidate.output, cuts) for candidate in candidates) - excess
                    cuts = self._apply(start, candidates, max(price, price_to_fit(candidates, room * margin)))
            if self.size(cuts) <= limit:
                break
        return cuts

    def size(self, cuts: Mapping[Slot, Cut]) -> int:
        history = self.situation.history
        return history.tokens - sum(output.tokens - sent_tokens(output, cuts) for output in history.outputs)

    def _price(self, candidates: Sequence[Candidate]) -> float:
        if self.settings.ratio is None:
            return PRICE_WITHOUT_CACHE if edits_are_free(self.situation) else PRICE
        return price_to_fit(candidates, self.settings.ratio * sum(one.output.tokens for one in candidates))

    def _by_text(self, start: int, outputs: Sequence[Output]) -> list[Candidate]:
        outputs = [output for output in outputs if output.turn >= start]
        shown = {slot: cut.text for slot, cut in self._staying(start).items()}
        scores = score_lines(self.situation.history, outputs, shown)
        marks, recall = landmarks(self.situation.history, outputs), self.situation.terms.recall
        return [Candidate(o, score, recall, mark) for o, score, mark in zip(outputs, scores, marks, strict=True)]

    def _scored(self, start: int, outputs: Sequence[Output]) -> list[Candidate]:
        candidates = self._by_text(start, outputs)
        outputs = [candidate.output for candidate in candidates]
        self.work.scored_tokens += sum(output.tokens for output in outputs)
        blended = self.model.blend(self.situation, outputs, [one.scores for one in candidates], self.work)
        return [replace(candidate, scores=scores) for candidate, scores in zip(candidates, blended, strict=True)]

    def _staying(self, start: int) -> dict[Slot, Cut]:
        cuts = self.situation.cuts.items()
        return {slot: cut for slot, cut in cuts if slot[0] < start or slot[0] >= self.tail_start}

    def _apply(self, start: int, candidates: Sequence[Candidate], price: float) -> dict[Slot, Cut]:
        history = self.situation.history
        cuts = {
            slot: cut for slot, cut in self._staying(start).items() if slot[0] < start or slot not in self.pointed_to
        }
        cuts.update({one.output.slot: cut for one in candidates if (cut := one.cut(price))})
        # The lines that the tail refers to may be gone now.
        tail = history.outputs_in(max(start, self.tail_start), len(history.turns))
        referring = [output for output in tail if output.slot in cuts and has_references(cuts[output.slot])]
        return cut_on_arrival(history, referring, cuts, self.situation.terms, self.settings)
