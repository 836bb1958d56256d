"""A `Reader` whose model runs in a child process, at the lowest priority and on a share of the cores.

A thread would not do. At low priority it could be kept waiting while it holds the interpreter's lock, importing
torch would stall every request, and exit would have to wait for a forward pass or abort in the middle of one.
"""

import logging
import os
import pickle
import subprocess
import sys
import time
import weakref
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from importlib import import_module
from logging.handlers import QueueHandler
from queue import SimpleQueue
from threading import Lock, Thread
from types import SimpleNamespace
from typing import IO, Any, cast

from attncompress.engine import LocalReader
from attncompress.engine.availability import require_extra
from attncompress.errors import AttnCompressError, ModelError
from attncompress.reading import ModelInfo, Offsets, Prompt, Reading
from attncompress.settings import Settings

CORE_SHARE = 0.25
NICENESS = 19
RESTART_SECONDS = 60

_WINDOWS_FLAGS = getattr(subprocess, "IDLE_PRIORITY_CLASS", 0) | getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0)


class ChildReader:
    """The child starts on first use, and ends with `close`, this object or this process."""

    def __init__(self, settings: Settings) -> None:
        require_extra(settings)
        # The child needs no other setting, and some may hold a password.
        self._settings = Settings(
            **settings.model_dump(include={"scoring_model", "device", "scoring_context", "kv_budget_mb", "reuse"})
        )
        self._child: subprocess.Popen[bytes] | None = None
        self._next_start = 0.0
        self._closed = False
        self._lock = Lock()

    def info(self) -> ModelInfo:
        return cast(ModelInfo, self._ask("info"))

    def token_starts(self, texts: Sequence[str]) -> list[Offsets]:
        return cast(list[Offsets], self._ask("token_starts", list(texts)))

    def read(self, prompt: Prompt) -> Reading:
        return cast(Reading, self._ask("read", prompt))

    def close(self) -> None:
        """A read that is under way fails, and so does every later one."""
        self._closed = True
        if child := self._child:
            child.kill()  # before taking the lock, which a read holds until its answer comes
        with self._lock:
            if self._child:
                _stop(self._child)
            self._child = None

    def _ask(self, method: str, *arguments: Any) -> Any:
        with self._lock:
            try:
                child = self._child or self._start()
                _send(child.stdin, (method, arguments))
                while isinstance(answer := pickle.load(cast(IO[bytes], child.stdout)), logging.LogRecord):
                    logging.getLogger(answer.name).handle(answer)
            except (OSError, EOFError, pickle.UnpicklingError) as error:
                if self._child:
                    _stop(self._child)
                self._child, self._next_start = None, time.monotonic() + RESTART_SECONDS
                raise ModelError("the scoring model's process ended; `attncompress doctor` may show why") from error
        if isinstance(answer, AttnCompressError):
            raise answer
        return answer

    def _start(self) -> "subprocess.Popen[bytes]":
        if self._closed:
            raise ModelError("the scoring model was closed")
        if time.monotonic() < self._next_start:
            raise ModelError("the scoring model's process ended a moment ago, and will be started again")
        threads = str(max(1, int((os.cpu_count() or 1) * CORE_SHARE)))
        self._child = child = subprocess.Popen(
            # -P: the working folder is the user's project, whose files must not be imported in place of ours.
            [sys.executable, "-P", "-c", f"from {__name__} import serve; serve()"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,  # an agent may own the terminal
            env={"OMP_NUM_THREADS": threads, **os.environ, "PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
            process_group=0,  # out of reach of a Ctrl-C that is meant for the agent
            creationflags=_WINDOWS_FLAGS,
        )
        if self._closed:  # meanwhile, with no child to kill yet
            child.kill()
        if sys.platform != "win32":
            os.setpriority(os.PRIO_PROCESS, child.pid, NICENESS)
        weakref.finalize(self, _stop, child).atexit = False
        _send(child.stdin, self._settings)
        return child


def serve() -> None:
    """The child's side."""
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # so that a library's print cannot corrupt an answer
    logging.getLogger("attncompress").addHandler(QueueHandler(SimpleNamespace(put_nowait=partial(_send, answers))))
    # On Windows, loading torch or numpy hangs while another thread reads standard input.
    import_module("attncompress.engine.loading")
    questions: SimpleQueue[Any] = SimpleQueue()
    Thread(target=_listen, args=(os.fdopen(os.dup(0), "rb"), questions), daemon=True).start()
    reader = LocalReader(questions.get())
    while True:
        method, arguments = questions.get()
        try:
            _send(answers, getattr(reader, method)(*arguments))
        except AttnCompressError as error:
            _send(answers, error)


def _listen(pipe: IO[bytes], questions: "SimpleQueue[Any]") -> None:
    """The pipe closes however the parent ends. Then so does the child, even in the middle of a download."""
    try:
        while True:
            questions.put(pickle.load(pipe))
    finally:
        os._exit(0)


def _send(pipe: IO[bytes] | None, value: Any) -> None:
    assert pipe is not None
    pickle.dump(value, pipe)
    pipe.flush()


def _stop(child: "subprocess.Popen[bytes]") -> None:
    with suppress(OSError), child:
        child.kill()
