"""Time `spend`, without its replay and with it, against parsing the same JSON. Take its peak memory too.

    python benchmarks/spend_speed.py LOG... [--megabytes 1000] [--ccusage PROGRAM]

The logs, in JSON Lines, are copied in turn until they fill the size. Each copy gets ids of its own, so that all count.
ccusage is run offline on the same copies, so give it only logs of Claude Code.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from itertools import cycle
from pathlib import Path
from typing import NamedTuple

IDS = re.compile(rb'"(msg_|req_|toolu_|call_(?!id")|rs_)')
SESSIONS = re.compile(rb'"[0-9a-f]{8}(?=-[0-9a-f]{4}-)')
COMMANDS = re.compile(rb'("command": ?"|\\"cmd\\": ?\\")')


class Timing(NamedTuple):
    wall: float
    cpu: float
    """Seconds, those of child processes included."""
    mebibytes: float = 0
    """The peak memory of the largest process."""


def fill(folder, logs, size):
    """Write copies of the logs. Return how many, and their bytes."""
    contents = cycle([log.read_bytes() for log in logs])
    number = 0
    written = 0
    while written < size:
        number += 1
        data = IDS.sub(rb'"\g<1>%d_' % number, next(contents))
        data = SESSIONS.sub(rb"\g<0>%x" % number, data)
        # Or else each command would be parsed only once.
        data = COMMANDS.sub(rb"\1N=%d " % number, data)
        written += (folder / f"{number}.jsonl").write_bytes(data)
    return number, written


def time_parsing(folder):
    wall = time.perf_counter()
    cpu = time.process_time()
    for file in folder.iterdir():
        with file.open("rb") as lines:
            for line in lines:
                json.loads(line)
    return Timing(wall=time.perf_counter() - wall, cpu=time.process_time() - cpu)


def time_command(command, home):
    """Run a command that prints JSON, with nothing of the user's in reach. Return its timing and what it printed."""
    inherited = {name: os.environ[name] for name in ("PATH", "PYTHONPATH") if name in os.environ}
    started = time.perf_counter()
    child = subprocess.Popen(command, stdout=subprocess.PIPE, env=inherited | {"HOME": str(home)})
    printed = json.load(child.stdout)
    usage = os.wait4(child.pid, 0)[2]
    peak = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    return Timing(wall=time.perf_counter() - started, cpu=usage.ru_utime + usage.ru_stime, mebibytes=peak), printed


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("logs", type=Path, nargs="+")
    parser.add_argument("--megabytes", type=int, default=1000)
    parser.add_argument("--ccusage", metavar="PROGRAM")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as home:
        folder = Path(home, ".claude", "projects", "copies")
        folder.mkdir(parents=True)
        files, size = fill(folder, args.logs, args.megabytes * 10**6)
        spend = [sys.executable, "-m", "attncompress", "spend", folder, "--json"]
        timings = {"parsing the lines": time_parsing(folder)}
        timings["spend --sample 0"], report = time_command([*spend, "--sample", "0"], home)
        timings["spend"], _ = time_command(spend, home)
        if args.ccusage:
            timings["ccusage"], _ = time_command([args.ccusage, "daily", "--offline", "--json"], home)
    print(f"{size / 1e6:,.0f} MB, {files:,} files, {report['requests']:,} requests, {report['copied_requests']} copies")
    parsing, split, whole, *_ = timings.values()
    print(f"{'':20}wall s   CPU s     MiB")
    for name, timing in timings.items():
        print(f"{name:18}{timing.wall:8.1f}{timing.cpu:8.1f}{timing.mebibytes:8.0f}")
    print(f"Without the replay, times parsing: {split.wall / parsing.wall:.1f} wall, {split.cpu / parsing.cpu:.1f} CPU")
    print(f"With the replay, times without: {whole.wall / split.wall:.1f} wall, {whole.cpu / split.cpu:.1f} CPU")


if __name__ == "__main__":
    main()
