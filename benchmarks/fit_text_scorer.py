"""Fit the text scorer's weights on recorded runs, and print them for scoring/text.py.

    python benchmarks/fit_text_scorer.py RUNS_FOLDER

`held_out_weights` gives each run weights that were fitted without it, for honest measurement.
"""

import json
import sys
from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from attncompress.cuts.segment import line_units
from attncompress.formats import parse
from attncompress.lab.bench.evidence import bare_line, items_in, needed
from attncompress.methods.auto.scorers.signals import Signals, read_signals
from attncompress.methods.auto.scorers.text import Weights, best_lines, weigh

TAIL, FOLDS, EVERY = 2, 5, 3
LASTS = 16
"""Requests that a selection has to serve before the next edit."""
RIDGE = 3.0
NEGATIVES_KEPT = 0.05

QUOTING = [
    "file_read", "edit_result", "age", "file_revisited", "file_named_lately", "length", "numbered", "among_comments",
    "agent_words_close", "task_names_around", "in_named_definition", "already_quoted", "superseded",
]  # fmt: skip
NAMING = ["quoting", "near_start", "near_end", "agent_words_around", "search_result"]


@dataclass
class Sample:
    """One request: its signals, and the value that its old lines and names turned out to have."""

    signals: Signals
    line_values: np.ndarray
    name_values: Counter


def load_runs(folder):
    return {path.stem: parse(json.loads(path.read_bytes())).history for path in sorted(Path(folder).glob("*.json"))}


@cache
def places(text):
    """Which units of a text hold each quotable line and span."""
    rows = [(n, row) for n, (start, end) in enumerate(line_units(text)) if (row := bare_line(text[start:end]))]
    found, items = defaultdict(list), items_in(text)
    for n, row in rows:
        if row in items.lines:
            found[row].append(n)
    for triple in zip(rows, rows[1:], rows[2:], strict=False):
        found[tuple(row for _, row in triple)] += [n for n, _ in triple]
    return dict(found)


def item_values(wanted, turn):
    """One item among few counts for more than one among many, and runs that quote a lot do not drown the others."""
    values = Counter(), Counter(), Counter()
    for kind, of_kind in enumerate(values):
        requests = sum(bool(list(items)[kind]) for items in wanted)
        for items in (list(request)[kind] for request in wanted[turn : turn + LASTS]):
            of_kind.update({item: len(items) ** -0.7 * (30 / requests) ** 0.5 for item in items})
    return values


def samples_of(history):
    wanted = needed(history, TAIL)
    for turn in range(TAIL + 2, len(history.turns), EVERY):
        request = history.until(turn)
        if not (old := request.outputs_in(0, turn - TAIL)):
            continue
        lines, spans, names = item_values(wanted, turn)
        targets = [np.zeros(len(line_units(output.text))) for output in old]
        for item, value in (lines + spans).items():
            # The newest copy gets the credit: one is enough.
            for output, target in zip(reversed(old), reversed(targets), strict=True):
                if units := places(output.text).get(item):
                    np.add.at(target, units, value / len(units))
                    break
        signals = read_signals(request, {output.slot for output in old}, {})
        yield Sample(signals, np.concatenate(targets), Counter({hash(name): v for name, v in names.items()}))


def poisson_fit(names, tables):
    """Ridge-penalised Poisson regression by Newton's method, on all positives and a weighted sample of the rest."""
    chance = np.random.default_rng(0)
    rows, targets = [], []
    for values, lines, target in tables:
        taken = (target > 0) | (chance.random(len(target)) < NEGATIVES_KEPT)
        rows.append(np.column_stack([np.ones(taken.sum()), *(values[name][lines[taken]] for name in names)]))
        targets.append(np.minimum(target[taken], 1))
    x, y = np.concatenate(rows), np.concatenate(targets)
    counts = np.where(y > 0, 1, 1 / NEGATIVES_KEPT)
    weights = np.array([np.log(np.average(y, weights=counts)), *[0] * len(names)])
    penalty = np.diag([0, *[RIDGE] * len(names)])
    for _ in range(25):
        expected = np.exp(x @ weights) * counts
        step = np.linalg.solve((x.T * expected) @ x + penalty, x.T @ (y - expected) - penalty @ weights)
        weights += step / max(1, abs(step).max())
    return dict(zip(["bias", *names], weights.round(2).tolist(), strict=True))


def fit(samples):
    quoting = poisson_fit(QUOTING, ((s.signals.values, np.arange(len(s.line_values)), s.line_values) for s in samples))

    def name_table(sample):
        scores = weigh(sample.signals.values, quoting)
        names, homes = best_lines(sample.signals, scores)
        # Hashes differ from process to process, so the order of the lines has to fix that of the rows.
        target = np.array([float(sample.name_values[name]) for name in names.tolist()])
        order = np.lexsort((target, homes))
        return {**sample.signals.values, "quoting": scores}, homes[order], target[order]

    return Weights(quoting, poisson_fit(NAMING, map(name_table, samples)))


def held_out_weights(runs):
    """For each run's name, weights fitted on the other folds."""
    samples = {name: list(samples_of(history)) for name, history in runs.items()}
    fold = {name: position % FOLDS for position, name in enumerate(runs)}
    fitted = [fit([s for name in runs if fold[name] != held for s in samples[name]]) for held in range(FOLDS)]
    return {name: fitted[fold[name]] for name in runs}


if __name__ == "__main__":
    print(fit([sample for history in load_runs(sys.argv[1]).values() for sample in samples_of(history)]))
