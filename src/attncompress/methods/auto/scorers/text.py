"""Score lines by text signals: how much of what the agent goes on to use each one is expected to hold.

An agent uses old output in two ways, so there are two log-linear models. It quotes lines, mostly to edit them.
And it uses names, which need to be in view only once: each name's value goes to the best line that holds it.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from attncompress.history.turns import History, Output, Slot
from attncompress.methods.auto.lines import Floats, Ints
from attncompress.methods.auto.scorers.signals import Signals, read_signals


@dataclass(frozen=True)
class Weights:
    quoting: Mapping[str, float]
    naming: Mapping[str, float]
    """Applied to a name's best line. The signal "quoting" is that line's score by the other model."""


# Printed by benchmarks/fit_text_scorer.py. Cuts on arrival depend on these: see schedule/auto/arrival.py.
FITTED = Weights(
    quoting={
        "bias": -8.86,
        "file_read": 3.22,
        "edit_result": 1.75,
        "age": -0.52,
        "file_revisited": -1.11,
        "file_named_lately": 0.53,
        "length": 0.43,
        "numbered": 1.44,
        "among_comments": -1.56,
        "agent_words_close": 2.27,
        "task_names_around": 4.31,
        "in_named_definition": 1.59,
        "already_quoted": -1.99,
        "superseded": -1.22,
    },
    naming={
        "bias": -1.17,
        "quoting": 0.71,
        "near_start": 0.62,
        "near_end": 0.6,
        "agent_words_around": 1.23,
        "search_result": -1.16,
    },
)


def score_lines(
    history: History, outputs: Sequence[Output], shown: Mapping[Slot, str] | None = None, weights: Weights = FITTED
) -> list[Floats]:
    """For each output, the log of the value of each of its `line_units`. `shown` gives the cuts that stay."""
    if not outputs:
        return []
    signals = read_signals(history, {output.slot for output in outputs}, shown or {})
    quoting = weigh(signals.values, weights.quoting)
    _, homes = best_lines(signals, quoting)
    naming = weigh({**signals.values, "quoting": quoting}, weights.naming)
    values = np.exp(quoting) + np.bincount(homes, np.exp(naming[homes]), len(quoting))
    # Rounding keeps the last bits, which vary with the processor, out of the decision.
    scores = signals.table.split(np.log(values).round(4))
    by_slot = {output.slot: score for output, score in zip(history.outputs, scores, strict=True)}
    return [by_slot[output.slot] for output in outputs]


def weigh(values: Mapping[str, Floats], weights: Mapping[str, float]) -> Floats:
    total = np.full(len(values["age"]), weights["bias"], dtype=np.float64)
    for name, weight in weights.items():
        if name != "bias":
            total += weight * values[name]
    return total


def best_lines(signals: Signals, quoting: Floats) -> tuple[Ints, Ints]:
    """Each name at risk, and the line holding it that is cheapest to keep."""
    lines = signals.name_lines
    merit = (quoting[lines] - np.log(signals.table.column("sizes")[lines] + 10)).round(4)
    order = np.argsort(-merit, kind="stable")
    names, first = np.unique(signals.names[order], return_index=True)
    return names, lines[order][first]
