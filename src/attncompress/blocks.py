"""The paper's rule for cutting an output into blocks: a block starts where perplexity jumps."""

import numpy as np
from numpy.typing import ArrayLike


def block_starts(perplexities: ArrayLike, threshold: float) -> list[int]:
    """The lines, counted from 0, at which blocks start. `threshold` is in standard deviations of the jumps."""
    jumps = np.abs(np.diff(np.asarray(perplexities, dtype=np.float64)))
    if not len(jumps):
        return [0]
    padded = np.pad(jumps, 1, constant_values=-np.inf)
    # Of equal neighbours, the first is the maximum.
    peaks = (jumps > padded[:-2]) & (jumps >= padded[2:]) & (jumps > jumps.mean() + threshold * jumps.std())
    starts = np.flatnonzero(peaks) + 1
    lengths = np.diff(starts, append=len(jumps) + 1)
    return [0, *starts[lengths > 1].tolist()]
