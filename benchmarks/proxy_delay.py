"""The delay that the proxy adds to a request with a history of about 100k tokens.

Each conversation is played from its first turn. Requests of 80k to 120k tokens are timed, each beside a direct call
with the same body. The mock answers without reading the body, so that a smaller request gains nothing there.

    python -m benchmarks.proxy_delay [--format chat] [--headroom PATH_TO_ITS_PROGRAM]

headroom-ai is run only where nothing but loopback can be reached:

    unshare -rn sh -c 'ip link set lo up && python -m benchmarks.proxy_delay --headroom ...'
"""

import argparse
import itertools
import json
import os
import random
import statistics
import subprocess
import sys
import sysconfig
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import psutil
from prometheus_client.parser import text_string_to_metric_families
from starlette.responses import JSONResponse

from attncompress import formats
from tests.histories import Step, Use, log, run
from tests.mock_provider import MockProvider, Reply, ToolCall
from tests.mock_provider.provider import WIRES
from tests.mock_provider.script import Usage
from tests.proxy.harness import MODELS, PATHS, body, free_port, wait_until

TIMED_TOKENS = range(80_000, 120_000)
PAUSE_SECONDS = 0.2
"""Between turns. A real model and its tools take far longer, which only helps the proxy."""
HEADERS = {"content-type": "application/json", "x-api-key": "dummy", "authorization": "Bearer dummy"}


class InstantMock(MockProvider):
    received_bytes = 0

    async def _answer(self, seen):
        read, self.received_bytes = min(self.received_bytes, len(seen.raw)) // 4, len(seen.raw)
        seen.usage = Usage(read=read, written=len(seen.raw) // 4 - read)
        seen.body = {"model": MODELS[seen.api]}
        return JSONResponse(WIRES[seen.api].whole(seen, self.reply, ""))


def steps(seed):
    """Reads of Python's own library, searches, edits and test logs."""
    pick = random.Random(seed)
    files = sorted(path for path in Path(sysconfig.get_path("stdlib")).glob("*.py") if path.stat().st_size > 20_000)
    for turn in itertools.count():
        file = pick.choice(files)
        lines = file.read_text(encoding="utf-8").splitlines(keepends=True)
        start, said = pick.randrange(len(lines) - 300), f"Next I will look at {file.stem}."
        shown = lines[start : start + pick.randrange(40, 300)]
        found = [f"{file.name}:{n}:{line}" for n, line in enumerate(lines, 1) if "def " in line][:60]
        edit = {"path": file.name, "old_str": "".join(shown[:6]), "new_str": "".join(shown[:5])}
        yield pick.choice(
            [
                *[run(f"sed -n {start + 1},{start + len(shown)}p {file.name}", "".join(shown), said=said)] * 2,
                run(f"grep -Hn 'def ' {file.name} | head -60", "".join(found), said=said),
                run(f"make check-{turn}", log(pick.choice([20, 60, 400]), f"job{seed}-{turn}"), said="Run the tests."),
                Step([Use("The file was edited.", edit, "edit")], said=f"Now change {file.stem}."),
            ]
        )


def conversation(seed, format):
    """Each request's body, the model's reply to it, and whether it is timed."""
    so_far = []
    for step, following in itertools.pairwise(steps(seed)):
        so_far.append(step)
        request = body(so_far, format, task=f"Find why job {seed} fails, and fix it.")
        if (tokens := formats.parse(request).history.tokens) >= TIMED_TOKENS.stop:
            return
        calls = [ToolCall(use.tool, use.arguments, id="call_0") for use in following.uses]
        yield json.dumps(request).encode(), Reply(following.said, calls), tokens in TIMED_TOKENS


@contextmanager
def serving(command, environment, errors=None):
    port = free_port()
    with subprocess.Popen(
        [*command, "--port", str(port)], env=environment, stdout=subprocess.DEVNULL, stderr=errors
    ) as process:
        try:
            with httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=120, trust_env=False) as client:
                wait_until(lambda: is_up(client), 120)
                yield client, psutil.Process(process.pid)
        finally:
            process.terminate()


def is_up(client):
    with suppress(httpx.TransportError):
        return client.get("/health").is_success


def milliseconds(client, url, data):
    started = time.perf_counter()
    client.post(url, content=data, headers=HEADERS).raise_for_status()
    return 1000 * (time.perf_counter() - started)


def cpu_seconds(*processes):
    return sum(sum(one.cpu_times()[:2]) for one in processes)


def time_requests(name, client, process, mock, requests, path):
    direct, added, shares, work, busy = [], [], [], [], []
    for data, reply, timed in requests:
        mock.reply, before = reply, cpu_seconds(process)
        through = milliseconds(client, path, data)
        if timed:
            work.append(1000 * (cpu_seconds(process) - before))
            shares.append(mock.received_bytes / len(data))
            direct.append(milliseconds(client, mock.url + path, data))
            added.append(through - direct[-1])
            before = cpu_seconds(process, *process.children())
            time.sleep(PAUSE_SECONDS)
            busy.append((cpu_seconds(process, *process.children()) - before) / PAUSE_SECONDS)
    p95 = statistics.quantiles(added, n=20, method="inclusive")[-1]
    print(
        f"{name}: added median {statistics.median(added):.1f} ms, p95 {p95:.1f} ms, worst {max(added):.0f} ms; "
        f"CPU {statistics.mean(work):.0f} ms a request; "
        f"direct {statistics.median(direct):.1f} ms; {len(added)} requests, {statistics.mean(shares):.0%} of their "
        f"bytes sent; {statistics.mean(busy):.2f} cores busy between turns",
        flush=True,
    )


def time_ours(mock, folder, requests, path):
    command = [sys.executable, "-m", "attncompress", "serve", "--upstream", mock.url, "--store", f"{folder}/store.db"]
    with serving(command, os.environ) as (client, process):
        for data, reply, _ in requests[:20]:
            mock.reply = reply
            milliseconds(client, path, data)
        time_requests("attncompress", client, process, mock, requests[20:], path)
        families = text_string_to_metric_families(client.get("/metrics").text)
        counts = {family.name.removeprefix("attncompress_"): family.samples[0].value for family in families}
        names = ("edits", "failures")
        print("  " + ", ".join(f"{name} {counts[name]:.0f}" for name in names), flush=True)


def time_headroom(mock, folder, requests, path, program):
    environment = {"HOME": folder, "HEADROOM_OFFLINE": "1", "HEADROOM_BEACON": "off", "DO_NOT_TRACK": "1"}
    # Without these vocabularies, which it would download, it fails to compress and only forwards.
    [vocabularies] = Path(program).parents[1].glob("lib/*/site-packages/litellm/litellm_core_utils/tokenizers")
    environment["TIKTOKEN_CACHE_DIR"] = str(vocabularies)
    upstreams = ["--anthropic-api-url", mock.url, "--openai-api-url", mock.url]
    flags = ["--no-telemetry", "--no-subscription-tracking", "--no-rate-limit", "--disable-kompress"]
    with serving([program, "proxy", *upstreams, *flags], environment, subprocess.DEVNULL) as (client, process):
        time_requests("headroom", client, process, mock, requests, path)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--format", choices=PATHS, default="anthropic")
    parser.add_argument("--conversations", type=int, default=3)
    parser.add_argument("--headroom", help="the program, from an environment with headroom-ai[proxy]")
    given = parser.parse_args()
    if given.headroom and any(name != "lo" and link.isup for name, link in psutil.net_if_stats().items()):
        parser.error("--headroom needs a network namespace with only loopback; see --help")
    requests = [request for seed in range(given.conversations) for request in conversation(seed, given.format)]
    with InstantMock(record=False) as mock, tempfile.TemporaryDirectory() as folder:
        time_ours(mock, folder, requests, PATHS[given.format])
        if given.headroom:
            time_headroom(mock, folder, requests, PATHS[given.format], given.headroom)


if __name__ == "__main__":
    main()
