"""Find the runs under the paths that a user names."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from attncompress import formats
from attncompress.errors import FormatError
from attncompress.lab.bench.copies import without_copies
from attncompress.logs import SUFFIXES, Log, read_logs

FEWEST_TURNS = 2


def load_runs(paths: Sequence[Path], model: str | None, skip: Callable[[str], None]) -> list[Log]:
    """A named file must be readable. A folder may hold other files too: `skip` is told why each is left out.

    `model` replaces the one that each log names.
    """
    logs = {log.name: log for path in paths for log in _logs(path, skip)}
    long = []
    for log in logs.values():
        turns = formats.parse(log.payload, log.format).history.turns
        if sum(bool(turn.assistant_text or turn.calls) for turn in turns) < FEWEST_TURNS:
            skip(f"{log.name} has fewer than {FEWEST_TURNS} agent turns")
        else:
            long.append(log)
    runs = []
    for log, own in zip(long, without_copies(long), strict=True):
        if own:
            runs.append(replace(own, model=model or log.model))
        else:
            skip(f"{log.name} only repeats requests of another run")
    if not runs:
        raise FormatError(f"found no run of {FEWEST_TURNS} or more turns in {', '.join(map(str, paths))}")
    return runs


def _logs(path: Path, skip: Callable[[str], None]) -> Iterator[Log]:
    if not path.is_dir():
        yield from read_logs(path, skip=skip)
        return
    for file in sorted(path.rglob("*")):
        if file.name.lower().endswith(SUFFIXES) and file.is_file():
            try:
                yield from read_logs(file, skip=skip)
            except FormatError as error:
                skip(str(error))
