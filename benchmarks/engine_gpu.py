"""Time each turn of `paper` on recorded runs, with KV reuse and without. It downloads nothing.

The model has random weights in the shape of Qwen3-4B-Instruct-2507, which needs a GPU and 8 GB of temporary disk.
`--tiny` runs the same code on any machine.
"""

import argparse
from contextlib import ExitStack

import numpy as np
import torch

from attncompress.engine.hardware import choose_device
from benchmarks.engine_common import paper, random_model, runs_in
from tests.engine.tiny import FASTEST

QWEN3_4B = {
    "vocab_size": 151_936,
    "hidden_size": 2560,
    "intermediate_size": 9728,
    "num_hidden_layers": 36,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "head_dim": 128,
    "max_position_embeddings": 262_144,
    "tie_word_embeddings": True,
    "initializer_range": 0.02,
    "dtype": "bfloat16",
}


def turn_milliseconds(runs, **settings):
    """Of the turns that the model reads. Each ends by fetching its scores, so the device has finished."""
    with paper(**settings) as (compressor, reader):
        reader.tokens_per_second()  # warms the kernels up
        stats = [compressor.compress(request).stats for run in runs for request in run.requests()]
        print(reader.info(), reader.counters(), sep="\n")
    return np.array([each.seconds * 1000 for each in stats if each.model_tokens])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="+", help="runs, or folders of them")
    parser.add_argument("--tiny", action="store_true")
    parser.add_argument("--context", type=int)
    options = parser.parse_args()
    runs = list(runs_in(options.paths).values())
    medians = []
    with ExitStack() as stack:
        with choose_device("auto"):
            folder = stack.enter_context(random_model(runs, "qwen3", **FASTEST if options.tiny else QWEN3_4B))
        for reuse in (True, False):
            torch.cuda.empty_cache()
            times = turn_milliseconds(runs, scoring_model=folder, scoring_context=options.context, reuse=reuse)
            median, slowest = np.percentile(times, [50, 95])
            medians.append(median)
            print(f"reuse={reuse}: {len(times)} turns, median {median:.0f} ms, 95th percentile {slowest:.0f} ms")
    print(f"the median turn is {medians[1] / medians[0]:.1f} times faster with reuse")


if __name__ == "__main__":
    main()
