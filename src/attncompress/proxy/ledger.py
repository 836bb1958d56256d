"""Count each request once it is over: in the store for `stats`, and in this process for /metrics."""

import logging
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import date
from functools import partial
from threading import Lock

from prometheus_client import CollectorRegistry, Histogram, generate_latest
from prometheus_client.core import CounterMetricFamily
from prometheus_client.registry import Collector

from attncompress.billing.prices import prices_for
from attncompress.compressor import Compressor
from attncompress.cuts.render import GAP
from attncompress.engine.availability import uses_model
from attncompress.errors import StoreError
from attncompress.proxy.replies import ReplyReader
from attncompress.proxy.rewrite import Job
from attncompress.proxy.uncut import UncutWatch
from attncompress.result import Result
from attncompress.stats.counts import MEANINGS, Counts
from attncompress.stats.savings import bills
from attncompress.store.base import Tally
from attncompress.store.plan import Plan

log = logging.getLogger(__name__)


class Ledger(Collector):
    def __init__(self, compressor: Compressor) -> None:
        self._compressor = compressor
        self._uses_model = uses_model(compressor.settings)
        self.uncut = UncutWatch(compressor.settings)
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

    def flush(self) -> None:
        self.totals()
        self._saver.submit(self._save).result()

    def metrics(self) -> bytes:
        return generate_latest(self._registry)

    def collect(self) -> Iterator[CounterMetricFamily]:
        totals = self.totals()
        for name, meaning in MEANINGS.items():
            yield CounterMetricFamily(f"attncompress_{name}", meaning, totals[name])

    def _count(self, job: Job) -> None:
        self.uncut.note(job)
        reply = job.reply
        counts, conversation = Counts(job.events, requests=1, unanswered=int(reply is None)), ""
        if reply:
            counts["reasoning_lost"] = int(reply.lost_reasoning > 0)
        if reply and (usage := reply.usage):
            counts.update(input_tokens=usage.input, cache_read_tokens=usage.read or 0, cache_write_tokens=usage.written)
        if job.result:
            counts.update(self._compression(job.result, reply))
            # A request with no turn yet cannot be told from the opening of another conversation.
            conversation = job.result.conversation if job.result.request.history.turns else ""
        self._totals.add(counts)
        with self._lock:
            self._unsaved[job.owner, date.today().isoformat(), conversation].add(counts)
        self._saver.submit(self._save)
        if job.result and job.result.plan.usage:
            self._saver.submit(self._save_usage, job.owner, job.result.plan)

    def _save_usage(self, owner: str, plan: Plan) -> None:
        with suppress(StoreError):  # `_save` reports it.
            self._compressor.plans.save_usage(owner, plan)

    def _compression(self, result: Result, reply: ReplyReader | None) -> dict[str, float]:
        stats, request = result.stats, result.request
        names = ["raw_tokens", "sent_tokens", "rewritten_tokens"]
        if stats.model_tokens or stats.unread_tokens or self._uses_model:
            names += ["scored_tokens", "unread_tokens"]
        counts: dict[str, float] = {name: getattr(stats, name) for name in names}
        counts.update(edits=int(stats.edited), over_context=int(bool(stats.over_context)))
        if reply is None:
            return counts
        calls = [call for turn in request.history.turns[-1:] for call in turn.calls]
        counts["markers_written"] = sum(bool(GAP.search(call.text)) for call in calls)
        size = reply.usage.input if reply.usage else stats.sent_tokens
        at_size = partial(
            prices_for, result.terms.model, self._compressor.settings, lifetime=result.terms.caching.lifetime
        )
        prices = at_size(tokens=size)
        raw, sent = bills(result, reply.usage, prices)
        price, raw_price = prices.input_per_token or 0, at_size(tokens=size + stats.raw_tokens - stats.sent_tokens)
        # Uncut, the request may have been in a dearer tier.
        raw *= (raw_price.input_per_token or 1) / (price or 1)
        money = {"raw_usd": raw * price, "sent_usd": sent * price, "unpriced": int(not price)}
        return {**counts, "raw_bill": raw, "sent_bill": sent, **money}

    def _save(self) -> None:
        with self._lock:
            unsaved, self._unsaved = self._unsaved, defaultdict(Counts)
        try:
            for (owner, day, conversation), counts in unsaved.items():
                kept = {name: value for name, value in counts.items() if value}
                self._compressor.store.add_to_tally(owner, Tally(day, conversation, kept))
        except StoreError as error:
            log.warning("some requests will be missing from `stats`: %s", error)
