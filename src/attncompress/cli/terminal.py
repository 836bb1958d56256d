"""Messages and progress on standard error, which leave standard output to the result."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from rich.console import Console
from rich.progress import BarColumn, Progress, ProgressColumn, TaskProgressColumn, TextColumn, TimeElapsedColumn

from attncompress.display.words import LONG_WAIT_SECONDS, duration
from attncompress.errors import SettingsError


def note(text: str) -> None:
    print(text, file=sys.stderr)


def note_wait(name: str, seconds: float, remark: str = "") -> None:
    """Say how long a scoring model will take, if that is long."""
    if seconds >= LONG_WAIT_SECONDS:
        note(f"{name} will take about {duration(seconds)} on this CPU. {remark}".strip())


def progress_bar(*more: ProgressColumn) -> Progress:
    console = Console(stderr=True)
    columns = TextColumn("{task.description}"), BarColumn(), TaskProgressColumn(), *more, TimeElapsedColumn()
    return Progress(*columns, console=console, transient=True, disable=not console.is_terminal)


@contextmanager
def writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise SettingsError(f"cannot write {path}: {error.strerror}") from None
    note(f"Wrote {path}")
