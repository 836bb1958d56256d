"""Is the hold-out's test sound? Split recorded sessions at random, with no treatment and with a known one.

Each session is counted as the proxy counts one in shadow, from its recorded requests and usage.

    python -m benchmarks.holdout_check SESSIONS
"""

import argparse
import math
import random
from collections import Counter
from dataclasses import replace
from pathlib import Path

from attncompress.lab.bench.corpus import load_sessions
from attncompress.replay.parallel import in_parallel
from attncompress.replay.play import scratch_compressor
from attncompress.replay.recorded import Recorded
from attncompress.replay.run import Run
from attncompress.settings import load_settings
from attncompress.stats.arms import Place
from attncompress.stats.comparison import Comparison, sessions_to_see
from attncompress.stats.counter import Exchange, RequestCounter
from attncompress.stats.intervals import Sample, difference, log_ratio
from attncompress.stats.trial import trial_counts, trial_sessions
from attncompress.store.base import Tally

SIZES = (20, 50, 100)
SAVINGS = (0.1, 0.2, 0.3, 0.5)
MORE_REREADS = (1, 2, 4)
ERRORS_TO_SEE = 2.8
"""A change of this many standard errors leaves zero out of a 95% interval in four trials of five."""
LOOK_EVERY = 5


def counts_of(session):
    """The counts of one recorded session. Each stretch between its compactions is sent as the client sent it."""
    headers = {"x-session-id": "recorded-session"}
    runs = [Run.of(log) for log in session.logs]
    settings = load_settings(recall="tool", cache_lifetime=Recorded(runs[0]).lifetime)
    with scratch_compressor(settings, None) as compressor:
        counter = RequestCounter(compressor, shadow=True)
        for run in runs:
            recorded = Recorded(run)
            for turn in filter(run.is_counted, range(len(run.history.turns))):
                at = 1 + recorded.times[turn]
                options = {"model": run.model_at(turn), "format": run.format, "kind": run.kind, "at": at}
                result = compressor.compress(run.body(turn), **options)
                usage = recorded.usages[turn]
                counter.count(Exchange(owner="", arrived=at, result=result, headers=headers, usage=usage))
        return counter.run().totals


def as_trial(counts):
    """The sessions that these counts make, one each, all in the held-out arm."""
    places = (Place(is_held_out=True, session=str(number), share=0.5) for number in range(len(counts)))
    return trial_sessions(Tally("", "", trial_counts(place, one)) for place, one in zip(places, counts, strict=True))


def split(sessions, pick, saving=0.0):
    """The sessions, each in an arm by chance. Those that are cut cost this share less."""
    return [
        one if pick.random() < 0.5 else replace(one, held_out=False, paid_usd=one.paid_usd * (1 - saving))
        for one in sessions
    ]


def coverage(sessions, size, splits):
    """For each rate, the share of random splits of `size` sessions whose interval covers zero."""
    pick = random.Random(size)
    covered = Counter()
    given = Counter()
    for _ in range(splits):
        for row in Comparison(split(pick.sample(sessions, size), pick)).rows:
            if row.low is not None:
                given[row.label] += 1
                covered[row.label] += row.low <= 0 <= row.high
    return {label: covered[label] / count for label, count in given.items()}


def false_verdicts(sessions, splits):
    """The share of trials with no treatment that ever get a verdict, if one looks after every few sessions."""
    pick = random.Random(0)
    wrong = 0
    for _ in range(splits):
        trial = split(pick.sample(sessions, len(sessions)), pick)
        looks = range(LOOK_EVERY, len(trial) + 1, LOOK_EVERY)
        wrong += any(Comparison(trial[:seen]).verdict != "too early" for seen in looks)
    return wrong / splits


def power(sessions, size, saving, splits):
    """The share of trials that say "it helps". Sessions are drawn with replacement, so `size` may be any number."""
    pick = random.Random(size)
    trials = (split(pick.choices(sessions, k=size), pick, saving) for _ in range(splits))
    return sum(Comparison(trial).verdict == "helps" for trial in trials) / splits


def error_of_one(sessions, amount):
    """One session's standard error for the logarithm of an amount per prompt."""
    samples = [Sample(getattr(one, amount), one.prompts) for one in sessions]
    return log_ratio(samples, samples).error * math.sqrt(len(samples) / 2)


def report(counts, splits):
    sessions = as_trial(counts)
    requests = sum(one["requests"] for one in counts)
    print(f"{len(sessions)} sessions, {sum(one.prompts for one in sessions):,.0f} prompts, {requests:,.0f} requests")
    for sign in ("rereads", "plain_rereads", "failed_edits", "markers_written"):
        print(f"{sign} per 100 requests, with nothing cut: {100 * sum(one[sign] for one in counts) / requests:.2f}")

    sizes = [*(size for size in SIZES if size < len(sessions)), len(sessions)]
    by_size = [coverage(sessions, size, splits) for size in sizes]
    print(f"\n{'Intervals that cover zero, at':36}", *(f"{size:6}" for size in sizes))
    for label in by_size[-1]:
        print(f"{label:36}", *(f"{shares.get(label, math.nan):6.1%}" for shares in by_size))
    print(f"\nAny verdict, looking every {LOOK_EVERY} sessions: {false_verdicts(sessions, splits // 2):.1%}")

    spread = error_of_one(sessions, "paid_usd")
    print(f"\nOne session's standard error for log dollars per prompt: {spread:.2f}")
    for saving in SAVINGS:
        size = round(sessions_to_see(saving, 2 * spread))
        found = power(sessions, size, saving, splits // 10)
        print(f"A saving of {saving:.0%} takes {size:,} sessions, and is then found in {found:.0%} of trials")

    samples = [Sample(100 * one.rereads, one.requests) for one in sessions]
    spread = difference(samples, samples, event=100).error * math.sqrt(len(samples) / 2)
    for more in MORE_REREADS:
        size = round((ERRORS_TO_SEE * 2 * spread / more) ** 2)
        print(f"{more} more rereads per 100 requests take {size:,} sessions")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="+", type=Path, help="sessions, or folders of them")
    parser.add_argument("--splits", type=int, default=2000)
    parser.add_argument("--jobs", type=int, default=2)
    options = parser.parse_args()
    sessions = load_sessions(options.paths, None, print)
    report([counts for _, counts in in_parallel(counts_of, sessions, processes=options.jobs)], options.splits)


if __name__ == "__main__":
    main()
