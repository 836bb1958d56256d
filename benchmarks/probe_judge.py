"""The attention probe's experiment, second step: fit it, and judge it on repositories that the fit has not seen.

    python -m benchmarks.probe_judge FOLDER

A line's features are, for each head, the log of its tokens' mean attention, as a share of the window's. A logistic
probe on them adds to the text score. Its penalty is chosen within the training repositories. Then blocks and names
compete for one budget of tokens, and what counts is the look-ups that are left.
"""

import pickle
import re
import sys
from pathlib import Path

import numpy as np

RIDGES = (30, 300, 3000, 30_000)
SHARES = (0.025, 0.05, 0.1, 0.2)
"""The first decides: it is what `auto` keeps by score, at its median price."""
MODELS = ("QUOTING", "NAMING")
RESAMPLES = 1000


def features(window, path):
    """For blocks, names and lines: [units, queries, heads of all layers]."""
    with np.load(path) as saved:
        weights, starts = np.exp(saved["logs"].astype(np.float32)), saved["starts"]
    weights = weights.reshape(len(weights), -1, len(starts))
    weights /= weights.mean(-1, keepdims=True)

    def pooled(holds):
        found = np.log(weights @ holds.T.astype(np.float32) / np.maximum(holds.sum(1), 1) + 1e-3)
        return np.moveaxis(found * holds.any(1), -1, 0).astype(np.float32)

    text, ends = "\n".join(window["lines"]), np.append(starts[1:], 10**9)
    line = np.searchsorted(np.cumsum([len(row) + 1 for row in window["lines"]]), starts, "right")
    block = np.array(window["block_of"])[line]
    names = np.zeros((len(window["names"]), len(starts)), bool)
    for n, name in enumerate(window["names"]):
        for match in re.finditer(rf"\b{name}\b", text):
            names[n] |= (starts < match.end()) & (ends > match.start())
    blocks = block == np.arange(len(window["QUOTING"]))[:, None]
    return pooled(blocks), pooled(names), pooled(line == np.arange(len(window["lines"]))[:, None])


def logistic(x, y, offset, weights, ridge):
    """The first column is the intercept's."""
    found, penalty = np.zeros(x.shape[1], np.float32), np.diag([1e-3] + [ridge] * (x.shape[1] - 1))
    for _ in range(20):
        chance = np.exp(-np.logaddexp(0, -(x @ found + offset)))
        curvature = (x.T * (weights * chance * (1 - chance)).astype(np.float32)) @ x + penalty
        step = np.linalg.solve(curvature, x.T @ (weights * (y - chance)).astype(np.float32) - penalty @ found)
        found += (step / max(np.abs(step).max(), 1)).astype(np.float32)
        if np.abs(step).max() < 1e-3:
            break
    return found


def held_out(x, y, offset, weights, repositories):
    """What the probe adds to each score, from a fit without that repository."""
    x = np.column_stack([np.ones(len(x)), (x - x.mean(0)) / (x.std(0) + 1e-6)]).astype(np.float32)
    added = np.zeros(len(x))
    for name in sorted(set(repositories)):
        rest = repositories != name
        others = sorted(set(repositories[rest]), key=lambda other: -y[repositories == other].sum())
        half = np.isin(repositories, others[::2])

        def loss(ridge, rest=rest, half=half):
            total = 0
            for train, test in ((rest & half, rest & ~half), (rest & ~half, rest & half)):
                z = x[test] @ logistic(x[train], y[train], offset[train], weights[train], ridge) + offset[test]
                total += weights[test] @ (np.logaddexp(0, z) - y[test] * z)
            return total

        found = logistic(x[rest], y[rest], offset[rest], weights[rest], min(RIDGES, key=loss))
        added[~rest] = x[~rest, 1:] @ found[1:]
    return added


class Units:
    """The blocks and then the names of all windows that were read."""

    def __init__(self, windows):
        def column(of):
            return np.concatenate([np.broadcast_to(of(w, model), len(w[model])) for model in MODELS for w in windows])

        self.is_name = column(lambda w, model: model == "NAMING")
        self.text = column(lambda w, model: w[f"{model} text"])
        self.sizes = column(lambda w, model: w[model][:, -2])
        self.shares = column(lambda w, model: w[model][:, -1])
        self.weights = column(lambda w, model: 1 / w["chance"])
        self.repositories = column(lambda w, model: w["repository"])
        self.sessions = np.unique(column(lambda w, model: w["session"]), return_inverse=True)[1]

    def left(self, scores, counts):
        """[resamples, SHARES]: the share of look-ups that is left, with that share of the tokens kept."""
        order, found = np.argsort(np.log(self.sizes) - scores), []
        sizes, shares, sessions = (
            (self.sizes * self.weights)[order],
            (self.shares * self.weights)[order],
            self.sessions[order],
        )
        for count in counts:
            kept, saved = np.cumsum(sizes * count[sessions]), np.cumsum(shares * count[sessions])
            found.append(1 - np.interp(np.array(SHARES) * kept[-1], kept, saved) / saved[-1])
        return np.array(found)

    def report(self, label, scores):
        count = self.sessions.max() + 1
        counts = [np.ones(count), *np.random.default_rng(0).multinomial(count, np.ones(count) / count, RESAMPLES)]
        left = self.left(scores, counts)
        fewer = 100 * (1 - left / self.left(self.text, counts))
        low, high = np.percentile(fewer[1:], [2.5, 97.5], axis=0)
        cells = (
            f"{a:.3f} {b:+.1f}% ({c:+.1f} to {d:+.1f})" for a, b, c, d in zip(left[0], fewer[0], low, high, strict=True)
        )
        print(f"{label:44}", " | ".join(cells), flush=True)

    def probed(self, x, power):
        """`power` 1 undoes the sampling in the fit; 0 gives each drawn unit the same say."""
        scores = self.text.copy()
        for part in (~self.is_name, self.is_name):
            weights = self.weights[part] ** power
            needed = (self.shares[part] > 0).astype(float)
            scores[part] += held_out(x[part], needed, self.text[part], weights, self.repositories[part])
        return scores

    def stacked(self, blocks, names):
        """Refit the scale of a probe that was fitted on other labels."""
        return self.probed(np.concatenate([blocks, names]), 1)


def load(folder):
    sample = pickle.loads(Path(folder, "sample.pkl").read_bytes())
    paths = [Path(folder, f"{n}.npz") for n in range(len(sample))]
    windows = [window for window, path in zip(sample, paths, strict=True) if path.exists()]
    paths = [path for path in paths if path.exists()]
    print(len(windows), "windows,", sum(int(np.load(path)["tokens"]) for path in paths), "tokens read")
    return windows, *map(np.concatenate, zip(*map(features, windows, paths), strict=True))


def by_lines(windows, lines, names):
    """Probes fitted on every line and name that the agent goes on to use, whether or not that is a look-up."""
    found = []
    for x, key in ((lines, "quoted"), (names, "used")):
        y = np.concatenate([w[key] for w in windows]).astype(float)
        repositories = np.repeat([w["repository"] for w in windows], [len(w[key]) for w in windows])
        found.append(held_out(x, y, np.full(len(y), np.log(y.mean())), np.ones(len(y)), repositories))
    blocks = []
    for window, scores in zip(windows, np.split(found[0], np.cumsum([len(w["lines"]) for w in windows])), strict=False):
        for index in range(len(window["QUOTING"])):
            own = scores[np.array(window["block_of"]) == index]
            blocks.append([own.mean(), own.max()] if len(own) else [0, 0])
    return np.array(blocks), np.column_stack([found[1], found[1]])


def main(folder):
    windows, blocks, names, lines = load(folder)
    units, x = Units(windows), np.concatenate([blocks, names])
    print(
        len(set(units.repositories)),
        "repositories,",
        units.sessions.max() + 1,
        "sessions,",
        units.shares.sum(),
        "look-ups",
    )
    print("look-ups left, and how many fewer than by text signals, at", SHARES, "of the tokens")
    units.report("text signals", units.text)
    units.report("probe, last token", units.probed(x[:, 0], 1))
    units.report("probe, last token, unweighted fit", units.probed(x[:, 0], 0))
    units.report("probe on lines, last token", units.stacked(*by_lines(windows, lines[:, 0], names[:, 0])))
    units.report("probe, whole question", units.probed(x[:, 1], 1))
    units.report("probe, whole question, unweighted fit", units.probed(x[:, 1], 0))
    units.report("probe on lines, whole question", units.stacked(*by_lines(windows, lines[:, 1], names[:, 1])))
    # A check that the fit can find a gain: one of the features is the answer, under noise.
    hinted = x[:, 0].copy()
    hinted[:, 0] = (units.shares > 0) + np.random.default_rng(0).normal(size=len(x))
    units.report("control: a planted signal", units.probed(hinted, 1))


if __name__ == "__main__":
    main(sys.argv[1])
