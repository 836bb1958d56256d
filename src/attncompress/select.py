"""The paper's rule for spending a budget."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

Flags = NDArray[np.bool_]


def greedy(scores: ArrayLike, sizes: ArrayLike, budget: float) -> Flags:
    """Take blocks by falling score, and stop at the first that does not fit. Of equal scores, the earlier wins."""
    order = np.argsort(-np.asarray(scores, dtype=np.float64), kind="stable")
    taken = np.zeros(len(order), dtype=bool)
    taken[order] = np.cumsum(np.asarray(sizes)[order]) <= budget
    return taken
