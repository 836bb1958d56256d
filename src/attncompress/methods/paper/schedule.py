"""The published method: blocks by perplexity, scores by attention, and a rolling window over the turns.

Turns fall in three regions: an archive whose cuts stay as they are, recent turns that are selected afresh on every
request, and a tail that goes whole.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import accumulate

import numpy as np

from attncompress.cuts.decision import Decision, Work
from attncompress.cuts.render import Cut, Recall, render
from attncompress.cuts.select import Flags, greedy
from attncompress.engine import LocalReader
from attncompress.errors import SettingsError
from attncompress.history.text import split_lines
from attncompress.history.turns import Output
from attncompress.methods.base import Schedule, Situation
from attncompress.methods.paper import blocks
from attncompress.methods.paper.blocks import Blocks, Scorer, Scores, Segmenter
from attncompress.methods.paper.observer import Observed, Observer
from attncompress.reading import Reader
from attncompress.settings import Settings

RATIO = 0.2

Timing = Callable[[int, int], tuple[int, int]]
"""From where the archive ends and the tail starts: the first turn to select from, and the archive's new end."""


def rolling(archived: int, tail_start: int, window: int) -> tuple[int, int]:
    """Once the recent turns fill the window, a global refresh lets all blocks compete again."""
    return (0, tail_start) if tail_start - archived >= window else (archived, archived)


def once(archived: int, tail_start: int) -> tuple[int, int]:
    return archived, tail_start


@dataclass(frozen=True)
class Paper:
    observer: Observer
    timing: Timing
    segmenter: Segmenter
    scorer: Scorer
    ratio: float
    tail: int
    mark: str | None = None
    """Stands for each gap in place of its line range."""

    def __call__(self, situation: Situation, /) -> Decision:
        if situation.terms.edits == "never":
            return Decision(dict(situation.cuts), dict(situation.memo))
        history = situation.history
        tail_start = max(len(history.turns) - self.tail, 0)
        first, archived = self.timing(min(situation.memo.get("paper_archive", 0), tail_start), tail_start)
        archive = {slot: cut for slot, cut in situation.cuts.items() if slot[0] < first}
        decision = Decision(dict(archive), {"paper_archive": archived})
        if candidates := [output for output in situation.cuttable(first, tail_start) if output.text.strip()]:
            slots = {output.slot for output in candidates}
            observed = self.observer.observe(history, slots, archive, situation.conversation)
            decision.cuts |= {cut.slot: cut for cut in self._select(candidates, observed, situation.terms.recall)}
            scored = sum(output.tokens for output in candidates)
            decision.work = Work(observed.model_tokens, observed.windowed, scored)
        return decision

    def _select(self, candidates: list[Output], observed: Observed, recall: Recall) -> list[Cut]:
        """All blocks of all candidates compete for one budget."""
        signals = [observed.signals(output.slot) for output in candidates]
        parts = list(map(self.segmenter, candidates, signals))
        scores = list(map(self.scorer, candidates, signals, parts))
        sizes = np.concatenate([part.sizes for part in parts])
        taken = greedy(np.concatenate(scores), sizes, round(self.ratio * sizes.sum(), 6))
        taken_by_output = np.split(taken, list(accumulate(map(len, scores[:-1]))))
        cuts = map(partial(self._cut, recall), candidates, parts, scores, taken_by_output)
        return [cut for cut in cuts if cut]

    def _cut(self, recall: Recall, output: Output, parts: Blocks, scores: Scores, taken: Flags) -> Cut | None:
        keep = zip(parts.chars[:-1][taken].tolist(), parts.chars[1:][taken].tolist(), strict=True)
        line_starts = list(accumulate(map(len, split_lines(output.text)[:-1]), initial=0))
        line_scores = np.maximum.reduceat(np.repeat(scores, np.diff(parts.chars)), line_starts)
        return render(output, keep, recall, scores=line_scores.tolist(), mark=self.mark)


def build(settings: Settings, reader: Reader | None) -> Schedule:
    if settings.scoring_model == "none":
        raise SettingsError("method paper needs a scoring model: set scoring_model to auto, a name or a folder")
    by_perplexity = settings.segmenter == "perplexity"
    return Paper(
        Observer(reader or LocalReader(settings), settings.layers, log_probs=by_perplexity),
        partial(rolling, window=settings.window) if settings.schedule == "rolling" else once,
        partial(blocks.by_perplexity, threshold=settings.threshold) if by_perplexity else blocks.by_token,
        blocks.mean_attention if settings.scorer == "attention" else blocks.at_random,
        settings.ratio or RATIO,
        settings.tail,
        # Between single tokens, line ranges would take more room than the text that they replace.
        mark=None if by_perplexity else "…",
    )
