"""Run the client as if the user had started it: the same terminal, signals and exit code."""

import errno
import os
import signal
import socket
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

from attncompress.clients.launch import Launch
from attncompress.errors import AttnCompressError

_FORWARDED = ("SIGINT", "SIGQUIT", "SIGTERM", "SIGHUP", "SIGUSR1", "SIGUSR2")
_FROM_KEYBOARD = ("SIGINT", "SIGQUIT")


def run_client(launch: Launch) -> int:
    """Return its exit code, which for a fatal signal is 128 plus its number, as in a shell."""
    child: subprocess.Popen[bytes] | None = None
    early: list[int] = []

    def forward(number: int, _: FrameType | None) -> None:
        # The terminal has sent Ctrl-C to the client too, and a second one would make it quit.
        if signal.Signals(number).name in _FROM_KEYBOARD and _owns_terminal():
            return
        if child:
            child.send_signal(number)
        else:
            early.append(number)

    # Before the client starts: a signal in between would end us and leave it running without its proxy.
    numbers = [getattr(signal, name) for name in _FORWARDED if hasattr(signal, name)]
    # A signal that is ignored, as under nohup, stays ignored for the client.
    heeded = [number for number in numbers if signal.getsignal(number) != signal.SIG_IGN]
    earlier = {number: signal.signal(number, forward) for number in heeded}
    try:
        child = _start(launch)
        for number in early:
            child.send_signal(number)
        code = child.wait() if os.name == "nt" else _wait_through_stops(child)
    finally:
        # People quit with a burst of Ctrl-C. A late one must not cost them the summary.
        for number, handler in (earlier | {signal.SIGINT: signal.SIG_IGN}).items():
            signal.signal(number, handler)
    return 128 - code if code < 0 else code


def _start(launch: Launch) -> "subprocess.Popen[bytes]":
    command = [launch.program, *launch.args]
    try:
        return subprocess.Popen(command, env=launch.env, close_fds=False)
    except OSError as error:
        # A shell runs a script that has no `#!` line, and so must we.
        if error.errno == errno.ENOEXEC and os.name != "nt":
            return subprocess.Popen(["/bin/sh", *command], env=launch.env, close_fds=False)
        raise AttnCompressError(f"cannot start {launch.program}: {error.strerror}") from None


def _wait_through_stops(child: "subprocess.Popen[bytes]") -> int:
    """A full-screen client stops itself on Ctrl-Z. The shell takes over only once we stop too."""
    with _signal_pipe() as signals:
        while child.returncode is None:
            try:
                changed, status = os.waitpid(child.pid, os.WUNTRACED | os.WNOHANG)
            except ChildProcessError:
                break  # `send_signal` has collected the exit code.
            if not changed:
                signals.recv(64)
            elif not os.WIFSTOPPED(status):
                child.returncode = os.waitstatus_to_exitcode(status)
            elif _owns_terminal():
                signal.raise_signal(signal.SIGTSTP)
                child.send_signal(signal.SIGCONT)
    return child.wait()


@contextmanager
def _signal_pipe() -> Iterator[socket.socket]:
    """Readable after any signal. A blocking wait would miss one that comes just before it, or to another thread."""
    reading, writing = socket.socketpair()
    writing.setblocking(False)
    with reading, writing:
        descriptor = signal.set_wakeup_fd(writing.fileno(), warn_on_full_buffer=False)
        handler = signal.signal(signal.SIGCHLD, lambda *_: None)
        try:
            yield reading
        finally:
            signal.signal(signal.SIGCHLD, handler)
            signal.set_wakeup_fd(descriptor)


def _owns_terminal() -> bool:
    if os.name == "nt":
        return True
    return any(_in_foreground(descriptor) for descriptor in (0, 1, 2))


def _in_foreground(descriptor: int) -> bool:
    try:
        return os.tcgetpgrp(descriptor) == os.getpgrp()
    except OSError:
        return False
