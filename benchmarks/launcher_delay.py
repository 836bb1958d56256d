"""How much later a client starts through its launcher: python -m benchmarks.launcher_delay

The client is a script that exits at once, in a temporary home. The ways to start it take turns, so that the machine's
load falls on all alike.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

ROUNDS = 21
CLIENT = "#!/bin/sh\necho started\n"


def milliseconds_to_start(command, env):
    began = time.perf_counter()
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, cwd=env["HOME"], env=env, **pipes) as process:
        assert process.stdout.readline() == b"started\n"
        return 1000 * (time.perf_counter() - began)


def main():
    with tempfile.TemporaryDirectory() as folder:
        home = Path(folder)
        client = home / "claude"
        client.write_text(CLIENT)
        client.chmod(0o700)
        launchers = home / "data/attncompress/launchers"
        # A developer's PATH is long, and the launcher looks in each of its folders.
        path = [str(launchers), *(f"{home}/tool{n}/bin" for n in range(30)), str(home), os.defpath]
        env = {"HOME": folder, "XDG_DATA_HOME": str(home / "data"), "PATH": os.pathsep.join(path)}
        ours = [sys.executable, "-m", "attncompress"]
        subprocess.run([*ours, "enable", "claude", "--yes"], env=env, check=True, capture_output=True)
        commands = {
            "bare client": [client, "--version"],
            "launcher, no model": [launchers / "claude", "--version"],
            "launcher, a session": [launchers / "claude"],
            "wrap, a session": [*ours, "wrap", "claude"],
        }
        times = {name: [] for name in commands}
        for _ in range(ROUNDS):
            for name, command in commands.items():
                times[name].append(milliseconds_to_start(command, env))
    bare = median(times["bare client"])
    for name, values in times.items():
        print(f"{name:<22}{median(values):8.1f} ms{median(values) - bare:+9.1f} ms")


if __name__ == "__main__":
    main()
