"""The labels on the page that come from a prompt or from a call's arguments. They are never stored."""

import re
from dataclasses import dataclass, field
from threading import Lock

from cachetools import LRUCache

from attncompress.history.secrets import redacted
from attncompress.history.turns import Call, History
from attncompress.result import Result
from attncompress.stats.names import LONGEST_NAME

REMEMBERED_SESSIONS = 512
SEARCHED_CHARS = 4000
"""How much of a command is searched for secrets. It is far more than is shown, so that none is missed by half."""

_FOLDER = re.compile(r"(?:[Ww]orking directory: |<cwd>)[^\n<]{0,400}[/\\]([^\n</\\]{1,100})")


@dataclass(frozen=True, kw_only=True)
class SessionLabels:
    project: str = ""
    """The last part of the working directory that the prompt names."""
    sources: dict[str, str] = field(default_factory=dict)
    """For the id of each cut: the command that gave the output, or the file that it was read from."""


class Labels:
    """The labels of recent sessions. One thread notes them, and any may read them."""

    def __init__(self) -> None:
        self._sessions: LRUCache[tuple[str, str], SessionLabels] = LRUCache(REMEMBERED_SESSIONS)
        self._lock = Lock()

    def of(self, *, owner: str, session: str) -> SessionLabels:
        with self._lock:
            return self._sessions.get((owner, session)) or SessionLabels()

    def note(self, result: Result, *, owner: str, session: str) -> None:
        history = result.request.history
        known = self.of(owner=owner, session=session)
        sources = dict(known.sources)
        for cut in result.cuts:
            if cut.id not in sources:
                turn, index = cut.slot
                sources[cut.id] = _source_of(history.turns[turn].outputs[index].call)
        labels = SessionLabels(project=known.project or _project_in(history), sources=sources)
        with self._lock:
            self._sessions[owner, session] = labels


def _project_in(history: History) -> str:
    folder = _FOLDER.search(history.system) or _FOLDER.search(history.task)
    return redacted(folder[1]) if folder else ""


def _source_of(call: Call) -> str:
    """The start of a call's command, or else the end of the paths that it read, without secrets."""
    if not call.command:
        return redacted(", ".join(call.purpose.reads))[-LONGEST_NAME:]
    command = " ".join(redacted(call.command[:SEARCHED_CHARS]).split())
    if len(command) > LONGEST_NAME:
        return f"{command[:LONGEST_NAME]}…"
    return command
