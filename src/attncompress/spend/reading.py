"""Read log files and split each request's cost, on every core. Adding up is left to the caller, in order."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from attncompress.errors import FormatError
from attncompress.logs import Log, each_log
from attncompress.replay.parallel import in_parallel, usable_cores
from attncompress.spend.selection import Selection
from attncompress.spend.split import Charge, charges

BYTES_FOR_A_PROCESS = 20_000_000
"""Starting a process pays once it has this much to read."""


class ChargedLog(NamedTuple):
    """What the totals need of one log."""

    log: Log
    """Without its messages, which would be slow to pass between processes."""
    called_tools: frozenset[str]
    charges: list[Charge]
    """One for each reply, or none if no reply is from the selected time."""


@dataclass(kw_only=True)
class ChargedFile:
    logs: list[ChargedLog] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)
    """Why each damaged part was left out."""
    error: FormatError | None = None
    """Why the rest of the file could not be read."""


def read_files(sizes: Mapping[Path, int], selection: Selection) -> Iterator[tuple[Path, ChargedFile]]:
    """Each of these files, in order. `sizes` gives their bytes."""
    processes = min(usable_cores(), sum(sizes.values()) // BYTES_FOR_A_PROCESS)
    return in_parallel(partial(_read, selection=selection), list(sizes), processes=processes)


def _read(file: Path, *, selection: Selection) -> ChargedFile:
    found = ChargedFile()
    try:
        for log, history in each_log(file, skip=found.skipped.append):
            is_in_time = any(selection.has_time(reply.time) for reply in log.replies)
            charged = ChargedLog(
                log=replace(log, payload=None),
                called_tools=frozenset(call.name for turn in history.turns for call in turn.calls),
                charges=list(charges(log, history.turns)) if is_in_time else [],
            )
            found.logs.append(charged)
    except FormatError as error:
        found.error = error
    return found
