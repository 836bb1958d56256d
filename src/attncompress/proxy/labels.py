"""Name conversations and cuts. What comes from a prompt or from a call's arguments stays in memory."""

import re
from dataclasses import dataclass, field
from datetime import datetime
from threading import Lock

from cachetools import LRUCache

from attncompress.history.secrets import redacted
from attncompress.proxy.rewrite import Job
from attncompress.result import Result
from attncompress.stats.names import LONGEST_NAME, client_in, named, session_in

REMEMBERED_CONVERSATIONS = 512

_FOLDER = re.compile(r"(?:[Ww]orking directory: |<cwd>)[^\n<]{0,400}[/\\]([^\n</\\]{1,100})")


@dataclass
class Unstored:
    project: str = ""
    files: dict[str, str] = field(default_factory=dict)
    """By the id of a cut."""


class Labels:
    def __init__(self, project: str) -> None:
        self._project = project
        self._unstored: LRUCache[tuple[str, str], Unstored] = LRUCache(REMEMBERED_CONVERSATIONS)
        self._lock = Lock()

    def unstored(self, owner: str, conversation: str) -> Unstored:
        with self._lock:
            return self._unstored.get((owner, conversation)) or Unstored()

    def note(self, job: Job, result: Result) -> dict[str, float]:
        """The counts that carry this request's names."""
        history, previous = result.request.history, result.context.previous
        calls = {cut.id: history.turns[cut.slot[0]].outputs[cut.slot[1]].call for cut in result.cuts}
        known = self.unstored(job.owner, result.conversation)
        folder = None if known.project else _FOLDER.search(history.system) or _FOLDER.search(history.task)
        files = {
            id: known.files.get(id) or redacted(", ".join(call.purpose.reads))[-LONGEST_NAME:]
            for id, call in calls.items()
        }
        with self._lock:
            self._unstored[job.owner, result.conversation] = Unstored(
                redacted(folder[1]) if folder else known.project, files
            )
        names = [
            ("at", "" if previous else f"{datetime.fromtimestamp(job.arrived):%H:%M}"),
            ("client", client_in(job.headers)),
            ("project", self._project),
            ("model", result.context.model),
            ("session", session_in(job.headers)),
            *(("cut", f"{id} {call.name}") for id, call in calls.items() if id not in known.files),
        ]
        return {named(kind, name): 1 for kind, name in names if name}
