"""The paper's central claim, at several model sizes: does attention keep what the agent goes on to quote?

Every scorer ranks the blocks of all old outputs at a point together, and keeps the best that fit the paper's budget.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import combinations
from statistics import fmean

import numpy as np

from attncompress.cuts.decision import View
from attncompress.cuts.select import greedy
from attncompress.formats import APIS, Request
from attncompress.history.quotes import missing
from attncompress.history.text import merge_spans
from attncompress.lab.bench.agreement import Agreement, agreement_of, ranks
from attncompress.lab.bench.evidence import share_kept
from attncompress.lab.bench.points import Point
from attncompress.lab.bench.summary import Estimate, ratio
from attncompress.methods.auto.scorers.text import score_by_text
from attncompress.methods.base import Scored
from attncompress.methods.context import Context
from attncompress.methods.paper.blocks import by_perplexity, mean_attention, scored_blocks
from attncompress.methods.paper.observer import Observed
from attncompress.methods.paper.schedule import RATIO
from attncompress.settings import Settings

RANDOM_DRAWS = 50

Scores = Sequence[float]
"""One for each block of a point, over all its outputs in their order."""


@dataclass(frozen=True, kw_only=True)
class Kept:
    """The share of what is quoted after one point that each scorer keeps."""

    attention: float
    random: float
    """The mean of many rankings by chance, of the same blocks."""
    text: float
    """`auto`'s text scorer, with its own blocks."""
    both: float
    """`auto`'s blocks, by the sum of their ranks in text score and in attention."""


@dataclass(frozen=True, kw_only=True)
class Merit:
    """One model's figures over all points. Differences are paired, and intervals resample whole sessions."""

    attention: Estimate | None
    random: Estimate | None
    text: Estimate | None
    over_random: Estimate | None
    over_text: Estimate | None
    spared: Estimate | None
    """The share of what the text scorer loses that it would keep with attention added."""


def kept_at(point: Point, observed: Observed, settings: Settings) -> Kept:
    share = settings.ratio or RATIO
    segmenter = partial(by_perplexity, threshold=settings.threshold)
    by_paper = [
        scored_blocks(output, observed.signals(output.slot), segmenter, mean_attention) for output in point.outputs
    ]
    attention = [score for scored in by_paper for score in scored.scores]
    draws = np.random.default_rng(point.turn).random((RANDOM_DRAWS, len(attention))).tolist()

    context = Context(request=Request([], APIS["chat"], point.history, []), settings=settings)
    by_text = score_by_text(context, point.outputs, View(point.history, {}))
    # A text score is of a whole block, and attention is of its average token.
    text = np.concatenate([np.subtract(scored.scores, np.log(scored.sizes)) for scored in by_text])
    pairs = zip(point.outputs, by_text, strict=True)
    attended = np.concatenate([observed.signals(output.slot).mean_attention(scored.units) for output, scored in pairs])
    both = ranks(text) + ranks(np.nan_to_num(attended))
    return Kept(
        attention=_share_kept(point, by_paper, attention, share),
        random=fmean(_share_kept(point, by_paper, draw, share) for draw in draws),
        text=_share_kept(point, by_text, text.tolist(), share),
        both=_share_kept(point, by_text, both.tolist(), share),
    )


def merit(points: Sequence[Point], kept: Sequence[Kept]) -> Merit:
    def mean(values: Sequence[float]) -> Estimate | None:
        return _by_session(points, [(value, 1) for value in values])

    return Merit(
        attention=mean([one.attention for one in kept]),
        random=mean([one.random for one in kept]),
        text=mean([one.text for one in kept]),
        over_random=mean([one.attention - one.random for one in kept]),
        over_text=mean([one.attention - one.text for one in kept]),
        spared=_by_session(points, [(one.both - one.text, 1 - one.text) for one in kept]),
    )


def agreements(
    points: Sequence[Point], readings: Mapping[str, Sequence[Observed]], settings: Settings
) -> dict[tuple[str, str], dict[str, Estimate | int | None]]:
    """For each two models, how far they agree about the blocks of the later one, which should be the larger."""
    rows = {}
    for smaller, larger in combinations(readings, 2):
        found: list[tuple[Point, Agreement]] = []
        for point, one, other in zip(points, readings[larger], readings[smaller], strict=True):
            if agreement := agreement_of(point.outputs, one, other, settings.threshold):
                found.append((point, agreement))
        row: dict[str, Estimate | int | None] = {"blocks": sum(agreement.blocks for _, agreement in found)}
        for name in ("spearman", "top_10", "top_20"):
            values = [(getattr(agreement, name), 1.0) for _, agreement in found]
            row[name] = _by_session([point for point, _ in found], values)
        rows[smaller, larger] = row
    return rows


def _share_kept(point: Point, blocks: Sequence[Scored], scores: Scores, share: float) -> float:
    sizes = [size for scored in blocks for size in scored.sizes]
    is_taken = iter(greedy(scores, sizes, share * sum(sizes)))
    shown = []
    for output, scored in zip(point.outputs, blocks, strict=True):
        spans = merge_spans([unit for unit in scored.units if next(is_taken)])
        shown += [output.text[start:end] for start, end in spans]
    return share_kept([point.quoted], [missing(point.quoted, shown)]) or 0.0


def _by_session(points: Sequence[Point], pairs: Sequence[tuple[float, float]]) -> Estimate | None:
    """The sum of the points' first numbers over the sum of their second."""
    sums: dict[str, tuple[float, float]] = defaultdict(lambda: (0.0, 0.0))
    for point, (value, weight) in zip(points, pairs, strict=True):
        total, weights = sums[point.session]
        sums[point.session] = total + value, weights + weight
    return ratio(list(sums.values()))
