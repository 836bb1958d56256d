"""Time `paper` with the real model on five turns of a long run, with KV reuse and without.

The turns are every second one of a ten-turn cycle, from one global refresh to the next. The refreshes themselves are
left out: without reuse, each reads the whole history, which takes minutes on a CPU.
"""

import argparse
import time

from attncompress.cuts.decision import Decision
from attncompress.engine import LocalReader
from attncompress.engine.choice import DEMO_MODEL
from attncompress.methods.paper.schedule import build
from attncompress.settings import load_settings
from benchmarks.engine_common import context_of, runs_in


def timed(method, context):
    started = time.process_time()
    decision = method(context)
    return decision.cuts, context.stats, time.process_time() - started


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run")
    parser.add_argument("--archive", type=int, default=30, help="turns in the archive; the middle of a 60-turn run")
    options = parser.parse_args()
    (run,) = runs_in([options.run]).values()
    settings = [load_settings(method="paper", scoring_model=DEMO_MODEL, reuse=reuse) for reuse in (True, False)]
    reusing, rereading = (build(each, LocalReader(each)) for each in settings)
    totals = [0.0, 0.0]
    for recent in range(10):
        history = run.history.until(options.archive + recent + settings[0].tail)
        # Such a history is read in windows, which hold raw text, so the archive's cuts are not needed. The first
        # request stands in for the refresh: it puts the archive's last stretch in the KV cache.
        before = Decision(state={"paper_archive": options.archive if recent else options.archive - 1})
        fast_cuts, fast, fast_seconds = timed(reusing, context_of(history, settings[0], before))
        assert fast.windowed or not fast.model_tokens, "the run is too short"
        if recent % 2:
            slow_cuts, slow, slow_seconds = timed(rereading, context_of(history, settings[1], before))
            totals = [totals[0] + fast_seconds, totals[1] + slow_seconds]
            print(
                f"turn {len(history.turns)}: {fast.model_tokens} tokens in {fast_seconds:.1f} CPU s with reuse, "
                f"{slow.model_tokens} in {slow_seconds:.1f} without, same cuts: {fast_cuts == slow_cuts}",
                flush=True,
            )
    print(f"reuse takes {totals[1] / totals[0]:.2f} times less time")


if __name__ == "__main__":
    main()
