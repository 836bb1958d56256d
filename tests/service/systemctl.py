"""A stand-in for `systemctl --user`. It runs the unit's ExecStart, and again when that ends if the unit says so."""

import configparser
import os
import re
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

FOLDER = Path(os.environ["HOME"]) / ".stand-in"
UNIT, SUPERVISOR, MAIN = FOLDER / "unit", FOLDER / "supervisor", FOLDER / "main"


def words(line):
    """By systemd.service(5): C escapes in quotes, and %% and $$. Any other specifier or variable is an error."""
    for quoted, plain in re.findall(r'"([^"]*)"|(\S+)', line):
        word = re.sub(r"\\x(..)", lambda found: chr(int(found[1], 16)), quoted or plain)
        assert not re.search(r"[%$]", re.sub(r"%%|\$\$", "", word))
        yield re.sub(r"([%$])\1", r"\1", word)


def supervise():
    unit = configparser.RawConfigParser()
    unit.read(UNIT)
    while True:
        with subprocess.Popen(list(words(unit["Service"]["ExecStart"])), cwd="/") as main:
            MAIN.write_text(str(main.pid))
        if unit["Service"].get("Restart") != "always":
            return
        time.sleep(float(unit["Service"]["RestartSec"]))


def stop():
    with suppress(FileNotFoundError, ProcessLookupError):
        group = int(SUPERVISOR.read_text())
        SUPERVISOR.unlink()
        os.killpg(group, signal.SIGKILL)


def main(scope, verb, *operands):
    assert scope == "--user"
    FOLDER.mkdir(exist_ok=True)
    if verb == "supervise":
        supervise()
    if verb in ("stop", "restart"):
        stop()
    if verb in ("enable", "disable"):
        UNIT.unlink(missing_ok=True)
    if verb == "enable":
        UNIT.symlink_to(operands[0])
    if verb == "restart":
        with (FOLDER / "journal").open("a") as log:
            command, env = [sys.executable, "-S", __file__, scope, "supervise"], {"HOME": os.environ["HOME"]}
            started = subprocess.Popen(command, env=env, stdout=log, stderr=log, start_new_session=True)
        SUPERVISOR.write_text(str(started.pid))
    return verb == "is-enabled" and not UNIT.exists()


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
