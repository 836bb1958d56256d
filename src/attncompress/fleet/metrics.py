"""One /metrics page for the whole fleet. A scrape lands on any replica, so its own counters would seem to jump."""

from collections.abc import Iterable, Iterator
from typing import Any

from prometheus_client import Metric
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.parser import text_string_to_metric_families
from prometheus_client.registry import Collector
from ray.serve.handle import DeploymentHandle

from attncompress.fleet.broadcast import ask_all

_SCORER_COUNTERS = {
    "readings": "Prompts read",
    "hits": "Readings that found a prefix in the KV cache",
    "model_tokens": "Tokens that went through the model",
    "reused_tokens": "Tokens that came from the KV cache",
    "out_of_memory": "Times that the device ran out of memory",
    "refused": "Readings refused because the queue was full",
}
_SCORER_GAUGES = {"kv_bytes": "Size of the KV cache", "waiting": "Readings in the queue"}


class FleetMetrics(Collector):
    def __init__(self, proxies: DeploymentHandle[Any], scorers: DeploymentHandle[Any] | None) -> None:
        self._proxies, self._scorers = proxies, scorers

    def collect(self) -> Iterator[Metric]:
        yield from _merged(ask_all(self._proxies, "metrics"))
        if self._scorers:
            yield from _of_scorers(ask_all(self._scorers, "counters"))


def _merged(pages: Iterable[tuple[str, str]]) -> Iterable[Metric]:
    families: dict[str, Metric] = {}
    for replica, page in pages:
        for family in text_string_to_metric_families(page):
            merged = families.setdefault(family.name, Metric(family.name, family.documentation, family.type))
            for sample in family.samples:
                merged.add_sample(sample.name, {**sample.labels, "replica": replica}, sample.value)
    return families.values()


def _of_scorers(answers: list[tuple[str, dict[str, int]]]) -> Iterator[Metric]:
    for kind, meanings in ((CounterMetricFamily, _SCORER_COUNTERS), (GaugeMetricFamily, _SCORER_GAUGES)):
        for name, meaning in meanings.items():
            family = kind(f"attncompress_scorer_{name}", meaning, labels=["replica"])
            for replica, counts in answers:
                family.add_metric([replica], counts[name])
            yield family
