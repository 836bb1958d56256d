"""Say so when many requests pass with nothing that could be cut. The agent works on, so nobody would notice."""

import logging
import re
from collections import Counter
from threading import Lock

from attncompress.cuts.reasons import ARRIVAL_OBSTACLES, Reason
from attncompress.proxy.rewrite import Job
from attncompress.result import Result

MANY = 20
"""Requests with the same cause, after which it is worth a warning."""

_EVENTS = {
    "server_held": "the provider holds their history; make the client send it whole",
    "unreadable": "their history is in a format that is not supported",
    "failures": "compression failed or took too long; try `attncompress doctor`",
}
_OTHER_API = re.compile(r"(?:/invoke(?:-with-response-stream)?|RawPredict)$", re.I)

log = logging.getLogger(__name__)


class UncutWatch:
    """Warns once for each cause. One client that gets its cuts does not hide another that gets none."""

    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()
        self._lock = Lock()

    def note(self, job: Job) -> None:
        """Note a request that has ended."""
        if job.result and (job.result.cuts or job.result.folds):
            return
        cause = next((cause for name, cause in _EVENTS.items() if job.events[name]), None)
        if cause is None and job.result:
            cause = _lasting_obstacles(job.result)
        if cause:
            self._add(cause)

    def note_path(self, path: str) -> None:
        """Note a request to a route that we do not read."""
        if _OTHER_API.search(path):
            self._add("they call a model on Bedrock or Vertex in its maker's own format, which is not supported")

    def note_signed(self) -> None:
        """Note a request that we cannot change, because of its signature."""
        self._add("they are signed for AWS, and the proxy does not sign them again; see docs/proxy.md")

    def _add(self, cause: str) -> None:
        with self._lock:
            self._counts[cause] += 1
            if self._counts[cause] == MANY:
                log.warning("%d requests have passed with nothing that could be cut: %s", MANY, cause)


def _lasting_obstacles(result: Result) -> str | None:
    """Why neither old outputs nor new ones can be cut. None if some can be, now or once that pays."""
    history = result.request.history
    lasting = {Reason.EDITS_OFF, Reason.EDITS_STOPPED, Reason.THINKING_KEPT}
    # A person who has given a second task will probably give a third.
    if not history.task_starts:
        lasting.add(Reason.THINKING_BOUND)
    to_edits = next((reason for reason in result.decision.obstacles if reason in lasting), None)
    on_arrival = next((reason for reason in result.decision.obstacles if reason in ARRIVAL_OBSTACLES), None)
    if to_edits and on_arrival and history.outputs:
        return f"{to_edits.value}, and {on_arrival.value}"
    return None
