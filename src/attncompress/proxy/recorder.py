"""Count each request once it is over: in the store for `stats`, and in this process for /metrics."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from datetime import date
from functools import partial
from threading import Lock
from typing import Any

from cachetools import LRUCache
from prometheus_client import CollectorRegistry, Histogram, Metric, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector

from attncompress.cuts.render import GAP
from attncompress.errors import StoreError
from attncompress.fallback import compress_or_hold
from attncompress.history.text import digest
from attncompress.options import Options
from attncompress.proxy.bill import Bill, passed_through
from attncompress.proxy.config import ProxyConfig
from attncompress.proxy.labels import Labels
from attncompress.proxy.replies import ReplyReader
from attncompress.proxy.rewrite import Job, Rewriter
from attncompress.proxy.uncut import UncutWatch
from attncompress.result import Result
from attncompress.stats.counts import MEANINGS, Counts
from attncompress.store.base import Tally

RECENT_NOTES = 4096

log = logging.getLogger(__name__)


def shadow_of(owner: str) -> str:
    """The owner of the decisions that were made in shadow and never sent. No real request can continue one of those."""
    return digest("shadow", owner)


class Recorder(Collector):
    """Counts requests on a thread of its own, one at a time and in the order in which they ended."""

    def __init__(self, rewriter: Rewriter, config: ProxyConfig) -> None:
        self._rewriter = rewriter
        self._compressor = rewriter.compressor
        self.shadow = config.shadow
        self.labels = Labels(config.project)
        self.uncut = UncutWatch()
        self._outgrown: str | None = None
        """The latest main conversation, if its uncut history no longer fits the model's context window."""
        self._notes: LRUCache[tuple[str, str], Mapping[str, Any]] = LRUCache(RECENT_NOTES)
        """The notes of recent requests. The next request may have been decided before they were written."""
        self._totals = Counts()
        self._unsaved: dict[tuple[str, str, str], Counts] = defaultdict(Counts)
        self._lock = Lock()
        # Saving has its own thread, so that a slow store holds back neither the totals nor the bodies that wait.
        self._counter = ThreadPoolExecutor(1, "count")
        self._saver = ThreadPoolExecutor(1, "save")
        self._registry = CollectorRegistry()
        self._registry.register(self)
        self.delay = Histogram(
            "attncompress_rewrite_seconds", "Time from a request's last byte to sending it on", registry=self._registry
        )

    def record(self, job: Job) -> None:
        """Have a request counted. This returns at once."""
        self._counter.submit(self._count, job).add_done_callback(lambda done: done.result())

    def totals(self) -> Counts:
        """The counts of the requests that have ended in this process."""
        return self._counter.submit(Counts, self._totals).result()

    def has_outgrown_window(self) -> bool:
        """Whether the latest main conversation fits the model's context window only with our cuts."""
        return self._counter.submit(lambda: self._outgrown is not None).result()

    def flush(self) -> None:
        """Wait until every request that has ended is counted and saved."""
        self.totals()
        self._saver.submit(self._save).result()

    def metrics(self) -> bytes:
        return generate_latest(self._registry)

    def collect(self) -> Iterator[Metric]:
        totals = self.totals()
        for name, meaning in MEANINGS.items():
            yield CounterMetricFamily(f"attncompress_{name}", meaning, totals[name])
        yield GaugeMetricFamily("attncompress_saved_usd", "The saving, in US dollars", totals.saved_usd)
        yield GaugeMetricFamily("attncompress_saved_share", "The saving, of the whole bill", totals.saved_share)

    def _count(self, job: Job) -> None:
        if self.shadow and job.reply:
            self._decide_in_shadow(job)
        self.uncut.note(job)
        result = job.result
        counts = Counts(job.events, requests=1, shadow_requests=int(self.shadow), unanswered=int(job.reply is None))
        if job.reply:
            counts.update(self._reply_counts(job, job.reply))
        if result:
            counts.update(_compression_counts(result, answered=job.reply is not None))
        conversation = ""
        # A request with no turn yet cannot be told from the opening of another conversation.
        if result and result.request.history.turns:
            conversation = result.conversation
            counts.update(self.labels.note(job, result))
        self._totals.add({name: value for name, value in counts.items() if ":" not in name})
        with self._lock:
            self._unsaved[job.owner, date.today().isoformat(), conversation].add(counts)
        self._saver.submit(self._save)

    def _decide_in_shadow(self, job: Job) -> None:
        """Set the job's result to what would have been sent, had the agent had our way to recall."""
        recall = self._compressor.settings.recall
        job.chosen |= Options(owner=shadow_of(job.owner), recall=recall, at=job.arrived)
        job.take(compress_or_hold(self._compressor, job.body, self._rewriter.options(job)))

    def _reply_counts(self, job: Job, reply: ReplyReader) -> Counts:
        """The provider's counts and the bill. This also hands the usage back to the compressor."""
        usage = reply.usage
        counts = Counts(reasoning_lost=int(reply.lost_reasoning > 0))
        if usage:
            counts.update(
                input_tokens=usage.input,
                cache_read_tokens=usage.read or 0,
                cache_write_tokens=usage.written,
                output_tokens=usage.output,
            )
        result = job.result
        if result is None:
            if usage:
                counts.update(passed_through(job, usage, self._compressor.settings, self.shadow))
            return counts
        bill = Bill(result, usage, self._earlier_notes(result), self.shadow)
        counts.update(bill.counts())
        self._note_size(result, bill)
        self._notes[result.context.owner, result.entry.request.record_key] = bill.notes
        if usage:
            record = partial(self._compressor.record_reply, result, bill.usage_as_cut, notes=bill.notes)
            record(in_store=False)
            self._saver.submit(record)
        return counts

    def _earlier_notes(self, result: Result) -> Mapping[str, Any]:
        previous = result.context.previous
        if previous is None:
            return {}
        return self._notes.get((result.context.owner, previous.record_key), previous.notes)

    def _note_size(self, result: Result, bill: Bill) -> None:
        if result.context.kind != "main" or not result.request.history.turns:
            return
        if bill.needs_cuts:
            self._outgrown = result.conversation
        elif result.conversation != self._outgrown:
            # The client has compacted its history, or begun another.
            self._outgrown = None

    def _save(self) -> None:
        with self._lock:
            unsaved = self._unsaved
            self._unsaved = defaultdict(Counts)
        try:
            for (owner, day, conversation), counts in unsaved.items():
                kept = {name: value for name, value in counts.items() if value}
                self._compressor.store.add_to_tally(owner, Tally(day, conversation, kept))
        except StoreError as error:
            log.warning("some requests will be missing from `stats`: %s", error)


def _compression_counts(result: Result, *, answered: bool) -> Counts:
    stats = result.stats
    counts = Counts(
        raw_tokens=stats.raw_tokens,
        sent_tokens=stats.sent_tokens,
        rewritten_tokens=stats.rewritten_tokens,
        edits=int(stats.edited),
        over_context=int(stats.over_context),
    )
    if result.context.settings.uses_model:
        counts.update(scored_tokens=stats.scored_tokens, unread_tokens=stats.unread_tokens)
    if answered:
        calls = [call for turn in result.request.history.turns[-1:] for call in turn.calls]
        counts["markers_written"] = sum(bool(GAP.search(call.text)) for call in calls)
    return counts
