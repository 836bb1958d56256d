"""Replay conversations through a fleet while its parts are killed, and compare it with one undisturbed process.

`python -m tests.fleet.drill` prints a JSON report. It must be started by `harness.run_in_private`.
"""

import argparse
import asyncio
import json
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import httpx

from attncompress import Compressor, formats
from attncompress.cuts.numbering import PLAIN, numbering_of
from attncompress.cuts.render import NOTICE
from attncompress.history.text import digest, from_bytes
from tests import histories
from tests.engine.tiny import save_tiny_model
from tests.fleet import probes
from tests.fleet.harness import ROUTES, Fleet, recorded_runs, requests_of, wait_until
from tests.mock_provider import MockProvider
from tests.store.redis_server import RedisServer

TURNS_PER_FAULT = 3
FORKS = 24


@dataclass
class Exchange:
    phase: str
    format: str
    body: dict
    sent: dict | None = None
    failures: int = 0


class Drill:
    def __init__(self, runs, fleet, mock, redis):
        self.runs, self.fleet, self.redis = runs, fleet, redis
        self.exchanges, self.turn, self.holding = [], 0, False
        self.pool = ThreadPoolExecutor(FORKS)
        mock.script = self._provider

    def run(self, calm_turns):
        self._finish(self._start("calm", calm_turns))
        counts = {name: sum(values.values()) for name, values in self.fleet.metrics().items()}
        report = {name: counts.get(f"scorer_{name}_total", 0) for name in probes.KV_COUNTERS}
        report["requests_by_proxy"] = sorted(self.fleet.metrics()["requests_total"].values())
        scorers = self.fleet.metrics()["scorer_waiting"]
        self._kill_scorer()
        self._kill_proxy()
        self.redis.stop()
        self._finish(self._start("store down", TURNS_PER_FAULT))
        report["expand_while_down"] = self.fleet.client.get(f"/v1/expand/{min(self.markers())}").status_code
        self.redis.start()
        self._finish(self._start("store back", TURNS_PER_FAULT))
        self._overload()
        self.fleet.wait_for_all("scorer_waiting", after=scorers)
        report["refused"] = sum(self.fleet.metrics()["scorer_refused_total"].values())
        report["markers"] = len(self.markers())
        originals = self._originals()
        report["dead_markers"] = sum(self._expanded(marker) != originals[marker] for marker in self.markers())
        return report

    def markers(self):
        sent, raw = (json.dumps([getattr(each, part) for each in self.exchanges]) for part in ("sent", "body"))
        return set(NOTICE.findall(sent)) - set(NOTICE.findall(raw))

    def _kill_scorer(self):
        victim = self.fleet.replicas("scorer")[0]
        # Frozen first, so that calls are in flight on it when it dies.
        victim.suspend()
        running = self._start("scorer killed", TURNS_PER_FAULT)
        time.sleep(1)
        victim.kill()
        self._finish(running)

    def _kill_proxy(self):
        before, self.holding = self.fleet.metrics()["requests_total"], True
        count = len(self.exchanges) + len(self.runs)
        running = self._start("proxy killed", TURNS_PER_FAULT)
        wait_until(lambda: sum(each.sent is not None for each in self.exchanges) == count)
        self.fleet.replicas("proxy")[0].kill()
        self.holding = False
        self._finish(running)
        self.fleet.wait_for_all("requests_total", after=before)

    def _overload(self):
        """One conversation forks many times at once, each fork with a long new output for the model to read."""
        steps = [histories.run(f"make {n}", histories.log(40, f"old{n}")) for n in range(4)]

        def send(*last):
            self._send(
                "overload" if last else "before overload", "chat", {"messages": histories.build([*steps, *last])}
            )

        send()
        list(self.pool.map(send, [histories.run(f"try {n}", histories.log(80, f"fork{n}")) for n in range(FORKS)]))

    def _start(self, phase, turns):
        print(time.strftime("%X"), phase, file=sys.stderr)
        span = slice(self.turn, self.turn + turns)
        self.turn += turns

        def converse(format, bodies):
            for body in bodies[span]:
                self._send(phase, format, body)

        return [self.pool.submit(converse, *run) for run in self.runs]

    def _finish(self, running):
        for conversation in running:
            conversation.result()

    def _send(self, phase, format, body):
        exchange = Exchange(phase, format, {"model": "mock-model", **body})
        self.exchanges.append(exchange)
        while True:
            try:
                headers = {"x-exchange": str(id(exchange))}
                reply = self.fleet.client.post(ROUTES[format], json=exchange.body, headers=headers)
                if reply.status_code < 500:
                    assert reply.status_code == 200, reply.text
                    return
            except httpx.TransportError:
                pass
            exchange.failures += 1
            assert exchange.failures < 5, phase

    async def _provider(self, seen):
        exchange = next(each for each in self.exchanges if str(id(each)) == seen.headers["x-exchange"])
        # A retry that differs from its first try can match nothing.
        exchange.sent = seen.body if exchange.sent in (None, seen.body) else {}
        while self.holding:
            await asyncio.sleep(0.05)
        return "ok"

    def _originals(self):
        """By id, which for a view of a file may also cover the file's line numbers."""
        outputs = [o for each in self.exchanges for o in formats.parse(each.body, each.format).history.outputs]
        numbered = {digest((numbering_of(o) or PLAIN).stored_with(o.text)): o.text for o in outputs}
        return numbered | {output.id: output.text for output in outputs}

    def _expanded(self, marker):
        reply = self.fleet.client.get(f"/v1/expand/{marker}")
        return from_bytes(reply.content) if reply.status_code == 200 else None


def compare(exchanges, reference):
    """By phase: how many requests went as one process would have sent them, with only its earlier cuts, or neither."""
    phases = {each.phase: Counter() for each in exchanges}
    for each in exchanges:
        counts, options = phases[each.phase], {"format": each.format, "recall": "none"}
        ways = {"held": reference.hold}
        if each.phase != "store down":
            ways = {"compressed": reference.compress, **ways}
        trials = {name: send(each.body, dry_run=True, **options) for name, send in ways.items()}
        way = next((name for name, trial in trials.items() if trial.body == each.sent), None)
        counts["model_tokens"] += sum(trial.stats.model_tokens for trial in trials.values())
        result = ways.get(way, reference.hold)(each.body, **options)
        counts.update({way or "different": 1, "requests": 1, "failures": each.failures})
        counts.update(with_cuts=bool(result.cuts), edits=result.stats.edited)
    return phases


def synthetic_runs(count, turns):
    for n in range(count):
        steps = [histories.run(f"make {n}.{t}", histories.log(20, f"job{n}.{t}")) for t in range(turns + 1)]
        yield requests_of(histories.build(steps, histories.FORMATS[n % 3]), turns)


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--runs", help="a folder of recorded runs; default: synthetic ones")
    parser.add_argument("--conversations", type=int, default=3)
    parser.add_argument("--calm-turns", type=int, default=16)
    parser.add_argument("--method", default="paper")
    options = parser.parse_args()
    count, turns = options.conversations, options.calm_turns + 4 * TURNS_PER_FAULT
    runs = recorded_runs(options.runs, turns)[:count] if options.runs else list(synthetic_runs(count, turns))
    with tempfile.TemporaryDirectory() as scratch, RedisServer(scratch) as redis, MockProvider(bound=False) as mock:
        folder = Path(scratch)
        model = save_tiny_model(folder / "model", num_hidden_layers=1)
        settings = {"method": options.method, "scoring_model": model}
        # Left to itself, `auto` would not edit runs this short.
        settings |= {"rank_by": "attention", "edits": "always"} if options.method == "auto" else {}
        probes.lay_trap(folder)
        with Fleet(folder, mock.url, {**settings, "store": redis.url}) as fleet:
            fleet.wait_for_all("scorer_waiting")
            drill = Drill(runs, fleet, mock, redis)
            report = drill.run(options.calm_turns) | probes.while_running(fleet, mock)
            started = fleet.processes()
        report |= probes.afterwards(fleet, started)
        with Compressor(**settings, store=folder / "reference.db") as reference:
            report["phases"] = compare(drill.exchanges, reference)
    print(json.dumps(report))


if __name__ == "__main__":
    main()
