"""Choose the units to keep: by rank as the paper does, or by whether each is worth its size."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike, NDArray

from attncompress.cuts.render import GAP_CHARS

Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]


def greedy(scores: ArrayLike, sizes: ArrayLike, budget: float) -> Flags:
    """Take blocks by falling score, and stop at the first that does not fit. Of equal scores, the earlier wins."""
    order = np.argsort(-np.asarray(scores, dtype=np.float64), kind="stable")
    taken = np.zeros(len(order), dtype=bool)
    taken[order] = np.cumsum(np.asarray(sizes)[order]) <= budget
    return taken


def worth_keeping(values: Floats, sizes: NDArray[np.int64], price: float, gap_chars: int = GAP_CHARS) -> Flags:
    """The units that maximise their total value, less `price` for each character kept and each gap opened."""
    gains = (np.minimum(values / price, 1e12) - sizes).tolist()
    # `lead` is how much better the best choice that keeps this unit is than the best that drops it.
    leads, lead = [], float(gap_chars)
    for gain in gains:
        lead = gain + (0.0 if lead < 0 else gap_chars if lead > gap_chars else lead)
        leads.append(lead)
    keep, keeping = [], True
    for lead in reversed(leads):
        keeping = lead >= (0 if keeping else gap_chars)
        keep.append(keeping)
    return np.array(keep[::-1], dtype=bool)


def lowest_price(fits: Callable[[float], bool], low: float = 1e-9, high: float = 1e3, steps: int = 14) -> float:
    """About the lowest price at which the selection fits its budget; `high` if none does."""
    for _ in range(steps):
        middle = (low * high) ** 0.5
        low, high = (low, middle) if fits(middle) else (middle, high)
    return high
