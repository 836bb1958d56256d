"""Ask a client for what its files do not tell, by running its own server for a moment."""

import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from threading import Timer
from typing import IO

from attncompress.clients.launch import CannotWrap, Launch

PATIENCE_SECONDS = 60


@contextmanager
def client_server(launch: Launch, *args: str, cwd: Path | None = None, **env: str) -> Iterator[tuple[IO[str], IO[str]]]:
    """Yields its input and its output. An answer that is missing or has another shape is a CannotWrap."""
    try:
        with subprocess.Popen(
            [launch.program, *args],
            cwd=cwd,
            env=launch.env | env,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            encoding="utf-8",
        ) as server:
            assert server.stdin and server.stdout
            (patience := Timer(PATIENCE_SECONDS, server.terminate)).start()
            try:
                yield server.stdin, server.stdout
            finally:
                patience.cancel()
                server.terminate()
    except (OSError, ValueError, LookupError, StopIteration):
        raise CannotWrap(f"`{Path(launch.program).name} {args[0]}` did not tell which server it uses") from None
