"""How well reading in windows agrees with reading the same history at once.

Each run is taken up to the last turn that fits the default context, and read again at a smaller one. Blocks are
those of the exact reading, so that only the scores differ.
"""

import argparse
from dataclasses import replace
from itertools import pairwise

import numpy as np

from attncompress.cuts.select import greedy
from attncompress.engine import LocalReader
from attncompress.engine.choice import DEMO_MODEL
from attncompress.history.turns import History
from attncompress.methods.paper import transcript, windows
from attncompress.methods.paper.blocks import by_perplexity
from attncompress.methods.paper.observer import Observer
from attncompress.methods.paper.schedule import RATIO
from attncompress.settings import load_settings
from benchmarks.engine_common import runs_in

TASK_CHARS = 800
FEWEST_TURNS = 6


def fitting(reader, history):
    """With a short opening and without very large outputs, which would leave room for little else."""
    turns = [turn for turn in history.turns if sum(output.tokens for output in turn.outputs) < 1000]
    for count in range(len(turns), FEWEST_TURNS - 1, -1):
        short = History("", history.task[:TASK_CHARS], turns[:count])
        parts = [*transcript.opening(short), *transcript.turns(short, 0, count, {})]
        if windows.tokens_in(reader, parts) <= reader.info().context:
            return renumbered(short)
    return None


def renumbered(history):
    turns = [
        replace(turn, outputs=[replace(output, slot=(number, output.slot[1])) for output in turn.outputs])
        for number, turn in enumerate(history.turns)
    ]
    return History(history.system, history.task, turns)


def block_scores(reader, history, outputs, blocks=None):
    observed = Observer(reader, "last", log_probs=blocks is None).observe(history, {o.slot for o in outputs}, {}, "")
    signals = [observed.signals(output.slot) for output in outputs]
    blocks = blocks or [by_perplexity(output, found, -2) for output, found in zip(outputs, signals, strict=True)]
    scores = [found.mean_attention(list(pairwise(parts.chars))) for found, parts in zip(signals, blocks, strict=True)]
    return np.concatenate(scores), blocks


def agreement(exact, windowed, blocks):
    """Spearman correlation, and the share of the exactly selected tokens that are selected again."""
    sizes = np.concatenate([parts.sizes for parts in blocks])
    first, second = (np.array(greedy(scores, sizes, RATIO * sizes.sum())) for scores in (exact, windowed))
    ranks = [scores.argsort().argsort() for scores in (exact, windowed)]
    return np.corrcoef(*ranks)[0, 1], sizes[first & second].sum() / sizes[first].sum()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="+")
    parser.add_argument("--context", type=int, default=1536)
    options = parser.parse_args()
    whole = LocalReader(load_settings(scoring_model=DEMO_MODEL))
    narrow = LocalReader(load_settings(scoring_model=DEMO_MODEL, scoring_context=options.context))
    for name, run in runs_in(options.paths).items():
        if history := fitting(whole, run.history):
            outputs = [output for output in history.outputs_in(0, len(history.turns) - 2) if output.text.strip()]
            exact, blocks = block_scores(whole, history, outputs)
            spearman, overlap = agreement(exact, block_scores(narrow, history, outputs, blocks)[0], blocks)
            print(f"{name}: {len(exact)} blocks, Spearman {spearman:.2f}, selection overlap {overlap:.2f}", flush=True)


if __name__ == "__main__":
    main()
