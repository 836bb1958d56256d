"""Time a cold call of `paper` against bare forward passes of the same model on the same tokens, logits included.

Cold means that the model is loaded, and that neither the KV cache nor the store knows the conversation.
"""

import argparse
import statistics
import subprocess
import sys
import time
from contextlib import contextmanager
from functools import partial
from itertools import count

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer
from transformers.utils import logging

from attncompress import formats
from attncompress.engine.encoding import Encoder
from attncompress.methods.paper import transcript
from benchmarks.engine_common import paper, runs_in
from tests.histories import build, run, small_steps

OUTPUTS = 3
HOPELESS = 2
"""A bare pass that takes this many times as long as the other is not run again."""


def seconds(work):
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


@contextmanager
def busy(processes):
    spinning = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in range(processes)]
    try:
        yield
    finally:
        for process in spinning:
            process.kill()
            process.wait()


def history_of(text, tokens, encoder):
    """Messages whose prompt has about this many tokens, and that prompt's ids."""

    def with_outputs(size):
        cuts = encoder.tokenize(text).starts[:: max(size // OUTPUTS, 1)][: OUTPUTS + 1]
        steps = [run(f"cat part{n}.py", text[cuts[n] : cuts[n + 1]]) for n in range(OUTPUTS)]
        messages = build([*steps, *small_steps(2)])
        history = formats.parse(messages).history
        parts = [*transcript.opening(history), *transcript.turns(history, 0, len(history.turns), {})]
        return messages, torch.from_numpy(encoder.encode(tuple(part.passage for part in parts)).ids).long()[None]

    return with_outputs(tokens - with_outputs(0)[1].shape[1] + OUTPUTS)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", help="its outputs are the text")
    parser.add_argument("--tokens", type=int, default=3100)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--busy", type=int, default=0, help="processes that compete for the cores")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--dtypes", nargs="+", default=["float32", "bfloat16"])
    options = parser.parse_args()
    (recorded,) = runs_in([options.run]).values()
    torch.set_num_threads(options.threads)
    logging.disable_progress_bar()
    with paper(device="cpu") as (compressor, reader), busy(options.busy), torch.inference_mode():
        name, owners = reader.info().name, map(str, count())
        text = "".join(output.text for output in recorded.history.outputs)
        messages, ids = history_of(text, options.tokens, Encoder(AutoTokenizer.from_pretrained(name)))

        def cold():
            assert compressor.compress(messages, owner=next(owners)).stats.model_tokens == ids.shape[1]

        bare = {
            dtype: partial(AutoModelForCausalLM.from_pretrained(name, dtype=dtype), ids, use_cache=False)
            for dtype in options.dtypes
        }
        print(f"{ids.shape[1]} tokens; the engine reads in {reader.info().dtype}")
        ratios = []
        for _ in range(options.rounds):
            ours, theirs = seconds(cold), {dtype: seconds(work) for dtype, work in bare.items()}
            fastest = min(theirs.values())
            ratios.append(ours / fastest)
            print(f"cold {ours:.1f} s", *(f"bare {dtype} {took:.1f} s" for dtype, took in theirs.items()), sep=", ")
            bare = {dtype: work for dtype, work in bare.items() if theirs[dtype] < HOPELESS * fastest}
    print(f"median ratio {statistics.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})")


if __name__ == "__main__":
    main()
