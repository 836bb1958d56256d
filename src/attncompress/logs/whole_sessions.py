"""Put logs together into sessions: each under the client's own id, with its subagents and compactions inside it."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from attncompress.logs.log import Log

Stretches = tuple[Log, ...]
"""One conversation: a log for each stretch between its compactions, in order."""


@dataclass(frozen=True)
class WholeSession:
    """All the conversations of one session. Those of subagents come last."""

    conversations: tuple[Stretches, ...]

    @classmethod
    def of(cls, *logs: Log) -> "WholeSession":
        """The session that these logs of one file make up."""
        return _session(list(conversations_in(logs)))

    @property
    def logs(self) -> list[Log]:
        return [log for stretches in self.conversations for log in stretches]

    @property
    def first(self) -> Log:
        """The log that opens the session, and gives it its name, client and id."""
        return self.conversations[0][0]


def conversations_in(logs: Iterable[Log | None]) -> Iterator[Stretches]:
    """Join each log of one file to the one whose compaction it follows. None stands for a log that was left out."""
    stretches: list[Log] = []
    for log in logs:
        if stretches and not (log and continues(stretches[-1], log)):
            yield tuple(stretches)
            stretches = []
        if log:
            stretches.append(log)
    if stretches:
        yield tuple(stretches)


def continues(earlier: Log, log: Log) -> bool:
    """Whether a log goes on from a compaction of the log before it in its file."""
    if log.compaction is None or log.copied > log.kept:
        return False
    return (log.subagent, log.format) == (earlier.subagent, earlier.format)


def sessions_of(conversations: Iterable[Stretches]) -> list[WholeSession]:
    """Group conversations by their client's id for the session.

    Where a log has no such id, each main conversation is a session, with the subagents that come just before it.
    """
    groups: dict[object, list[Stretches]] = {}
    unnamed = 0
    for stretches in conversations:
        last = stretches[-1]
        groups.setdefault((last.client, last.session or unnamed), []).append(stretches)
        if not last.session and last.subagent is None:
            unnamed += 1
    return [_session(group) for group in groups.values()]


def subagent_files(file: Path) -> list[Path]:
    """The files in which Claude Code keeps the subagents of the session in this file."""
    return sorted(Path(file.parent, file.stem, "subagents").rglob("*.jsonl"))


def _session(conversations: list[Stretches]) -> WholeSession:
    return WholeSession(tuple(sorted(conversations, key=lambda stretches: stretches[0].subagent is not None)))
