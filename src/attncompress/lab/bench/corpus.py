"""Find the sessions under the paths that a user names."""

from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from pathlib import Path

from attncompress import formats
from attncompress.errors import FormatError
from attncompress.lab.bench.copies import without_copies
from attncompress.logs import SUFFIXES, Log, read_logs
from attncompress.logs.whole_sessions import Stretches, WholeSession, conversations_in, sessions_of

FEWEST_TURNS = 2


def load_sessions(paths: Sequence[Path], model: str | None, skip: Callable[[str], None]) -> list[WholeSession]:
    """A named file must be readable. A folder may hold other files too: `skip` is told why each is left out.

    `model` replaces the ones that the logs name.
    """
    files = {logs[0].name: logs for path in paths for logs in _logs_by_file(path, skip)}
    counted = iter(without_copies([log for logs in files.values() for log in logs]))
    conversations: list[Stretches] = []
    for logs in files.values():
        own = list(islice(counted, len(logs)))
        for log, own_part in zip(logs, own, strict=True):
            if own_part is None and _agent_turns(log):
                skip(f"{log.name} only repeats requests of another run")
        conversations += conversations_in(log and log.as_model(model) for log in own)
    sessions = []
    for session in sessions_of(conversations):
        if sum(map(_agent_turns, session.logs)) >= FEWEST_TURNS:
            sessions.append(session)
        else:
            skip(f"{session.first.name} has fewer than {FEWEST_TURNS} agent turns")
    if not sessions:
        raise FormatError(f"found no run of {FEWEST_TURNS} or more turns in {', '.join(map(str, paths))}")
    return sessions


def load_runs(paths: Sequence[Path], model: str | None, skip: Callable[[str], None]) -> list[Log]:
    """As `load_sessions`, but each subagent and each stretch between compactions apart."""
    return [log for session in load_sessions(paths, model, skip) for log in session.logs]


def _agent_turns(log: Log) -> int:
    turns = formats.parse(log.payload, log.format).history.turns
    return sum(bool(turn.assistant_text or turn.calls) for turn in turns)


def _logs_by_file(path: Path, skip: Callable[[str], None]) -> Iterator[list[Log]]:
    if not path.is_dir():
        yield read_logs(path, skip=skip)
        return
    for file in sorted(path.rglob("*")):
        if file.name.lower().endswith(SUFFIXES) and file.is_file():
            try:
                yield read_logs(file, skip=skip)
            except FormatError as error:
                skip(str(error))
