"""Choose the units to keep: by rank as the paper does, or by whether each is worth its size."""

from collections.abc import Sequence
from itertools import accumulate


def greedy(scores: Sequence[float], sizes: Sequence[int], budget: float) -> list[bool]:
    """Take blocks by falling score, and stop at the first that does not fit. Of equal scores, the earlier wins."""
    order = sorted(range(len(scores)), key=scores.__getitem__, reverse=True)
    totals = accumulate(sizes[index] for index in order)
    taken = {index for index, total in zip(order, totals, strict=True) if total <= budget}
    return [index in taken for index in range(len(scores))]


def worth_keeping(gains: Sequence[float], gap_cost: float) -> list[bool]:
    """The units that maximise their total gain, less the cost of each gap that they leave."""
    # `lead` is how much better the best choice that keeps this unit is than the best that drops it.
    leads, lead = [], gap_cost
    for gain in gains:
        lead = gain + min(max(lead, 0.0), gap_cost)
        leads.append(lead)
    keep, keeping = [], True
    for lead in reversed(leads):
        keeping = lead >= (0 if keeping else gap_cost)
        keep.append(keeping)
    return keep[::-1]
