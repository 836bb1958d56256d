"""Count the tokens that go through the scoring model in `paper`, with KV reuse and without.

The window holds every run, as the authors' does. The baseline is counted and not run: it reads all of every prompt.
The schedule, the KV cache and the demo model's tokenizer are the real ones. Weights and log-probabilities are random,
which changes which blocks are kept but not the budget.
"""

import argparse
import tempfile
from dataclasses import replace

import numpy as np
from transformers import AutoTokenizer

from attncompress.cuts.decision import Decision
from attncompress.engine import LocalReader
from attncompress.engine.choice import DEMO_MODEL
from attncompress.methods.paper.schedule import build
from attncompress.settings import load_settings
from benchmarks.engine_common import context_of, runs_in
from tests.engine.tiny import FASTEST, save_tiny_model

CONTEXT = 262_144


class WithoutLogits(LocalReader):
    """With one layer and no log-probabilities, a reading takes time in proportion to its tokens."""

    def read(self, prompt):
        reading = super().read(replace(prompt, log_probs=False))
        return replace(reading, log_probs=-np.random.default_rng(0).exponential(size=len(reading.starts)))


def count(history, settings):
    reader = WithoutLogits(settings)
    method, decision = build(settings, reader), Decision()
    for turns in range(len(history.turns)):
        context = context_of(history.until(turns), settings, decision)
        decision = method(context)
        assert not context.stats.windowed
    counters = reader.counters()
    return counters.model_tokens, counters.model_tokens + counters.reused_tokens


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="+", help="runs, or folders of them")
    runs = runs_in(parser.parse_args().paths)
    with tempfile.TemporaryDirectory() as folder:
        tokenizer = AutoTokenizer.from_pretrained(DEMO_MODEL)
        save_tiny_model(folder, tokenizer=tokenizer, max_position_embeddings=CONTEXT, **FASTEST)
        settings = load_settings(method="paper", scoring_model=folder, scoring_context=CONTEXT, device="cpu")
        counts = np.array([count(run.history, settings) for run in runs.values()])
    (read, baseline), ratios = counts.sum(axis=0), counts[:, 1] / counts[:, 0]
    print(f"{len(runs)} runs: {read:,} tokens with reuse and {baseline:,} without: {baseline / read:.2f} times fewer")
    print(f"by run: least {ratios.min():.1f}, median {np.median(ratios):.1f}, most {ratios.max():.1f}")


if __name__ == "__main__":
    main()
