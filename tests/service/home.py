"""A temporary home whose service manager is a stand-in."""

import os
import shlex
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import psutil


def stand_in(home, name, script):
    path = home / "stand-ins" / name
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)
    return path


@contextmanager
def service_manager(home, env):
    """Puts it on the PATH in `env`, and stops what it has started."""
    script = shlex.join([sys.executable, "-S", str(Path(__file__).with_name("systemctl.py"))])
    path = stand_in(home, "systemctl", f'exec {script} "$@"')
    env["PATH"] = os.pathsep.join([str(path.parent), env["PATH"]])
    try:
        yield
    finally:
        stop = [*shlex.split(script), "--user", "stop"]
        subprocess.run(stop, env={"HOME": str(home)}, check=True)


def keeper(home):
    return psutil.Process(int((home / ".stand-in/main").read_text()))


def worker(home):
    return until(lambda: next((one for one in keeper(home).children() if "spawn_main" in str(one.cmdline())), None))


def until(check):
    for _ in range(1200):
        if found := check():
            return found
        time.sleep(0.05)
    raise AssertionError("it never came about")
