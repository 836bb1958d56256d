"""Measure what one conversation costs a fleet, on recorded runs, with the default method and a real Redis.

python -m benchmarks.fleet_sizing RUNS
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from attncompress import Compressor, formats
from attncompress.logs import read_log
from tests.fleet.harness import requests_of
from tests.store.redis_server import RedisServer

KV_BYTES_PER_TOKEN = 36 * 2 * 8 * 128 * 2
"""Qwen3-4B-Instruct-2507: layers, keys and values, KV heads, head size, bf16."""


def replay(runs, store):
    """[requests, 4]: history tokens, tokens new in the request, tokens sent, milliseconds of CPU."""
    rows = []
    with Compressor(store=store, recall="tool") as compressor:
        for format, bodies in runs:
            before = 0
            for body in bodies:
                started = time.process_time()
                stats = compressor.compress(body, format=format).stats
                spent = 1000 * (time.process_time() - started)
                rows.append((stats.raw_tokens, stats.raw_tokens - before, stats.sent_tokens, spent))
                before = stats.raw_tokens
        return np.array(rows), compressor.store.size()


def redis_totals(redis):
    cpu = redis.client.info("cpu")
    return np.array([redis.client.info("memory")["used_memory"], cpu["used_cpu_user"] + cpu["used_cpu_sys"]])


def main(folder):
    payloads = [read_log(path).payload for path in sorted(Path(folder).glob("*.json"))]
    histories = [formats.parse(payload, None).history for payload in payloads]
    runs = [requests_of(payload, len(history.turns)) for payload, history in zip(payloads, histories, strict=True)]
    with tempfile.TemporaryDirectory() as scratch, RedisServer(scratch) as redis:
        before = redis_totals(redis)
        rows, counted = replay(runs, redis.url)
        memory, cpu = redis_totals(redis) - before
    print(f"{len(runs)} runs, {len(rows)} requests. Tokens are estimated as bytes / 4.")
    for name, column in zip(("History tokens", "New tokens", "Tokens sent", "Compressor CPU ms"), rows.T, strict=True):
        print(f"{name} a request: mean {column.mean():.1f}, p95 {np.percentile(column, 95):.1f}")
    print(f"KV of a whole history, 4B model: mean {rows[:, 0].mean() * KV_BYTES_PER_TOKEN / 1e9:.2f} GB")
    print(f"Redis a conversation: {memory / len(runs) / 1e3:.0f} kB, counted as {counted / len(runs) / 1e3:.0f} kB")
    print(f"Redis CPU a request: {1000 * cpu / len(rows):.2f} ms")


if __name__ == "__main__":
    main(sys.argv[1])
