"""Spend characters where they buy the most. A gap has a cost too: its marker, and a break in what the agent reads."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from attncompress.render import GAP_CHARS

Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]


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
