"""Which windows are worth reading, and how their attention moves the text scores."""

from collections.abc import Mapping, Sequence

import numpy as np

from attncompress.history.turns import Slot
from attncompress.methods.auto.scorers.reply_windows import Floats, Window

WEIGHT = 0.15
"""Log value for one standard deviation of interest."""
SHORTLIST_SHARE = 0.8
SHORTLIST_WINDOWS = 32

_PROMPT_CHARS = 300
_FURTHEST = 2.5


def shortlist(windows: Sequence[Window], scores: Mapping[Slot, Floats]) -> list[Window]:
    """The windows that hold most of the value by text signals, for the least reading.

    Attention only reorders blocks that are near the price, so it could not save the others.
    """
    values = np.array([np.exp(scores[window.slot][np.unique(window.blocks)]).sum() for window in windows])
    costs = np.array([len(window.text) + len(window.reaction) + _PROMPT_CHARS for window in windows])
    order = np.argsort(-values / costs, kind="stable")
    ahead = np.cumsum(values[order]) - values[order]
    return [windows[index] for index in order[ahead < SHORTLIST_SHARE * values.sum()][:SHORTLIST_WINDOWS]]


def blended(
    scores: Mapping[Slot, Floats], interest: Mapping[Window, Floats], weight: float = WEIGHT
) -> dict[Slot, Floats]:
    """Raise the blocks whose lines were of more interest than others that were read, and lower the rest."""
    result = {slot: np.array(of_output, dtype=np.float64) for slot, of_output in scores.items()}
    found = np.concatenate([*interest.values(), []])
    for window, of_lines in interest.items():
        # Standardised, so that the weight does not depend on how sharp a model's attention is.
        standard = np.clip((of_lines - found.mean()) / (found.std() + 1e-6), -_FURTHEST, _FURTHEST)
        for block in np.unique(window.blocks):
            result[window.slot][block] = scores[window.slot][block] + round(
                weight * standard[window.blocks == block].mean(), 4
            )
    return result
