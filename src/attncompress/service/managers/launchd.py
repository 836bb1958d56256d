"""macOS: a launchd agent."""

import os
import plistlib
import time
from collections.abc import Sequence
from pathlib import Path

from attncompress.service.managers.base import NAME, Manager, run, succeeds

STOP_TRIES, PAUSE_SECONDS = 100, 0.2


class Launchd(Manager):
    kind = "launchd agent"

    def __init__(self) -> None:
        self.path = Path.home() / "Library" / "LaunchAgents" / f"{NAME}.plist"
        self._domain = f"gui/{os.getuid()}"
        self._target = f"{self._domain}/{NAME}"

    def definition(self, command: Sequence[str]) -> str:
        job = {"Label": NAME, "ProgramArguments": list(command), "RunAtLoad": True, "KeepAlive": True}
        # By default it waits 10 s between starts, and slows the job down.
        return plistlib.dumps(job | {"ThrottleInterval": 1, "ProcessType": "Interactive", "Umask": 0o077}).decode()

    def check(self) -> None:
        run("launchctl", "print", self._domain)

    def start(self) -> None:
        self.stop()
        run("launchctl", "enable", self._target)
        run("launchctl", "bootstrap", self._domain, str(self.path))

    def stop(self) -> None:
        succeeds("launchctl", "bootout", self._target)
        # It may return before the job has gone.
        for _ in range(STOP_TRIES):
            if not self.is_registered():
                return
            time.sleep(PAUSE_SECONDS)
        run("launchctl", "bootout", self._target)

    def is_registered(self) -> bool:
        return succeeds("launchctl", "print", self._target)
