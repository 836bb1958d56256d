"""Starts a client exactly once: through attncompress if that loads in time, and otherwise on its own.

`enable` copies this file beside the launchers, where it outlasts the package. So it uses only the standard library.
A launcher runs `python -P -S THIS_FILE CLIENT PROGRAM [ARGS...]`. With -S, nothing installed can fail before we run.
"""

import os
import signal
import site
import sys
import threading
from pathlib import Path
from typing import NoReturn

START_SECONDS = 15.0
"""How long attncompress may take before the client starts, unless ATTNCOMPRESS_START_SECONDS says otherwise."""
CLEAN_UP_SECONDS = 2.0
"""How long it then has to stop its helpers and delete its files."""


class TooSlow(BaseException):
    """The time to start is over. It is no `Exception`, so that no handler on the way out takes it for its own."""


class Guard:
    """Holds the right to start the client, and gives it to attncompress or to the fall-back, never to both."""

    def __init__(self, client: str, program: str, args: list[str]) -> None:
        self._client = client
        self._program = program
        self._args = args
        self._env = dict(os.environ)
        self._seconds = _start_seconds()
        self._too_slow = f"attncompress did not start within {self._seconds:g} s"
        self._right_to_start = threading.Lock()
        # For a start that is stuck where no exception reaches it.
        self._last_resort = threading.Timer(self._seconds + CLEAN_UP_SECONDS, self._run_alone, [self._too_slow])
        self._last_resort.daemon = True
        self._is_claimed = False

    def run(self) -> int:
        """Run the client to its end, and return its exit code."""
        try:
            _reset_signals_at_exec()
            self._start_clock()
            site.main()
            from attncompress.clients.launchers.entry import launch

            return launch(self._client, self._program, self._args, folder=Path(__file__).parent, claim=self._claim)
        except TooSlow:
            reason = self._too_slow
        except Exception as error:
            if self._is_claimed:
                raise
            reason = _explained(error)
        _set_alarm(0)
        return self._run_alone(reason)

    def _start_clock(self) -> None:
        def interrupt(*_: object) -> None:
            raise TooSlow

        if sys.platform != "win32":
            signal.signal(signal.SIGALRM, interrupt)
        _set_alarm(self._seconds)
        self._last_resort.start()

    def _claim(self) -> None:
        """Take the right to start the client. If the fall-back has taken it, this never returns."""
        _set_alarm(0)
        self._last_resort.cancel()
        self._right_to_start.acquire()
        self._is_claimed = True

    def _run_alone(self, reason: str) -> NoReturn:
        self._right_to_start.acquire()
        line = f"attncompress: starting {self._client} without compression: {' '.join(reason.split())}\n"
        try:
            os.write(2, line.encode(errors="replace"))
        finally:
            _become([self._program, *self._args], self._env)


def _become(command: list[str], env: dict[str, str]) -> NoReturn:
    """Replace this process with the command, as far as the system allows."""
    if sys.platform == "win32":
        import subprocess

        child = subprocess.Popen(command, env=env)
        while True:
            try:
                os._exit(child.wait())
            except KeyboardInterrupt:
                continue  # The console has sent Ctrl-C to the client too.
    # The shell also runs a script that has no `#!` line, and explains a program that cannot start.
    os.execve("/bin/sh", ["sh", "-c", 'exec "$@"', "sh", *command], env)


def _reset_signals_at_exec() -> None:
    """Python ignores two signals, and the client would inherit that. It does not inherit a handler."""
    if sys.platform != "win32":
        signal.signal(signal.SIGPIPE, lambda *_: None)
        signal.signal(signal.SIGXFSZ, lambda *_: None)


def _set_alarm(seconds: float) -> None:
    """0 cancels it."""
    if sys.platform != "win32":
        signal.setitimer(signal.ITIMER_REAL, seconds)


def _start_seconds() -> float:
    try:
        seconds = float(os.environ["ATTNCOMPRESS_START_SECONDS"])
    except (KeyError, ValueError):
        return START_SECONDS
    return seconds if 0 < seconds <= 24 * 3600 else START_SECONDS


def _explained(error: Exception) -> str:
    if isinstance(error, ModuleNotFoundError) and error.name == "attncompress":
        return f"attncompress is no longer installed. To end this message, delete {Path(__file__).parent}"
    if type(error).__module__.startswith("attncompress"):
        return str(error)
    return f"attncompress failed ({type(error).__name__}: {error})"


if __name__ == "__main__" and sys.argv[1:]:
    try:
        sys.exit(Guard(sys.argv[1], sys.argv[2], sys.argv[3:]).run())
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
