"""Measure what the scoring model's attention adds to the text signals, and fit its weight for scoring/blend.py.

    python -m benchmarks.scorer_study RUNS_FOLDER

At each request that needs evidence from old outputs, a scorer keeps a fixed share of their characters, gap markers
counted. Its figure is the share of the needed lines and identifiers that are left: the mean over a run's requests,
then over the two kinds, then over runs. Each run is scored with weights that were fitted on the other folds.
Readings are cached on disk, so the script can be stopped and resumed. With --so-far the model does not run, and each
row covers the runs whose readings are all there.
"""

import argparse
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from attncompress.cuts.render import GAP_CHARS
from attncompress.cuts.select import lowest_price, worth_keeping
from attncompress.engine import LocalReader
from attncompress.lab.bench.disk_cache import DiskCache, default_folder
from attncompress.lab.bench.evidence import items_in, needed
from attncompress.lab.bench.readings import CachedReader
from attncompress.methods.auto.lines import lines_of
from attncompress.methods.auto.scorers.blend import blended, shortlist
from attncompress.methods.auto.scorers.reply_windows import windows_of
from attncompress.methods.auto.scorers.text import score_lines
from attncompress.settings import load_settings
from benchmarks.fit_text_scorer import FOLDS, TAIL, held_out_weights, load_runs

WEIGHTS = np.arange(0, 1.01, 0.05).round(2)
TEXT = "text alone"


class NotRead(Exception):
    pass


class IdleReader(LocalReader):
    def read(self, prompt):
        raise NotRead


@dataclass
class Request:
    """Its old outputs. `sizes` and `text` are by slot, with one entry for each unit."""

    sizes: dict
    text: dict
    windows: list
    evidence: list
    """For lines and for identifiers, the units that hold each needed item, counted through all the outputs."""


def requests_of(history, weights):
    holders, count = defaultdict(list), 0
    for output in history.outputs:
        for start, end in lines_of(output.text).units:
            items = items_in(output.text[start:end])
            for item in [*(("line", line) for line in items.lines), *(("name", name) for name in items.names)]:
                holders[item].append(count)
            count += 1
    windows = all_windows(history)
    for turn, wanted in enumerate(needed(history, TAIL)):
        old = history.outputs_in(0, turn - TAIL)
        sizes = {output.slot: lines_of(output.text).sizes for output in old}
        count = sum(map(len, sizes.values()))
        evidence = [
            [units for item in sorted(items) if (units := [n for n in holders[kind, item] if n < count])]
            for kind, items in (("line", wanted.lines), ("name", wanted.names))
        ]
        if any(evidence):
            text = dict(zip(sizes, score_lines(history.until(turn), old, weights=weights), strict=True))
            yield Request(sizes, text, [window for window in windows if window.slot in sizes], evidence)


def all_windows(history):
    answered = history.outputs_in(0, len(history.turns) - 1)
    return [window for output in answered for window in windows_of(output, history.turns[output.turn + 1], "")]


def joined(by_slot):
    return np.concatenate(list(by_slot.values()))


def kept_shares(request, scores, budget):
    """Of the needed lines and identifiers, or NaN where none is needed."""
    # An empty unit that is always kept parts the outputs, so that a gap cannot span two.
    edges = np.cumsum([0, *map(len, request.sizes.values())])
    values, sizes = np.insert(np.exp(joined(scores)), edges, np.inf), np.insert(joined(request.sizes), edges, 0)

    def fits(price):
        keep = worth_keeping(values, sizes, price)
        return sizes[keep].sum() + GAP_CHARS * np.count_nonzero(keep[:-1] & ~keep[1:]) <= budget * sizes.sum()

    keep = worth_keeping(values, sizes, lowest_price(fits))[sizes > 0]
    return [np.mean([keep[units].any() for units in items]) if items else np.nan for items in request.evidence]


def run_figure(requests, scorer, budget):
    shares = np.array([kept_shares(request, scorer(request), budget) for request in requests])
    return np.mean([np.nanmean(of_kind) for of_kind in shares.T if not np.isnan(of_kind).all()])


def log_likelihood(request, scores):
    """Of the needed items, if lines were drawn by their value. It is far smoother than the share kept."""
    values = np.exp(joined(scores))
    chances = [[values[units].sum() / values.sum() for units in items] for items in request.evidence]
    return np.mean([np.log(of_kind).mean() for of_kind in chances if of_kind])


class Scorers:
    def __init__(self, reader):
        self.reader = reader
        self._chance = np.random.default_rng(0)
        self._signals = cache(self._read)

    def _read(self, window):
        reading = self.reader.read(window.prompt(self.reader.info()))
        return {"interest": window.interest(reading), "raw": window.attention(reading)[1].mean(axis=(0, 1))}

    def random(self, request):
        return {slot: np.log(sizes) + self._chance.normal(size=len(sizes)) for slot, sizes in request.sizes.items()}

    def recency(self, request):
        latest = max(turn for turn, _ in request.sizes) + 1
        return {slot: np.log(sizes) - 2 * np.log(latest - slot[0]) for slot, sizes in request.sizes.items()}

    def attention(self, request, signal="interest"):
        """Every character starts at one value, and every window is read: text scores have no part in it."""
        even = {slot: np.log(sizes) for slot, sizes in request.sizes.items()}
        return blended(even, {window: self._signals(window)[signal] for window in request.windows}, 1.0)

    def both(self, request, weight, *, shortlisted=True):
        windows = shortlist(request.windows, request.text) if shortlisted else request.windows
        return blended(request.text, {window: self._signals(window)["interest"] for window in windows}, weight)

    def table(self, weight):
        return {
            "random": self.random,
            "recency": self.recency,
            "attention alone, no neutral query": lambda request: self.attention(request, "raw"),
            "attention alone": self.attention,
            TEXT: lambda request: request.text,
            "both (auto)": lambda request: self.both(request, weight),
            "both, no shortlist": lambda request: self.both(request, weight, shortlisted=False),
        }


def most_tokens(reader, history):
    """An upper bound on what `auto` sends through the model in one run: every window, and the longest template."""
    info = reader.info()
    prompts = [[passage.text for passage in window.prompt(info).passages] for window in all_windows(history)]
    template = info.opening_overhead + info.passage_overhead
    return sum(template + sum(map(len, reader.token_starts(texts))) for texts in prompts)


def with_interval(per_run, sign=""):
    """The mean, and its 95% bootstrap interval over runs."""
    means = np.random.default_rng(0).choice(per_run, (10_000, len(per_run))).mean(axis=1)
    low, high = np.percentile(means, [2.5, 97.5])
    return f"{np.mean(per_run):{sign}.3f} ({low:{sign}.3f} to {high:{sign}.3f})"


def held_out_blend_weights(runs, folds, scorers):
    curves = {}
    for name, requests in runs.items():
        with suppress(NotRead):
            curves[name] = np.mean([[log_likelihood(r, scorers.both(r, w)) for w in WEIGHTS] for r in requests], axis=0)

    def best_without(fold):
        # As in the text scorer's fit, a run counts by the square root of its requests.
        weighted = (curves[name] * len(runs[name]) ** 0.5 for name in curves if folds[name] != fold)
        return sum(weighted, np.zeros(len(WEIGHTS))).argmax()

    print(f"WEIGHT = {WEIGHTS[best_without(None)]}; by fold {WEIGHTS[[best_without(fold) for fold in range(FOLDS)]]}")
    if gains := [curve[best_without(folds[name])] - curve[0] for name, curve in curves.items()]:
        print(f"Log-likelihood gained over text alone: {with_interval(gains, '+')}")
    return {name: WEIGHTS[best_without(folds[name])] for name in runs}


def print_table(figures, budget):
    """`figures` are by scorer, then by run."""
    print(f"\n| scorer | runs | kept at {budget:.0%} | against text alone, on the same runs |\n|---|---|---|---|")
    for label, by_run in figures.items():
        changes = [figure - figures[TEXT][name] for name, figure in by_run.items()]
        change = "" if label == TEXT else with_interval(changes, "+")
        print(f"| {label} | {len(by_run)} | {with_interval(list(by_run.values()))} | {change} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("runs", type=Path)
    parser.add_argument("--budget", type=float, default=0.2)
    parser.add_argument("--scoring-model", default="auto")
    parser.add_argument("--cache", type=Path, default=default_folder())
    parser.add_argument("--so-far", action="store_true")
    options = parser.parse_args()
    model = (IdleReader if options.so_far else LocalReader)(load_settings(scoring_model=options.scoring_model))
    reader = CachedReader(model, DiskCache(options.cache))
    histories, scorers = load_runs(options.runs), Scorers(reader)
    text_weights = held_out_weights(histories)
    runs = {name: found for name in histories if (found := list(requests_of(histories[name], text_weights[name])))}
    print(f"{reader.info().name}: {len(runs)} runs and {sum(map(len, runs.values()))} requests need old evidence")
    print(f"Model tokens a run: at most {np.mean([most_tokens(reader, one) for one in histories.values()]):,.0f}")
    weights = held_out_blend_weights(runs, {name: place % FOLDS for place, name in enumerate(histories)}, scorers)
    figures = defaultdict(dict)
    for name, requests in runs.items():
        for label, scorer in scorers.table(weights[name]).items():
            with suppress(NotRead):
                figures[label][name] = run_figure(requests, scorer, options.budget)
    print_table(figures, options.budget)


if __name__ == "__main__":
    main()
