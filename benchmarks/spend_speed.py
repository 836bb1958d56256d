"""Time `spend`'s split against parsing the same JSON, and take its peak memory.

    python benchmarks/spend_speed.py LOG... [--megabytes 1000]

The logs, in JSON Lines, are copied in turn until they fill the size. Each copy gets ids of its own, so that all count.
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

IDS = re.compile(rb'"(msg_|req_|toolu_|call_(?!id")|rs_)')
SESSIONS = re.compile(rb'"[0-9a-f]{8}(?=-[0-9a-f]{4}-)')
COMMANDS = re.compile(rb'("command": ?"|\\"cmd\\": ?\\")')


def fill(folder, logs, size):
    number, written, contents = 0, 0, cycle([log.read_bytes() for log in logs])
    while written < size:
        number, data = number + 1, next(contents)
        data = SESSIONS.sub(rb"\g<0>%x" % number, IDS.sub(rb'"\g<1>%d_' % number, data))
        # Or else each command would be parsed only once.
        written += (folder / f"{number}.jsonl").write_bytes(COMMANDS.sub(rb"\1N=%d " % number, data))
    return number, written


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("logs", type=Path, nargs="+")
    parser.add_argument("--megabytes", type=int, default=1000)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        files, size = fill(Path(folder), args.logs, args.megabytes * 10**6)
        start = time.process_time()
        for file in Path(folder).iterdir():
            with file.open("rb") as lines:
                for line in lines:
                    json.loads(line)
        parsing = time.process_time() - start
        command = [sys.executable, "-m", "attncompress", "spend", folder, "--json", "--sample", "0"]
        child = subprocess.Popen(command, stdout=subprocess.PIPE)
        report = json.load(child.stdout)
        usage = os.wait4(child.pid, 0)[2]
    split, peak = usage.ru_utime + usage.ru_stime, usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    print(f"{size / 1e6:,.0f} MB, {files:,} files, {report['requests']:,} requests, {report['copied_requests']} copies")
    print(f"CPU seconds: JSON {parsing:.1f}, spend {split:.1f}, {split / parsing:.1f} times. Peak {peak:.0f} MiB.")


if __name__ == "__main__":
    main()
