"""Choose the units to keep: by rank as the paper does, or by whether each is worth its size."""

from collections.abc import Sequence


def greedy(scores: Sequence[float], sizes: Sequence[int], budget: float) -> list[bool]:
    """Whether to keep each block: take them by falling score, and stop at the first that exceeds the budget.

    Of equal scores, the earlier block wins.
    """
    keep = [False] * len(scores)
    total = 0
    for index in sorted(range(len(scores)), key=scores.__getitem__, reverse=True):
        total += sizes[index]
        if total > budget:
            break
        keep[index] = True
    return keep


def worth_keeping(gains: Sequence[float], gap_cost: float) -> list[bool]:
    """Whether to keep each unit, so as to maximise the kept units' total gain less `gap_cost` for each gap."""
    # Forwards: a unit's lead is how much better the best choice so far that keeps it is than the best that drops it.
    leads = []
    lead = gap_cost
    for gain in gains:
        lead = gain + min(max(lead, 0.0), gap_cost)
        leads.append(lead)
    # Backwards: to keep a unit before a dropped one opens a gap, which its lead has to pay for.
    keep = []
    is_kept = True
    for lead in reversed(leads):
        least_lead = 0 if is_kept else gap_cost
        is_kept = lead >= least_lead
        keep.append(is_kept)
    return keep[::-1]
