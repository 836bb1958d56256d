"""Have the proxy's requests counted off their path, and serve this process's counts as /metrics."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from prometheus_client import CollectorRegistry, Histogram, Metric, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector

from attncompress.fallback import compress_or_hold
from attncompress.options import Options
from attncompress.proxy.config import ProxyConfig
from attncompress.proxy.labels import Labels
from attncompress.proxy.rewrite import Job, Rewriter
from attncompress.proxy.uncut import UncutWatch
from attncompress.stats.counter import Exchange, RequestCounter
from attncompress.stats.counts import MEANINGS, SHADOW, Counts
from attncompress.stats.names import shadow_of
from attncompress.stats.outlook import Run


class Recorder(Collector):
    """Counts requests on a thread of its own, one at a time and in the order in which they ended."""

    def __init__(self, rewriter: Rewriter, config: ProxyConfig) -> None:
        self._rewriter = rewriter
        self._compressor = rewriter.compressor
        self.shadow = config.shadow
        self.labels = Labels()
        self.uncut = UncutWatch()
        self._counters = {
            shadow: RequestCounter(self._compressor, shadow=shadow, project=config.project, folder=config.folder)
            for shadow in (False, True)
        }
        """By whether they count requests in shadow. With a hold-out, both kinds come through one proxy."""
        self._counting = ThreadPoolExecutor(1, "count")
        # Saving has its own thread, so that a slow store holds back neither the totals nor the bodies that wait.
        self._saving = ThreadPoolExecutor(1, "save")
        self._registry = CollectorRegistry()
        self._registry.register(self)
        self.delay = Histogram(
            "attncompress_rewrite_seconds", "Time from a request's last byte to sending it on", registry=self._registry
        )

    def record(self, job: Job) -> None:
        """Have a request counted. This returns at once."""
        # Asking for the result makes the executor log an error, which would otherwise go unseen.
        self._counting.submit(self._count, job).add_done_callback(lambda done: done.result())

    def runs(self) -> list[Run]:
        """The counts and the sessions of the requests that have ended in this process: real ones, then in shadow."""
        return [self._counting.submit(counter.run).result() for counter in self._counters.values()]

    def totals(self) -> Counts:
        """The counts of the requests that have ended in this process, but for those that were held out."""
        return self._counting.submit(self._counters[self.shadow].run).result().totals

    def has_outgrown_window(self) -> bool:
        """Whether the latest main conversation fits the model's context window only with our cuts."""
        return self._counting.submit(lambda: self._counters[False].outgrown is not None).result()

    def flush(self) -> None:
        """Wait until every request that has ended is counted and saved."""
        self.runs()
        for counter in self._counters.values():
            self._saving.submit(counter.save).result()

    def metrics(self) -> bytes:
        return generate_latest(self._registry)

    def collect(self) -> Iterator[Metric]:
        totals = self.totals()
        _, in_shadow = self.runs()
        for name, meaning in MEANINGS.items():
            counts = in_shadow.totals if name.startswith(SHADOW) else totals
            yield CounterMetricFamily(f"attncompress_{name}", meaning, counts[name])
        yield GaugeMetricFamily("attncompress_saved_usd", "The saving, in US dollars", totals.saved_usd)
        yield GaugeMetricFamily("attncompress_saved_share", "The saving, of the whole bill", totals.saved_share)

    def _count(self, job: Job) -> None:
        reply = job.reply
        if job.in_shadow and reply:
            self._decide_in_shadow(job)
        self.uncut.note(job)
        if reply and reply.lost_reasoning:
            job.events["reasoning_lost"] = 1
        exchange = Exchange(
            owner=job.owner,
            arrived=job.arrived,
            result=job.result,
            model=job.model,
            headers=job.headers,
            is_answered=reply is not None,
            usage=reply.usage if reply else None,
            events=job.events,
            place=job.place,
        )
        counter = self._counters[job.in_shadow]
        session = counter.count(exchange)
        self._saving.submit(counter.save)
        if session and job.result:
            self.labels.note(job.result, owner=job.owner, session=session)

    def _decide_in_shadow(self, job: Job) -> None:
        """Set the job's result to what would have been sent."""
        job.chosen |= Options(owner=shadow_of(job.owner), at=job.arrived)
        if self.shadow:
            # Unlike a held-out agent, this one was given no way to recall, and would have been.
            job.chosen["recall"] = self._compressor.settings.recall
        job.take(compress_or_hold(self._compressor, job.body, self._rewriter.options(job)))
