"""Compress runs turn by turn with `paper`, check every cut, and report the peak memory."""

import argparse
import time
from contextlib import nullcontext

from benchmarks.engine_common import paper, peak_gb, random_model, runs_in
from tests.engine.tiny import FASTEST
from tests.paper.checks import replay_checked


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="+", help="runs, or folders of them")
    parser.add_argument("--model", default="tiny", help="a scoring model, or tiny for random weights")
    parser.add_argument("--context", type=int, help="scoring_context")
    parser.add_argument("--first", type=int, help="only this many first requests of each run")
    options = parser.parse_args()
    runs = runs_in(options.paths)
    model = random_model(runs.values(), **FASTEST) if options.model == "tiny" else nullcontext(options.model)
    with model as scoring_model:
        for name, run in runs.items():
            with paper(scoring_model=scoring_model, scoring_context=options.context) as (compressor, reader):
                started = time.process_time()
                stats = [result.stats for result in replay_checked(compressor, list(run.requests())[: options.first])]
                counters = reader.counters()
            print(
                f"{name}: {len(stats)} requests, {sum(s.windowed for s in stats)} windowed, "
                f"{sum(s.sent_tokens for s in stats) / sum(s.raw_tokens for s in stats):.2f} of the tokens sent, "
                f"{counters.model_tokens} read, {counters.reused_tokens} reused, {counters.kv_bytes >> 20} MB of KV, "
                f"{time.process_time() - started:.0f} CPU s",
                flush=True,
            )
    print(f"{len(runs)} runs without error; peak memory {peak_gb():.2f} GB")


if __name__ == "__main__":
    main()
