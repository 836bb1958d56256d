"""The token ratio of a recorded conversation: the provider's tokens for each token that we estimate."""

from collections.abc import Iterable
from statistics import median

LEAST_SAMPLE_TOKENS = 1000
"""In a turn with less output than this, the client's own additions hide the size of the text."""
FEWEST_SAMPLES = 3
LOWEST_RATIO = 0.8
HIGHEST_RATIO = 2.4
DENSEST = 2
"""Logs and hashes take up to this many times the tokens of usual text. More is something that the log leaves out."""


def token_ratio(samples: Iterable[tuple[float, float]]) -> float:
    """The usual ratio in these samples, or 1 if too few of them are large enough to tell.

    A sample is what came back in one turn: the provider's count of it, and our estimate.
    """
    ratios = [counted / estimated for counted, estimated in samples if estimated > LEAST_SAMPLE_TOKENS]
    if len(ratios) < FEWEST_SAMPLES:
        return 1.0
    return min(max(median(ratios), LOWEST_RATIO), HIGHEST_RATIO)
