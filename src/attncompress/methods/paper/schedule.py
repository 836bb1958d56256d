"""The published method: blocks by perplexity, scores by attention, and a rolling window over the turns.

Turns fall in three regions: an archive whose cuts stay as they are, recent turns that are selected afresh on every
request, and a tail that goes whole.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from attncompress.cuts.decision import Decision, View
from attncompress.cuts.reasons import Reason
from attncompress.cuts.render import render
from attncompress.cuts.select import greedy
from attncompress.engine import LocalReader
from attncompress.history.turns import History, Output
from attncompress.methods.base import Method, Scorer, cuttable
from attncompress.methods.context import Context
from attncompress.methods.paper import blocks
from attncompress.methods.paper.observer import Observer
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


def candidates_in(history: History, start: int, end: int) -> list[Output]:
    """The outputs whose blocks compete, from turn `start` up to turn `end`."""
    return [output for output in cuttable(history, start, end) if output.text.strip()]


@dataclass(frozen=True, kw_only=True)
class Paper:
    timing: Timing
    scorer: Scorer
    ratio: float
    tail: int
    marker: str | None = None
    """Stands for each gap in place of its line range."""

    def __call__(self, context: Context) -> Decision:
        inherited = context.inherited
        if context.edits == "never":
            return Decision(list(inherited.cuts.values()), obstacles=[Reason.EDITS_OFF], state=inherited.state)
        history = context.history
        tail_start = max(len(history.turns) - self.tail, 0)
        first, archive_end = self.timing(min(inherited.state.get("paper_archive", 0), tail_start), tail_start)
        archived = {slot: cut for slot, cut in inherited.cuts.items() if slot[0] < first}
        cuts = list(archived.values())
        candidates = candidates_in(history, first, tail_start)
        if candidates:
            scored = self.scorer(context, candidates, View(history, archived))
            # All blocks of all candidates compete for one budget.
            sizes = [size for one in scored for size in one.sizes]
            scores = [score for one in scored for score in one.scores]
            is_taken = iter(greedy(scores, sizes, round(self.ratio * sum(sizes), 6)))
            for output, one in zip(candidates, scored, strict=True):
                keep = [unit for unit in one.units if next(is_taken)]
                if cut := render(output, keep, context.recall, scores=one.by_line(output), fixed_marker=self.marker):
                    cuts.append(cut)
        return Decision(cuts, state={"paper_archive": archive_end})


def build(settings: Settings, reader: Reader | None) -> Method:
    by_perplexity = settings.segmenter == "perplexity"
    return Paper(
        timing=partial(rolling, window=settings.window) if settings.schedule == "rolling" else once,
        scorer=blocks.BlockScorer(
            Observer(reader or LocalReader(settings), settings.layers, log_probs=by_perplexity),
            partial(blocks.by_perplexity, threshold=settings.threshold) if by_perplexity else blocks.by_token,
            blocks.mean_attention if settings.scorer == "attention" else blocks.at_random,
        ),
        ratio=settings.ratio or RATIO,
        tail=settings.tail,
        # Between single tokens, line ranges would take more room than the text that they replace.
        marker=None if by_perplexity else "…",
    )
