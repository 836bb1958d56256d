"""The paper's segmenters and scorers, its ablations included."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike, NDArray

from attncompress.cuts.decision import View
from attncompress.cuts.segment import block_starts, line_units
from attncompress.history.text import to_bytes
from attncompress.history.turns import Output
from attncompress.methods.base import Scored
from attncompress.methods.context import Context
from attncompress.methods.paper.observer import Observer, TokenSignals

Edges = NDArray[np.intp]
Scores = NDArray[np.float64]


@dataclass(frozen=True)
class Blocks:
    """Block i runs from edge i to edge i + 1. Together they cover the output, and each has a token."""

    chars: Edges
    tokens: Edges

    @property
    def sizes(self) -> Edges:
        return np.diff(self.tokens)

    def means(self, per_token: ArrayLike) -> Scores:
        return np.add.reduceat(np.asarray(per_token, dtype=np.float64), self.tokens[:-1]) / self.sizes


Segmenter = Callable[[Output, TokenSignals], Blocks]
Ranker = Callable[[Output, TokenSignals, Blocks], Scores]


@dataclass(frozen=True)
class BlockScorer:
    observer: Observer
    segmenter: Segmenter
    ranker: Ranker

    def __call__(self, context: Context, outputs: Sequence[Output], staying: View) -> list[Scored]:
        slots = {output.slot for output in outputs}
        observed = self.observer.observe(context.history, slots, staying.cuts, context.cache_key)
        context.stats.model_tokens = observed.model_tokens
        context.stats.windowed = observed.windowed
        context.stats.scored_tokens = sum(output.tokens for output in outputs)
        return [scored_blocks(output, observed.signals(output.slot), self.segmenter, self.ranker) for output in outputs]


def scored_blocks(output: Output, signals: TokenSignals, segmenter: Segmenter, ranker: Ranker) -> Scored:
    blocks = segmenter(output, signals)
    scores = ranker(output, signals, blocks)
    return Scored(units=list(pairwise(blocks.chars.tolist())), scores=scores.tolist(), sizes=blocks.sizes.tolist())


def by_perplexity(output: Output, signals: TokenSignals, threshold: float) -> Blocks:
    lines = line_units(output.text)
    perplexities = [
        _perplexity(signals, start, start + len(output.text[start:end].rstrip("\r\n"))) for start, end in lines
    ]
    return _blocks_at([lines[n][0] for n in block_starts(perplexities, threshold)], output, signals)


def by_token(output: Output, signals: TokenSignals) -> Blocks:
    return _blocks_at(signals.starts, output, signals)


def mean_attention(output: Output, signals: TokenSignals, blocks: Blocks) -> Scores:
    return blocks.means(signals.attention)


def at_random(output: Output, signals: TokenSignals, blocks: Blocks) -> Scores:
    """Seeded by the output, so that replicas and reruns agree."""
    return np.random.default_rng([*output.slot, *to_bytes(output.id)]).random(len(blocks.sizes))


def _perplexity(signals: TokenSignals, start: int, end: int) -> float:
    """Over the tokens that hold any of these characters. With none, 0."""
    if start == end:
        return 0.0
    holding = signals.starts[max(int(np.searchsorted(signals.starts, start, "right")) - 1, 0)]
    first, last = np.searchsorted(signals.starts, [holding, end])
    return float(np.exp(-signals.log_probs[first : max(last, first + 1)].mean(dtype=np.float64)))


def _blocks_at(starts: ArrayLike, output: Output, signals: TokenSignals) -> Blocks:
    """A token belongs where it starts. A stretch in which none starts joins the one before."""
    chars = np.append(starts, len(output.text))
    tokens = np.searchsorted(signals.starts, chars)
    filled = np.append(np.diff(tokens) > 0, True)
    chars, tokens = chars[filled], tokens[filled]
    chars[0] = 0
    return Blocks(chars, tokens)
