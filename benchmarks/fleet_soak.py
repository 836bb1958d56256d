"""Send many requests through a real fleet, and watch the memory of each of its processes. Linux only.

python -m benchmarks.fleet_soak [--requests 10000] [--method auto|paper]
"""

import argparse
import json
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil

from attncompress.store.base import DAY
from tests import histories
from tests.engine.tiny import save_tiny_model
from tests.fleet.harness import ROUTES, Fleet, run_in_private
from tests.mock_provider import MockProvider
from tests.store.redis_server import RedisServer

TURNS = 20
AGENTS = 8
SAMPLES = 10
WARM_SAMPLES = 2
FLAT = 1.05
# The store reaches its steady size within the run. Runs this short need "always" to be edited.
SETTINGS = {"store_days": 60 / DAY, "edits": "always"}


def converse(fleet, number):
    """A conversation that shares no output with any other. Returns how many of its requests failed."""
    format = histories.FORMATS[number % 3]
    logs = [
        histories.log(150 if turn == 1 else 10 if turn % 5 == 0 else 6, f"job{number}.{turn}") for turn in range(TURNS)
    ]
    steps = [histories.run(f"make part{turn}", log) for turn, log in enumerate(logs)]
    requests = histories.requests(steps, format, task=f"Fix fault {number}.")
    key = "input" if format == "responses" else "messages"
    bodies = ({"model": "mock-model", "max_tokens": 16, key: each} for each in requests)
    return sum(fleet.client.post(ROUTES[format], json=body).status_code != 200 for body in bodies)


def by_kind(fleet, redis, measure):
    kinds = {process: kind for kind in ("proxy", "scorer") for process in fleet.replicas(kind)}
    sums = Counter(redis=measure(psutil.Process(redis.process.pid)))
    for process in fleet.processes():
        sums[kinds.get(process, "ray")] += measure(process)
    return sums


def private_megabytes(process):
    return process.memory_full_info().uss / 2**20


def cpu_seconds(process):
    return sum(process.cpu_times()[:2])


def soak(fleet, redis, requests):
    batch, totals, failed = requests // SAMPLES // TURNS, [], 0
    started, cpu = time.monotonic(), by_kind(fleet, redis, cpu_seconds)
    for sample in range(SAMPLES):
        with ThreadPoolExecutor(AGENTS) as agents:
            failed += sum(agents.map(lambda n: converse(fleet, n), range(sample * batch, (sample + 1) * batch)))
        sizes = by_kind(fleet, redis, private_megabytes)
        totals.append(sizes.total())
        print((sample + 1) * batch * TURNS, "requests, MB:", json.dumps({k: round(v, 1) for k, v in sizes.items()}))
    counts = {name: sum(values.values()) for name, values in fleet.metrics().items()}
    cpu = by_kind(fleet, redis, cpu_seconds) - cpu
    growth = totals[-1] / totals[WARM_SAMPLES - 1]
    print(f"{failed} failed and {counts['failures_total']:.0f} fell back, in {time.monotonic() - started:.0f} s.")
    print(f"Tokens sent: {counts['sent_tokens_total'] / counts['raw_tokens_total']:.2f} of raw.")
    print(f"{counts['edits_total']:.0f} edits and {counts.get('scorer_readings_total', 0):.0f} readings.")
    print("CPU ms a request:", {k: round(v * 1000 / requests, 1) for k, v in cpu.items()})
    print(f"Memory at the end is {growth:.3f} times that after the first fifth (flat is at most {FLAT}).")
    return not failed and growth <= FLAT


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--requests", type=int, default=10_000)
    parser.add_argument("--method", default="auto")
    parser.add_argument("--inside", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if not options.inside:
        return run_in_private(["-u", "-m", __spec__.name, "--inside", *sys.argv[1:]]).returncode
    with tempfile.TemporaryDirectory() as scratch, RedisServer(scratch) as redis, MockProvider(record=False) as mock:
        settings = {"method": options.method, "store": redis.url, **SETTINGS}
        if options.method == "paper":
            model = save_tiny_model(Path(scratch) / "model", num_hidden_layers=1)
            settings |= {"scoring_model": model, "kv_budget_mb": 8}
        with Fleet(Path(scratch), mock.url, settings) as fleet:
            fleet.wait_for_all("scorer_waiting" if options.method == "paper" else "requests_total")
            return 0 if soak(fleet, redis, options.requests) else 1


if __name__ == "__main__":
    sys.exit(main())
