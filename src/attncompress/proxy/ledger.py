"""Count each request once it is over: in the store for `stats`, and in this process for /metrics."""

import logging
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import date
from threading import Lock

from prometheus_client import CollectorRegistry, Histogram, Metric, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector

from attncompress.compressor import Compressor
from attncompress.cuts.render import GAP
from attncompress.errors import StoreError
from attncompress.proxy.bill import Bill, passed_through
from attncompress.proxy.config import ProxyConfig
from attncompress.proxy.labels import Labels
from attncompress.proxy.rewrite import Job, Rewriter
from attncompress.proxy.shadow import rehearse
from attncompress.proxy.uncut import UncutWatch
from attncompress.result import Result
from attncompress.stats.counts import MEANINGS, Counts
from attncompress.store.base import Tally
from attncompress.store.plan import Plan

log = logging.getLogger(__name__)


class Ledger(Collector):
    def __init__(self, compressor: Compressor, rewriter: Rewriter, config: ProxyConfig) -> None:
        self._compressor, self._rewriter = compressor, rewriter
        self.shadow, self.labels = config.shadow, Labels(config.project)
        self.uncut = UncutWatch(compressor.settings)
        self._outgrown: str | None = None
        """The latest main conversation, if its uncut history no longer fits the model's context window."""
        self._totals = Counts()
        self._unsaved: dict[tuple[str, str, str], Counts] = defaultdict(Counts)
        self._lock = Lock()
        # Apart, so that a slow store holds back neither the totals nor the bodies that wait to be counted.
        self._counter, self._saver = ThreadPoolExecutor(1, "count"), ThreadPoolExecutor(1, "tally")
        self._registry = CollectorRegistry()
        self._registry.register(self)
        self.delay = Histogram(
            "attncompress_rewrite_seconds", "Time from a request's last byte to sending it on", registry=self._registry
        )

    def record(self, job: Job) -> None:
        """Returns at once."""
        self._counter.submit(self._count, job).add_done_callback(lambda done: done.result())

    def totals(self) -> Counts:
        """Of the requests that have ended in this process."""
        return self._counter.submit(Counts, self._totals).result()

    def has_outgrown_window(self) -> bool:
        """Whether the latest main conversation fits the model's context window only with our cuts."""
        return self._counter.submit(lambda: self._outgrown is not None).result()

    def flush(self) -> None:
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
        reply, settings = job.reply, self._compressor.settings
        if self.shadow and reply:
            rehearse(job, self._rewriter, settings.recall)
        self.uncut.note(job)
        result, usage, conversation = job.result, reply.usage if reply else None, ""
        counts = Counts(job.events, requests=1, shadow_requests=int(self.shadow), unanswered=int(reply is None))
        if reply:
            counts["reasoning_lost"] = int(reply.lost_reasoning > 0)
        if usage:
            counts.update(input_tokens=usage.input, cache_read_tokens=usage.read or 0, cache_write_tokens=usage.written)
            counts.update(output_tokens=usage.output)
        if result and reply:
            bill = Bill(result, usage, settings, self.shadow)
            counts.update(bill.settle())
            self._note_size(job, result, bill)
        elif usage:
            counts.update(passed_through(job, usage, settings, self.shadow))
        if result:
            counts.update(self._compression(result, answered=reply is not None))
        # A request with no turn yet cannot be told from the opening of another conversation.
        if result and result.request.history.turns:
            conversation = result.conversation
            counts.update(self.labels.note(job, result))
        self._totals.add({name: value for name, value in counts.items() if ":" not in name})
        with self._lock:
            self._unsaved[job.owner, date.today().isoformat(), conversation].add(counts)
        self._saver.submit(self._save)
        if result and result.plan.usage:
            self._saver.submit(self._save_usage, result.owner, result.plan)

    def _note_size(self, job: Job, result: Result, bill: Bill) -> None:
        if job.options.get("kind") not in (None, "main") or not result.request.history.turns:
            return
        if bill.needs_cuts:
            self._outgrown = result.conversation
        elif result.conversation != self._outgrown:
            # The client has compacted its history, or begun another.
            self._outgrown = None

    def _save_usage(self, owner: str, plan: Plan) -> None:
        with suppress(StoreError):  # `_save` reports it.
            self._compressor.plans.save_usage(owner, plan)

    def _compression(self, result: Result, answered: bool) -> dict[str, float]:
        stats, request = result.stats, result.request
        names = ["raw_tokens", "sent_tokens", "rewritten_tokens"]
        if self._compressor.settings.uses_model:
            names += ["scored_tokens", "unread_tokens"]
        counts: dict[str, float] = {name: getattr(stats, name) for name in names}
        counts.update(edits=int(stats.edited), over_context=int(bool(stats.over_context)))
        if answered:
            calls = [call for turn in request.history.turns[-1:] for call in turn.calls]
            counts["markers_written"] = sum(bool(GAP.search(call.text)) for call in calls)
        return counts

    def _save(self) -> None:
        with self._lock:
            unsaved, self._unsaved = self._unsaved, defaultdict(Counts)
        try:
            for (owner, day, conversation), counts in unsaved.items():
                kept = {name: value for name, value in counts.items() if value}
                self._compressor.store.add_to_tally(owner, Tally(day, conversation, kept))
        except StoreError as error:
            log.warning("some requests will be missing from `stats`: %s", error)
