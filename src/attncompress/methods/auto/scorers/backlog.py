"""Work that is done in the background, one job at a time, with conversations taking turns."""

from collections.abc import Callable, Hashable
from threading import Condition, Thread

Job = Callable[[], None]


class Backlog:
    """Its thread runs only while there is work, and the interpreter does not wait for it."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._waiting: dict[str, dict[Hashable, Job]] = {}
        """Conversations in the order of their turns, each with its jobs, oldest first."""
        self._running: tuple[str, Hashable] | None = None
        self._has_thread = self._closed = False
        self._changed = Condition()

    def add(self, conversation: str, key: Hashable, job: Job) -> None:
        """A job that is there already is not added. Past the limit, the longest queue loses its oldest."""
        with self._changed:
            if self._closed or self._running == (conversation, key):
                return
            self._waiting.setdefault(conversation, {}).setdefault(key, job)
            if sum(map(len, self._waiting.values())) > self._limit:
                longest = max(self._waiting, key=lambda name: len(self._waiting[name]))
                jobs = self._waiting[longest]
                del jobs[next(iter(jobs))]
                if not jobs:
                    del self._waiting[longest]
                    self._changed.notify_all()
            if not self._has_thread:
                Thread(target=self._work, name="attncompress-reading", daemon=True).start()
                self._has_thread = True

    def wait(self, conversation: str, seconds: float) -> None:
        """Until the conversation has no job left, or the time is up."""

        def done() -> bool:
            return conversation not in self._waiting and not (self._running and self._running[0] == conversation)

        with self._changed:
            self._changed.wait_for(done, seconds)

    def close(self) -> None:
        """Drop the jobs that wait, and take no more."""
        with self._changed:
            self._closed = True
            self._waiting.clear()
            self._changed.notify_all()

    def _work(self) -> None:
        try:
            while job := self._next():
                job()
        except BaseException:
            # The fault is reported as any thread's is. The next job to be added starts a new thread.
            with self._changed:
                self._running, self._has_thread = None, False
                self._waiting.clear()
                self._changed.notify_all()
            raise

    def _next(self) -> Job | None:
        """The newest job of the conversation whose turn it is: a recent output is the likeliest to matter."""
        with self._changed:
            self._changed.notify_all()
            if self._running and (served := self._running[0]) in self._waiting:
                self._waiting[served] = self._waiting.pop(served)
            if not self._waiting:
                self._running, self._has_thread = None, False
                return None
            conversation, jobs = next(iter(self._waiting.items()))
            key, job = jobs.popitem()
            if not jobs:
                del self._waiting[conversation]
            self._running = conversation, key
            return job
