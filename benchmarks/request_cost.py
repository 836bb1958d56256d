"""What a request with no edit costs in the library, beside parsing and writing its JSON.

python -m benchmarks.request_cost [--format chat] [--turns 400]
"""

import argparse
import json
import statistics
import tempfile
import time
from itertools import islice

from attncompress import Compressor
from benchmarks.proxy_delay import steps
from tests.proxy.harness import PATHS, body

TIMED_TURNS = 20


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--format", choices=PATHS, default="anthropic")
    parser.add_argument("--turns", type=int, default=400)
    given = parser.parse_args()
    session, times = list(islice(steps(0), given.turns)), {}
    with tempfile.TemporaryDirectory() as folder, Compressor(store=f"{folder}/s.db", recall="tool") as compressor:
        for turns in range(1, given.turns + 1):
            data = json.dumps(body(session[:turns], given.format))
            started = time.perf_counter()
            json.dumps(request := json.loads(data))
            parsed = time.perf_counter()
            if not compressor.compress(request).stats.edited:
                times[turns] = parsed - started, time.perf_counter() - parsed
    for last in (given.turns // 20, given.turns // 5, given.turns):
        timed = [pair for turns, pair in times.items() if last - TIMED_TURNS < turns <= last]
        plain, ours = (1000 * statistics.median(column) for column in zip(*timed, strict=True))
        print(f"{last} turns: {ours:.1f} ms, {ours / plain:.1f} times the {plain:.1f} ms of json.loads and json.dumps")


if __name__ == "__main__":
    main()
