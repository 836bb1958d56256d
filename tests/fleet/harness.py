"""Run `attncompress serve --replicas 2` for real, where nothing but loopback can be reached."""

import os
import shutil
import socket
import subprocess
import sys
import time
from collections import defaultdict
from pathlib import Path

import httpx
import psutil
from prometheus_client.parser import text_string_to_metric_families

from attncompress import formats
from attncompress.logs import read_log
from tests.store.redis_server import free_port

ROOT = Path(__file__).parents[2]
TOKEN = "fleet-test-token-0123456789"
REPLICAS = 2
ROUTES = {"chat": "/v1/chat/completions", "responses": "/v1/responses", "anthropic": "/v1/messages"}

# With process ids of its own too, so that whatever is left in it ends when its first process does.
_PRIVATE = ["unshare", "--map-root-user", "--net", "--pid", "--mount-proc", "--kill-child"]
_PRIVATE += ["sh", "-c", 'ip link set lo up && "$@"', "sh"]


def can_be_private():
    return bool(shutil.which("unshare")) and subprocess.run([*_PRIVATE, "true"], capture_output=True).returncode == 0


def is_private():
    return [name for _, name in socket.if_nameindex() if psutil.net_if_stats()[name].isup] == ["lo"]


def run_in_private(arguments, **options):
    """Run Python with these arguments in a network of its own."""
    variables = {"PATH": os.environ["PATH"], "OMP_NUM_THREADS": "1", "HF_HUB_OFFLINE": "1"}
    variables["ATTNCOMPRESS_CONFIG"] = os.devnull
    return subprocess.run([*_PRIVATE, sys.executable, *map(str, arguments)], cwd=ROOT, env=variables, **options)


def wait_until(condition, seconds=300):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, f"gave up waiting after {seconds} s"
        time.sleep(0.5)


def requests_of(payload, turns):
    """The format of a run, and its first requests, each one turn longer than the last."""
    request = formats.parse(payload, None)
    ends = [turn.start for turn in request.history.turns[1 : turns + 1]]
    key = "input" if request.format == "responses" else "messages"
    return request.format, [{"model": "mock-model", "max_tokens": 16, key: request.messages[:end]} for end in ends]


def recorded_runs(folder, turns):
    """Those that are long enough, the smallest first."""
    runs = [requests_of(read_log(path).payload, turns) for path in sorted(Path(folder).glob("*.json"))]
    return sorted((run for run in runs if len(run[1]) == turns), key=lambda run: len(str(run[1][-1])))


class Fleet:
    def __init__(self, folder, upstream, settings):
        assert is_private(), "start Ray only through run_in_private"
        self.port, self.output = free_port(), folder / "output.txt"
        self.client = httpx.Client(base_url=f"http://127.0.0.1:{self.port}/t/{TOKEN}", timeout=240)
        variables = {f"ATTNCOMPRESS_{name.upper()}": str(value) for name, value in settings.items()}
        variables |= {"ATTNCOMPRESS_TOKENS": TOKEN, "HOME": str(folder)}
        # -P leaves the current folder off the import path, as the installed command does.
        command = [sys.executable, "-P", "-m", "attncompress", "serve", "--replicas", str(REPLICAS)]
        command += ["--port", str(self.port), "--upstream", upstream]
        with self.output.open("w") as output:
            self.process = psutil.Popen(command, cwd=folder, env=os.environ | variables, stdout=output, stderr=output)

    def __enter__(self):
        wait_until(self._answers)
        return self

    def __exit__(self, *_):
        self.process.terminate()
        self.process.wait(120)
        self.client.close()

    def processes(self):
        return [self.process, *self.process.children(recursive=True)]

    def replicas(self, deployment):
        title = f"ServeReplica:attncompress:{deployment}"
        return [process for process in self.processes() if title in " ".join(_command_of(process))]

    def metrics(self):
        """By name, then by replica."""
        found = defaultdict(dict)
        for family in text_string_to_metric_families(self.client.get("/metrics").raise_for_status().text):
            for sample in family.samples:
                found[sample.name.removeprefix("attncompress_")][sample.labels["replica"]] = sample.value
        return found

    def wait_for_all(self, metric, after=None):
        """Until every replica reports this metric, and they are not those that `after` names."""
        wait_until(lambda: len(now := self.metrics()[metric]) == REPLICAS and now.keys() != (after or {}).keys())

    def _answers(self):
        assert self.process.poll() is None, self.output.read_text()
        try:
            return self.client.get("/health").status_code == 200
        except httpx.TransportError:
            return False


def _command_of(process):
    try:
        return process.cmdline()
    except psutil.NoSuchProcess:
        return []
