"""Which windows are worth reading, and how their attention moves the text scores."""

from collections.abc import Mapping, Sequence

import numpy as np

from attncompress.history.turns import Slot
from attncompress.methods.auto.lines import Floats
from attncompress.methods.auto.scorers.reply_windows import Window

WEIGHT = 0.15
"""Log value for one standard deviation of interest. Printed by benchmarks/scorer_study.py."""
SHORTLIST_SHARE = 0.8
SHORTLIST_WINDOWS = 32

_PROMPT_CHARS = 300
_FURTHEST = 2.5


def shortlist(windows: Sequence[Window], scores: Mapping[Slot, Floats]) -> list[Window]:
    """The windows that hold most of the value by text signals, for the least reading.

    Attention only reorders lines that are near the price, so it could not save the others.
    """
    values = np.array([np.exp(scores[window.slot][window.units]).sum() for window in windows])
    costs = np.array([len(window.text) + len(window.reaction) + _PROMPT_CHARS for window in windows])
    order = np.argsort(-values / costs, kind="stable")
    ahead = np.cumsum(values[order]) - values[order]
    return [windows[index] for index in order[ahead < SHORTLIST_SHARE * values.sum()][:SHORTLIST_WINDOWS]]


def blended(
    scores: Mapping[Slot, Floats], interest: Mapping[Window, Floats], weight: float = WEIGHT
) -> dict[Slot, Floats]:
    """Move value among the lines that were read, toward those of more interest. Their total stays the same."""
    result = {slot: np.array(of_output, dtype=np.float64) for slot, of_output in scores.items()}
    if not interest:
        return result
    before = np.concatenate([scores[window.slot][window.units] for window in interest])
    found = np.concatenate(list(interest.values()))
    # Standardised, so that the weight does not depend on how sharp a model's attention is.
    after = before + weight * np.clip((found - found.mean()) / (found.std() + 1e-6), -_FURTHEST, _FURTHEST)
    after += np.logaddexp.reduce(before) - np.logaddexp.reduce(after)
    ends = np.cumsum([len(window.units) for window in interest])
    for window, of_window in zip(interest, np.split(after.round(4), ends[:-1]), strict=True):
        result[window.slot][window.units] = of_window
    return result
