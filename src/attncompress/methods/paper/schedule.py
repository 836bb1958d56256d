"""The published method: blocks by perplexity, scores by attention, and a rolling window over the turns.

Turns fall in three regions: an archive whose cuts stay as they are, recent turns that are selected afresh on every
request, and a tail that goes whole.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from attncompress.cuts.decision import Decision
from attncompress.cuts.render import render
from attncompress.cuts.select import greedy
from attncompress.engine import LocalReader
from attncompress.methods.base import Schedule, Situation
from attncompress.methods.paper import blocks
from attncompress.methods.paper.observer import Observer
from attncompress.methods.scorer import Scorer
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
    timing: Timing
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
            scored = self.scorer(replace(situation, cuts=archive), candidates, decision.work)
            # All blocks of all candidates compete for one budget.
            sizes = [size for one in scored for size in one.sizes]
            scores = [score for one in scored for score in one.scores]
            taken = iter(greedy(scores, sizes, round(self.ratio * sum(sizes), 6)))
            for output, one in zip(candidates, scored, strict=True):
                keep = [unit for unit in one.units if next(taken)]
                if cut := render(output, keep, situation.terms.recall, scores=one.by_line(output), mark=self.mark):
                    decision.cuts[output.slot] = cut
        return decision


def build(settings: Settings, reader: Reader | None) -> Schedule:
    by_perplexity = settings.segmenter == "perplexity"
    return Paper(
        partial(rolling, window=settings.window) if settings.schedule == "rolling" else once,
        blocks.BlockScorer(
            Observer(reader or LocalReader(settings), settings.layers, log_probs=by_perplexity),
            partial(blocks.by_perplexity, threshold=settings.threshold) if by_perplexity else blocks.by_token,
            blocks.mean_attention if settings.scorer == "attention" else blocks.at_random,
        ),
        settings.ratio or RATIO,
        settings.tail,
        # Between single tokens, line ranges would take more room than the text that they replace.
        mark=None if by_perplexity else "…",
    )
