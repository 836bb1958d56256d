"""Time and memory of `paper` at ten times the history: a global refresh with nothing cached, on a tiny model.

Each size runs in a process of its own, so that it has its own peak. The small size is timed ten times over, on
different histories, so that both are exposed to the machine's noise for as long.
"""

import multiprocessing
import time

from benchmarks.engine_common import paper, peak_gb
from tests.engine.tiny import FASTEST, tiny_model
from tests.histories import build, log, run

TURNS = (20, 200)


def measure(folder, turns):
    repeats = max(TURNS) // turns
    tokens = seconds = 0
    for repeat in range(repeats):
        history = build([run("make check", log(40, f"job{repeat}{turn:03}")) for turn in range(turns + 2)])
        with paper(scoring_model=folder, device="cpu") as (compressor, _):
            started = time.process_time()
            tokens += compressor.compress(history).stats.model_tokens
            seconds += time.process_time() - started
    return tokens // repeats, seconds / repeats, peak_gb()


def main():
    results = []
    for turns in TURNS:
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            results.append(pool.apply(measure, (tiny_model(**FASTEST), turns)))
        print("{} turns: {} tokens read, {:.2f} CPU s, peak {:.2f} GB".format(turns, *results[-1]))
    ratios = (large / small for small, large in zip(*results, strict=True))
    print("ratios: tokens {:.1f}, time {:.1f}, peak memory {:.2f}".format(*ratios))


if __name__ == "__main__":
    main()
