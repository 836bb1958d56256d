"""From the body that a client sent to the one that goes upstream, within the proxy's time limit."""

import logging
import math
import time
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from threading import BoundedSemaphore
from typing import Any, TypeVar, Unpack

import anyio
from anyio.to_thread import run_sync

from attncompress import deadline
from attncompress.billing.models import family_of
from attncompress.compressor import Compressor
from attncompress.cuts.decision import AskProviderToDrop
from attncompress.errors import AttnCompressError, FormatError
from attncompress.fallback import Outcome, hold_instead, try_compress
from attncompress.options import Options
from attncompress.proxy import bodies
from attncompress.proxy.apis import Endpoint
from attncompress.proxy.config import ProxyConfig
from attncompress.proxy.hints import request_kind
from attncompress.proxy.quirks import LOSES_REASONING, REFUSES_BREAKPOINTS, REFUSES_FOLDS, Quirks
from attncompress.proxy.replies import ReplyReader
from attncompress.recall.offer import offered
from attncompress.result import Result
from attncompress.settings import Settings
from attncompress.stats.arms import OUTSIDE, Arms, Place

TIMEOUT_SECONDS = 10.0
"""The default time limit, beyond any wait for a scoring model."""
FALL_BACK_SHARE = 0.2
"""This much of the time limit is kept for repeating the earlier cuts."""
SHORTENING_SECONDS = 120.0
"""The time limit for a request that has been refused as too long, for which there is no fall-back."""
MOST_COMPUTING = 3
"""Compressions at once. They share one core, so in a larger crowd all of them would be late together."""
MOST_WAITING = 32
"""Compressions at once, where they mostly wait for a model."""
MOST_THREADS = 64
"""A compression that times out while it waits for a model leaves the queue, but keeps its thread."""

Value = TypeVar("Value")

log = logging.getLogger(__name__)


@dataclass(kw_only=True)
class Job:
    """One request on its way through the proxy."""

    endpoint: Endpoint
    owner: str
    data: bytes
    """The client's body, decoded."""
    body: Any = None
    """The same, parsed. None if it is not the JSON that we expect."""
    headers: Mapping[str, str] = field(default_factory=dict)
    chosen: Options = field(default_factory=Options)
    """Options that the caller has stated. They outrank those that the proxy works out."""
    arrived: float = field(default_factory=time.time)

    place: Place = OUTSIDE
    """Its place in the hold-out."""
    in_shadow: bool = False
    """It goes as it came, because the proxy is in shadow or its session is held out."""
    result: Result | None = None
    """None if the history goes as it came."""
    added_headers: dict[str, str] = field(default_factory=dict)
    reply: ReplyReader | None = None
    """Set once the provider has accepted the request."""
    events: Counter[str] = field(default_factory=Counter)
    """What has happened to it, by the names in `counts.MEANINGS`."""

    @property
    def model(self) -> str:
        in_body = self.body.get("model") if isinstance(self.body, dict) else None
        model = self.chosen.get("model") or self.endpoint.model or in_body
        return model if isinstance(model, str) else ""

    def take(self, outcome: Outcome) -> None:
        """Set the result, and note whatever kept it from being a full compression."""
        self.result = outcome.result
        if outcome.error:
            self.events["unreadable" if isinstance(outcome.error, FormatError) else "failures"] = 1
        if outcome.result and outcome.result.request.is_held_by_server:
            self.events["server_held"] = 1
            self.result = None


class Rewriter:
    """Runs the compressor for the proxy: on threads, with a time limit, and with the options that a request implies."""

    def __init__(self, compressor: Compressor, config: ProxyConfig) -> None:
        settings = compressor.settings
        self.compressor = compressor
        self.may_stop_editing = settings.method == "auto" and settings.edits == "auto" and not config.shadow
        """Whether we may turn edits off for a model that does not take them well."""
        self.may_shorten = settings.method == "auto" and settings.edits != "never"
        """Whether we may cut deeper when a request is refused as too long."""
        self._shadow = config.shadow
        self._arms = Arms(compressor.store, 0 if config.shadow else settings.holdout)
        self._recall_name = config.recall_name
        self._quirks = Quirks(compressor.store)
        model_seconds = _seconds_for_model(settings)
        self._timeout = config.timeout or TIMEOUT_SECONDS + model_seconds
        self._fall_back_seconds = FALL_BACK_SHARE * min(self._timeout, TIMEOUT_SECONDS)
        self._queue = anyio.CapacityLimiter(MOST_WAITING if model_seconds else MOST_COMPUTING)
        self._threads = BoundedSemaphore(MOST_THREADS)

    async def assign(self, job: Job) -> None:
        """Set the job's place in the hold-out, and whether it goes in shadow."""
        place = self._arms.remembered(job.owner, job.headers)
        if place is None:
            kind = request_kind(job.headers, job.body) if job.endpoint.kind == "reply" else "side"
            find = partial(self._arms.place_of, format=job.endpoint.api.name, owner=job.owner, headers=job.headers)
            place = await self.briefly(lambda: find(job.body, kind=kind))
        job.place = place
        job.in_shadow = self._shadow or place.is_held_out

    async def take_out_if_cut(self, job: Job) -> bool:
        """If a held-out job's history has been cut after all, compress its session from now on, and return True."""
        try:
            known = await self.briefly(partial(self.hold, job, dry_run=True))
        except (AttnCompressError, TimeoutError):
            return False
        if known.context.previous is None:
            return False
        log.warning("a held-out session has thinking that rests on cuts, so it leaves the hold-out")
        await self.briefly(partial(self._arms.take_out, job.owner, job.headers))
        job.place = OUTSIDE
        job.in_shadow = False
        return True

    async def decide(self, job: Job) -> None:
        """Set the job's result: compressed, or failing that with the earlier cuts, or failing that None."""
        seconds = self._timeout - self._fall_back_seconds
        outcome = Outcome(None, TimeoutError(f"it took more than {seconds:g} s"))
        # The thread inherits the time limit, so work that we stop waiting for ends by itself.
        with deadline.time_limit(seconds), anyio.move_on_after(seconds):
            outcome = await run_sync(self._try_compress, job, abandon_on_cancel=True, limiter=self._queue)
        if outcome.may_hold:
            error = outcome.error
            outcome = await self.briefly(lambda: hold_instead(self.compressor, job.body, self.options(job), error))
        job.take(outcome)

    async def encode(self, job: Job) -> bytes:
        """The body to send for the job's present result. This also sets the headers that have to go with it."""
        return await run_sync(_encode, job)

    async def shorten(self, job: Job, refusals: int) -> Result:
        """Cut a request that the provider has refused as too long this many times."""
        with deadline.time_limit(max(self._timeout, SHORTENING_SECONDS)):
            return await run_sync(partial(self.compress, job, too_long=refusals), abandon_on_cancel=True)

    async def briefly(self, work: Callable[[], Value]) -> Value:
        """Run work on a thread, with little patience for a store that is locked or slow."""

        def limited() -> Value:
            with deadline.time_limit(self._fall_back_seconds / 2):
                return work()

        return await run_sync(limited)

    def compress(self, job: Job, **changes: Unpack[Options]) -> Result:
        return self.compressor.compress(job.body, **self.options(job) | changes)

    def hold(self, job: Job, *, uncut: bool = False, drop_thinking: bool = False, **changes: Unpack[Options]) -> Result:
        options = self.options(job) | changes
        return self.compressor.hold(job.body, uncut=uncut, drop_thinking=drop_thinking, **options)

    def options(self, job: Job) -> Options:
        """The options that follow from the request and from what we know of its model, and then the caller's own."""
        api = job.endpoint.api
        options = Options(
            owner=job.owner,
            format=api.name,
            model=job.endpoint.model,
            dry_run=job.endpoint.kind != "reply",
            # A compaction's reply replaces the history, so a new cut would only spoil its cache hit.
            kind="side" if job.endpoint.kind == "compact" else request_kind(job.headers, job.body),
            recall="none",
        )
        if isinstance(job.body, dict) and "recall" not in job.chosen:
            recall = offered(job.body, api.name, self.compressor.settings.recall, self._recall_name)
            options["recall"] = recall.kind
            options["recall_name"] = recall.name
        if self.may_stop_editing and self._quirks.has(job.owner, LOSES_REASONING, job.model):
            options["edits"] = "never"
        if self._quirks.has(job.owner, REFUSES_BREAKPOINTS, api.name, job.model):
            options["breakpoints"] = False
        if self._quirks.has(job.owner, REFUSES_FOLDS, api.name, job.model):
            options["fold"] = "never"
        return options | job.chosen

    def stop_editing(self, job: Job) -> None:
        """Make no more edits for this job's model."""
        if not self._quirks.has(job.owner, LOSES_REASONING, job.model):
            log.warning("%r refuses an edit or loses reasoning to it, so old outputs are no longer edited", job.model)
            self._quirks.add(job.owner, LOSES_REASONING, job.model)

    def stop_adding_breakpoints(self, job: Job) -> None:
        self._quirks.add(job.owner, REFUSES_BREAKPOINTS, job.endpoint.api.name, job.model)

    def stop_folding(self, job: Job) -> None:
        log.warning("the server of %r refuses a history with folded turns, so no more are folded", job.model)
        self._quirks.add(job.owner, REFUSES_FOLDS, job.endpoint.api.name, job.model)

    def note_lost_reasoning(self, job: Job) -> None:
        """Learn from a reply which says that the provider has discarded thinking."""
        was_edit = job.result is not None and job.result.stats.edited
        # A model that is known to bind also loses thinking to its client's changes, which say nothing against edits.
        if was_edit or not family_of(job.model).binds:
            self.stop_editing(job)

    def _try_compress(self, job: Job) -> Outcome:
        if not self._threads.acquire(blocking=False):
            return Outcome(None, TimeoutError(f"{MOST_THREADS} compressions are still running"))
        try:
            return try_compress(self.compressor, job.body, self.options(job))
        finally:
            self._threads.release()


def _seconds_for_model(settings: Settings) -> float:
    """How long a request may wait for a scoring model or a baseline's LLM. By default it uses neither."""
    if settings.method != "auto":
        return math.inf
    if not settings.uses_model:
        return 0
    return math.inf if settings.deadline is None else settings.deadline


def _encode(job: Job) -> bytes:
    job.added_headers = {}
    if job.result is None:
        return job.data
    body = job.result.body
    if job.result.decision.find(AskProviderToDrop):
        body, job.added_headers = job.endpoint.api.dropping_voided_thinking(body, job.headers)
    return job.data if body == job.body else bodies.dump(body)
