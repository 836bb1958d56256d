"""From the body that a client sent to the one that goes upstream. This is the one place that falls back."""

import logging
import math
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from threading import BoundedSemaphore
from typing import Any, TypeVar, Unpack

import anyio
from anyio.to_thread import run_sync

from attncompress import deadline
from attncompress.billing.binding import first_editable_turn
from attncompress.billing.models import family_of
from attncompress.compressor import Compressor, Options
from attncompress.errors import AttnCompressError, FormatError
from attncompress.proxy import bodies
from attncompress.proxy.apis import Endpoint
from attncompress.proxy.config import ProxyConfig
from attncompress.proxy.replies import ReplyReader
from attncompress.proxy.shared_facts import SharedFacts
from attncompress.recall.offer import offered
from attncompress.result import Result

TIMEOUT_SECONDS = 10.0
SHORTENING_SECONDS = 120.0
FALL_BACK_SHARE = 0.2
"""Of the timeout, this much is kept for repeating the earlier cuts."""
MOST_COMPUTING, MOST_WAITING_FOR_MODELS = 3, 32
"""Compressions at once. Those that only compute share one core, where in a crowd all would be late together."""
MOST_THREADS = 64
"""A compression that timed out while it waits for a model leaves the queue, but keeps its thread."""

_LOSES_REASONING = "a model loses reasoning after an edit"
_REFUSES_BREAKPOINTS = "a model's server refuses our cache breakpoints"
_VOIDED = "a conversation holds voided reasoning"

Value = TypeVar("Value")

log = logging.getLogger(__name__)


@dataclass
class Job:
    """One request on its way through."""

    endpoint: Endpoint
    data: bytes
    """The client's body, decoded."""
    options: Options
    body: Any = None
    headers: Mapping[str, str] = field(default_factory=dict)
    result: Result | None = None
    """None if the history goes as it came."""
    added_headers: dict[str, str] = field(default_factory=dict)
    reply: ReplyReader | None = None
    """Set once the provider has accepted the request."""
    events: Counter[str] = field(default_factory=Counter)
    """Named as in `counts.MEANINGS`."""
    arrived: float = field(default_factory=time.time)

    @property
    def owner(self) -> str:
        return self.options["owner"]

    @property
    def model(self) -> str:
        model = self.options.get("model") or (self.body.get("model") if isinstance(self.body, dict) else None)
        return model if isinstance(model, str) else ""


class Rewriter:
    """`auto` gets TIMEOUT_SECONDS, and its model's deadline if it has one. Other methods wait for their models."""

    def __init__(self, compressor: Compressor, config: ProxyConfig) -> None:
        self._compressor, self._settings, self._config = compressor, compressor.settings, config
        self._facts = SharedFacts(compressor.store)
        self.may_stop_editing = self._settings.method == "auto" and self._settings.edits == "auto" and not config.shadow
        self.may_shorten = self._settings.method == "auto" and self._settings.edits != "never"
        auto_wait = self._settings.deadline if self._settings.uses_model else 0
        model_wait = auto_wait if self._settings.method == "auto" else None
        self._timeout = config.timeout or (math.inf if model_wait is None else model_wait + TIMEOUT_SECONDS)
        self._reserve = FALL_BACK_SHARE * min(self._timeout, TIMEOUT_SECONDS)
        self._queue = anyio.CapacityLimiter(MOST_COMPUTING if model_wait == 0 else MOST_WAITING_FOR_MODELS)
        self._threads = BoundedSemaphore(MOST_THREADS)

    async def rewrite(self, job: Job) -> bytes:
        """The body to send."""
        await self.decide(job)
        return await self.briefly(partial(self._encode, job))

    async def decide(self, job: Job) -> None:
        """Set `job.result`: compressed, or failing that with the earlier cuts, or failing that None."""
        # Compaction replaces the history, so a new cut would only spoil its cache hit.
        steps = [self._compress, self._hold] if job.endpoint.kind != "compact" else [self._hold]
        for step in steps:
            try:
                result = await step(job)
            except FormatError as error:
                log.warning("a request goes as it came: %s", error)
                job.events["unreadable"] = 1
                return
            except Exception as error:  # Whatever went wrong, the request must go on.
                outcome = "the request goes as it came" if step == self._hold else "only the earlier cuts are made"
                expected = isinstance(error, AttnCompressError | TimeoutError)
                log.warning("compression failed, so %s: %s", outcome, error, exc_info=not expected)
                job.events["failures"] = 1
            else:
                job.events["server_held"] = int(result.request.is_held_by_server)
                job.result = None if job.events["server_held"] else result
                return

    async def attempt(self, job: Job, propose: Callable[[], Awaitable[Result]]) -> bytes:
        """The body of another try. If it cannot be made, that of the last."""
        with suppress(AttnCompressError, TimeoutError):
            job.result = await propose()
        return await self.briefly(partial(self._encode, job))

    async def shorten(self, job: Job, refusals: int) -> Result:
        """Cut a request that the provider has refused as too long. With no fall-back to turn to, it may take long."""
        with deadline.time_limit(max(self._timeout, SHORTENING_SECONDS)):
            return await run_sync(partial(self.compress, job, too_long=refusals), abandon_on_cancel=True)

    def restore(self, job: Job, first: Result) -> None:
        """Go back to a request's first try, once no other has been accepted."""
        if job.result and job.result.terms.too_long and not job.options.get("dry_run"):
            self._compressor.reinstate(first)
        job.result = first

    async def briefly(self, work: Callable[[], Value]) -> Value:
        """On a thread, with little patience for the store."""

        def limited() -> Value:
            with deadline.time_limit(self._reserve / 2):
                return work()

        return await run_sync(limited)

    def compress(self, job: Job, **changes: Unpack[Options]) -> Result:
        return self._compressor.compress(job.body, **self._options(job) | changes)

    def hold(self, job: Job, *, uncut: bool = False, drop_thinking: bool = False, **changes: Unpack[Options]) -> Result:
        options = self._options(job) | changes
        return self._compressor.hold(job.body, uncut=uncut, drop_thinking=drop_thinking, **options)

    def stop_editing(self, job: Job) -> None:
        if not self._facts.has(job.owner, _LOSES_REASONING, job.model):
            log.warning("%r refuses an edit or loses reasoning to it, so old outputs are no longer edited", job.model)
            self._facts.add(job.owner, _LOSES_REASONING, job.model)

    def note_lost_reasoning(self, job: Job) -> None:
        """A model that is known to bind also loses it to its client's changes, which say nothing against our edits."""
        if not family_of(job.model).binds or (job.result and job.result.stats.edited):
            self.stop_editing(job)

    def stop_marking(self, job: Job) -> None:
        self._facts.add(job.owner, _REFUSES_BREAKPOINTS, job.endpoint.api.name, job.model)

    async def _compress(self, job: Job) -> Result:
        allowed = self._timeout - self._reserve
        # The limit is in the context, which the thread inherits: work that we stop waiting for ends itself.
        with deadline.time_limit(allowed), anyio.move_on_after(allowed):
            return await run_sync(self._within_capacity, job, abandon_on_cancel=True, limiter=self._queue)
        raise TimeoutError(f"it took more than {allowed:g} s")

    async def _hold(self, job: Job) -> Result:
        return await self.briefly(partial(self.hold, job))

    def _within_capacity(self, job: Job) -> Result:
        if not self._threads.acquire(blocking=False):
            raise TimeoutError(f"{MOST_THREADS} compressions are still running")
        try:
            return self.compress(job)
        finally:
            self._threads.release()

    def _options(self, job: Job) -> Options:
        """What the request and our notes imply, under what the caller has chosen."""
        options: Options = {"recall": "none"}
        if isinstance(job.body, dict):
            recall = offered(job.body, job.endpoint.api.name, self._settings.recall, self._config.recall_name)
            options = {"recall": recall.kind, "recall_name": recall.name}
        if "recall" in job.options:
            options.pop("recall_name", None)
        if self.may_stop_editing and self._facts.has(job.owner, _LOSES_REASONING, job.model):
            options["edits"] = "never"
        if self._facts.has(job.owner, _REFUSES_BREAKPOINTS, job.endpoint.api.name, job.model):
            options["breakpoints"] = False
        return options | job.options

    def _encode(self, job: Job) -> bytes:
        if job.result is None:
            return job.data
        body = job.result.body
        job.added_headers = {}
        if self._holds_voided_thinking(job, job.result):
            body, job.added_headers = job.endpoint.api.dropping_voided_thinking(body, job.headers)
        return job.data if body == job.body else bodies.dump(body)

    def _holds_voided_thinking(self, job: Job, result: Result) -> bool:
        """Once an edit has voided bound thinking, every later request is a 400 unless it asks to drop that thinking."""
        if result.stats.voids_reasoning:
            log.warning("an edit voids the model's earlier reasoning")
            if not job.options.get("dry_run"):
                self._facts.add(job.owner, _VOIDED, result.conversation)
            return True
        if self._facts.has(job.owner, _VOIDED, result.conversation):
            return True
        # The note is lost with the store, and this setting is consent enough.
        return self._settings.edits == "always" and first_editable_turn(result.request.history, job.model) > 0
