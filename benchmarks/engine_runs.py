"""Compress runs turn by turn with `paper`: check every cut, and count the tokens that KV reuse saves.

The baseline, `reuse=false`, is counted and not run: it reads every token of every prompt.
"""

import argparse
import time
from contextlib import nullcontext

from benchmarks.engine_common import paper, peak_gb, random_model, runs_in
from tests.engine.tiny import FASTEST
from tests.paper.checks import replay_checked

LONGEST_CONTEXT = 262_144


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="+", help="runs, or folders of them")
    parser.add_argument("--model", default="tiny", help="a scoring model, or tiny for random weights")
    parser.add_argument("--context", type=int, help=f"scoring_context; the tiny model takes {LONGEST_CONTEXT}")
    parser.add_argument("--last", type=int, default=0, help="only this many last requests of each run")
    options = parser.parse_args()
    runs = runs_in(options.paths)
    tiny = options.model == "tiny"
    model = random_model(runs.values(), **FASTEST, max_position_embeddings=LONGEST_CONTEXT) if tiny else None
    read = baseline = 0
    with model or nullcontext(options.model) as scoring_model:
        for name, run in runs.items():
            with paper(scoring_model=scoring_model, scoring_context=options.context) as (compressor, reader):
                started = time.process_time()
                stats = [result.stats for result in replay_checked(compressor, list(run.requests())[-options.last :])]
                counters = reader.counters()
            read, baseline = read + counters.model_tokens, baseline + counters.model_tokens + counters.reused_tokens
            print(
                f"{name}: {len(stats)} requests, {sum(s.windowed for s in stats)} windowed, "
                f"{sum(s.sent_tokens for s in stats) / sum(s.raw_tokens for s in stats):.2f} of the tokens sent, "
                f"{counters.model_tokens} read, {counters.reused_tokens} reused, "
                f"{time.process_time() - started:.0f} CPU s",
                flush=True,
            )
    print(f"{len(runs)} runs: {read} tokens read, {baseline} without reuse, {baseline / read:.2f} times as many")
    print(f"peak memory {peak_gb():.2f} GB")


if __name__ == "__main__":
    main()
