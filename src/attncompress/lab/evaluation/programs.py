"""Run the programs that do the work: Docker, git, agents and graders."""

import os
import signal
import subprocess
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from attncompress.lab.evaluation.errors import EvalError, Stopped

Command = Sequence[str | Path]

POLL_SECONDS = 0.2
CLEAN_UP_SECONDS = 30

interrupted = threading.Event()
"""Set on Ctrl-C. Programs run in sessions of their own, so that the signal cannot pass for their crash."""


def output_of(command: Command, *, cwd: Path | None = None, timeout: float | None = None) -> str:
    """What a program printed. Its failure is an EvalError."""
    try:
        done = subprocess.run(
            command,
            cwd=cwd,
            timeout=timeout,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            start_new_session=True,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise EvalError(f"cannot run {command[0]}: {error}") from None
    if done.returncode:
        raise EvalError(f"`{' '.join(map(str, command[:2]))}` failed: {_last_line(done.stderr or done.stdout)}")
    return done.stdout.strip()


def run(
    command: Command,
    log: Path,
    *,
    timeout: float,
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
    cancelled: Callable[[], object] = bool,
) -> int | None:
    """The exit status, or None past the timeout. The output is added to the log."""
    deadline = time.monotonic() + timeout
    with log.open("ab") as stream:
        process = subprocess.Popen(
            command,
            cwd=cwd,
            env={**os.environ, **(env or {})},
            stdin=subprocess.DEVNULL,
            stdout=stream,
            stderr=stream,
            start_new_session=True,
        )
    try:
        while time.monotonic() < deadline:
            with suppress(subprocess.TimeoutExpired):
                return process.wait(POLL_SECONDS)
            if interrupted.is_set() or cancelled():
                raise Stopped
        return None
    finally:
        _end(process)


def check(command: Command, log: Path, *, timeout: float, cwd: Path | None = None) -> None:
    if (status := run(command, log, timeout=timeout, cwd=cwd)) != 0:
        raise failure(status, log)


def failure(status: int | None, log: Path) -> EvalError:
    reason = "timed out" if status is None else _last_line(log.read_text(errors="replace"))
    return EvalError(f"{reason} (see {log})")


def blank_keys() -> dict[str, str]:
    """Overrides for commands that an agent wrote, whose output is saved."""
    return {name: "" for name in os.environ if name.endswith(("_KEY", "_TOKEN", "_SECRET"))}


def check_docker(advice: str) -> None:
    try:
        output_of(["docker", "version"], timeout=30)
    except EvalError as error:
        raise EvalError(
            f"the agent's commands run in a container, and Docker is not ready: {error}. {advice}"
        ) from None


def pull(image: str, log: Path) -> None:
    """Ahead of the agent, whose own start would time out on a download of several GB."""
    if not output_of(["docker", "images", "--quiet", image]):
        check(["docker", "pull", image], log, timeout=3600)


def _end(process: subprocess.Popen[bytes]) -> None:
    for ending in (signal.SIGTERM, signal.SIGKILL):
        if process.poll() is None:
            with suppress(ProcessLookupError, subprocess.TimeoutExpired):
                os.killpg(process.pid, ending)
                process.wait(CLEAN_UP_SECONDS)


def _last_line(text: str) -> str:
    return text.strip().rpartition("\n")[2][:300] or "no output"
