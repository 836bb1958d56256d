"""Find the runs under the paths that a user names."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from attncompress import formats
from attncompress.errors import FormatError
from attncompress.logs import SUFFIXES, Log, read_logs

FEWEST_TURNS = 2


def load_runs(paths: Sequence[Path], model: str | None, skip: Callable[[str], None]) -> list[Log]:
    """A named file must be readable. A folder may hold other files too: `skip` is told why each is left out.

    `model` replaces the one that each log names.
    """
    logs = {log.name: log for path in paths for log in _logs(path, skip)}
    runs = []
    for log in logs.values():
        turns = formats.parse(log.payload, log.format).history.turns
        if sum(bool(turn.said or turn.calls) for turn in turns) < FEWEST_TURNS:
            skip(f"{log.name} has fewer than {FEWEST_TURNS} agent turns")
        else:
            runs.append(replace(log, model=model or log.model))
    if not runs:
        raise FormatError(f"found no run of {FEWEST_TURNS} or more turns in {', '.join(map(str, paths))}")
    return runs


def _logs(path: Path, skip: Callable[[str], None]) -> Iterator[Log]:
    if not path.is_dir():
        yield from read_logs(path)
        return
    for file in sorted(path.rglob("*")):
        if file.suffix.lower() in SUFFIXES and file.is_file():
            try:
                yield from read_logs(file)
            except FormatError as error:
                skip(str(error))
