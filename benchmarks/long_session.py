"""A very long session through the proxy when it is first seen, and then what each request costs in the library.

python -m benchmarks.long_session [--format chat] [--turns 4000] [--model claude-opus-5-5]
"""

import argparse
import json
import statistics
import tempfile
import time
from dataclasses import replace
from itertools import islice

from attncompress import Compressor
from attncompress.proxy import ProxyConfig, proxy_settings, running
from attncompress.proxy.rewrite import TIMEOUT_SECONDS
from benchmarks.proxy_delay import steps
from tests.histories import new_task
from tests.mock_provider import MockProvider
from tests.proxy.harness import MODELS, PATHS, Proxy, body

TASK_TURNS = 40
TIMED_TURNS = 30


def session(turns):
    for turn, step in enumerate(islice(steps(0), turns), 1):
        yield replace(step, thinking=True) if turn % TASK_TURNS else new_task(f"Now do part {turn}.", thinking=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--format", choices=PATHS, default="anthropic")
    parser.add_argument("--turns", type=int, default=4000)
    parser.add_argument("--model")
    given = parser.parse_args()
    history = list(session(given.turns + TIMED_TURNS))

    def request(turns):
        return json.dumps(body(history[:turns], given.format, model=given.model or MODELS[given.format]))

    with (
        tempfile.TemporaryDirectory() as folder,
        MockProvider(bound=False) as mock,
        Compressor(**proxy_settings(store=f"{folder}/s.db")) as compressor,
    ):
        with running(compressor, ProxyConfig(upstream=mock.url)) as server, Proxy(server.url) as client:
            data = request(given.turns)
            started = time.perf_counter()
            client.post(PATHS[given.format], content=data).raise_for_status()
            seconds = time.perf_counter() - started
        print(f"First seen: {seconds:.1f} s, {seconds / TIMEOUT_SECONDS:.2f} times the proxy's time limit.")
        print(f"{len(data) / 1e6:.1f} MB came, and {mock.requests[-1].usage.total:,} tokens were sent.")

        times = []
        for turns in range(given.turns + 1, given.turns + TIMED_TURNS):
            data = request(turns)
            started = time.perf_counter()
            json.dumps(parsed := json.loads(data))
            between = time.perf_counter()
            if not compressor.compress(parsed).stats.edited:
                times.append((between - started, time.perf_counter() - between))
    plain, ours = (1000 * statistics.median(column) for column in zip(*times, strict=True))
    print(f"With no edit: {ours:.1f} ms, {ours / plain:.2f} times the {plain:.1f} ms of json.loads and json.dumps.")


if __name__ == "__main__":
    main()
