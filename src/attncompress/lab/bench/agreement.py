"""How far two scoring models agree about the same blocks."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from attncompress.history.turns import History, Output
from attncompress.methods.paper.blocks import by_perplexity
from attncompress.methods.paper.observer import Observed, Observer
from attncompress.methods.paper.schedule import candidates_in
from attncompress.reading import Reader
from attncompress.settings import Settings

FEWEST_BLOCKS = 10

Scores = NDArray[np.float64]


@dataclass(frozen=True)
class Agreement:
    blocks: int
    spearman: float
    top_10: float
    """The share of one model's best tenth of the blocks that is in the other's too. Chance gives 0.1."""
    top_20: float


def agreement(history: History, first: Reader, second: Reader, settings: Settings) -> Agreement | None:
    """Over all old outputs, as at a global refresh. The first model cuts the blocks. None if they are too few."""
    outputs = candidates_in(history, 0, len(history.turns) - settings.tail)
    if not outputs:
        return None
    slots = {output.slot for output in outputs}
    one = Observer(first, settings.layers, log_probs=True).observe(history, slots, {}, "")
    other = Observer(second, settings.layers, log_probs=False).observe(history, slots, {}, "")
    return agreement_of(outputs, one, other, settings.threshold)


def agreement_of(outputs: Sequence[Output], one: Observed, other: Observed, threshold: float) -> Agreement | None:
    """Of two models' readings of these outputs, over the blocks of the first. None if those are too few."""
    pairs = []
    for output in outputs:
        spans = list(pairwise(by_perplexity(output, one.signals(output.slot), threshold).chars.tolist()))
        pairs.append([observed.signals(output.slot).mean_attention(spans) for observed in (one, other)])
    scores = np.concatenate(pairs, axis=1)  # 2 x blocks
    scores = scores[:, ~np.isnan(scores).any(axis=0)]
    return compare_scores(*scores) if scores.shape[1] >= FEWEST_BLOCKS else None


def compare_scores(one: Scores, other: Scores) -> Agreement:
    spearman = float(np.corrcoef(ranks(one), ranks(other))[0, 1])
    return Agreement(len(one), spearman, _overlap(one, other, 0.1), _overlap(one, other, 0.2))


def ranks(scores: Scores) -> Scores:
    """Ties share their mean rank."""
    ordered = np.sort(scores)
    return (np.searchsorted(ordered, scores, "left") + np.searchsorted(ordered, scores, "right")) / 2


def _overlap(one: Scores, other: Scores, share: float) -> float:
    count = round(share * len(one))
    return len(np.intersect1d(np.argsort(-one)[:count], np.argsort(-other)[:count])) / count
