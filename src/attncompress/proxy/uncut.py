"""Say so when many requests pass with nothing that could be cut. The agent works on, so nobody would notice."""

import logging
import re
from collections import Counter
from threading import Lock

from attncompress.billing.binding import is_bound
from attncompress.proxy.rewrite import Job
from attncompress.result import Result
from attncompress.settings import Settings

MANY = 20

_EVENTS = {
    "server_held": "the provider holds their history; make the client send it whole",
    "unreadable": "their history is in a format that is not supported",
    "failures": "compression failed or took too long; try `attncompress doctor`",
}
_OTHER_API = re.compile(r"(?:/invoke(?:-with-response-stream)?|RawPredict)$", re.I)

log = logging.getLogger(__name__)


class UncutWatch:
    """Warns once for each cause. One client that gets its cuts does not hide another that gets none."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._counts: Counter[str] = Counter()
        self._lock = Lock()

    def note(self, job: Job) -> None:
        if job.result and job.result.cuts:
            return
        event = next((cause for name, cause in _EVENTS.items() if job.events[name]), None)
        if cause := event or (job.result and self._cause(job.result)):
            self._add(cause)

    def note_path(self, path: str) -> None:
        """For a request that becomes no job."""
        if _OTHER_API.search(path):
            self._add("they call a model on Bedrock or Vertex in its maker's own format, which is not supported")

    def note_signed(self) -> None:
        self._add("they are signed for AWS, and the proxy does not sign them again; see docs/clouds.md")

    def _cause(self, result: Result) -> str | None:
        """None if an output can be cut, on arrival or later, once that pays."""
        history, terms = result.request.history, result.terms
        if self._settings.method != "auto" or not history.outputs:
            return None
        if terms.recall and self._settings.arrival != "none":
            return None
        is_closed = terms.edits != "always" and is_bound(history, terms.model)
        if terms.edits == "never":
            old = "edits is never" if self._settings.edits == "never" else "the model loses reasoning after an edit"
        elif is_closed and terms.thinking == "keep":
            old = "the model binds its reasoning to old outputs, and thinking is keep"
        elif is_closed and not any(history.task_starts):
            old = "the model binds its reasoning to old outputs until a person's next message"
        else:
            return None
        if self._settings.arrival == "none":
            return f"{old}, and arrival is none"
        if self._settings.recall == "none":
            return f"{old}, and new ones are cut only with recall, which is off"
        return f"{old}, and new ones are cut only with recall, which the agent lacks; see docs/agents.md"

    def _add(self, cause: str) -> None:
        with self._lock:
            self._counts[cause] += 1
            if self._counts[cause] == MANY:
                log.warning("%d requests have passed with nothing that could be cut: %s", MANY, cause)
