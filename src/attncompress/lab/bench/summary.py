"""Sum up one method over all runs."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean, median

import numpy as np

from attncompress.lab.bench.measure import Measurement

RESAMPLES = 2000


@dataclass(frozen=True)
class Estimate:
    """With its 95% interval, from resampling whole runs. One run gives none."""

    value: float
    low: float | None = None
    high: float | None = None


@dataclass(frozen=True)
class Row:
    """Tokens and bills are shares of the uncompressed ones. An LLM baseline's own cost is part of its bills."""

    method: str
    whole_bill: Estimate | None
    whole_bill_by_client: dict[str, Estimate | None]
    median_whole_bill: float
    worst_whole_bill: float
    lookups_per_100: Estimate | None
    recent_lines_in_view: Estimate | None
    raw_whole_dollars: float | None
    sent_whole_dollars: float | None
    tokens: Estimate | None
    bill: Estimate | None
    breakpoint_bill: Estimate | None
    worst_bill: float | None
    worst_breakpoint_bill: float | None
    cache_hit_rate: Estimate | None
    all_evidence: Estimate | None
    old_evidence: Estimate | None
    breakpoint_evidence: Estimate | None
    model_tokens_per_run: float
    llm_tokens_per_run: float
    edits_per_run: float
    p50_seconds: float
    p95_seconds: float
    raw_dollars: float | None
    sent_dollars: float | None
    windowed: bool
    voided_reasoning: int


def summarise(method: str, runs: Sequence[Measurement], clients: Sequence[str] = ()) -> Row:
    """`clients` names each run's."""
    whole = [(run.whole.sent + run.llm_cost, run.whole.raw) for run in runs]
    by_client: dict[str, list[tuple[float, float]]] = {}
    for client, pair in zip(clients, whole, strict=False):
        by_client.setdefault(client, []).append(pair)
    bills = [(run.sent.prefix + run.llm_cost, run.raw.prefix) for run in runs]
    breakpoint_bills = [(run.sent.breakpoints + run.llm_cost, run.raw.breakpoints) for run in runs]
    p50, p95 = np.percentile([seconds for run in runs for seconds in run.seconds], [50, 95])
    rates = [run.dollars_per_token or 0.0 for run in runs]
    sent_dollars, raw_dollars = map(float, np.dot(rates, bills)) if all(rates) else (None, None)
    sent_whole, raw_whole = map(float, np.dot(rates, whole)) if all(rates) else (None, None)
    return Row(
        method=method,
        whole_bill=ratio(whole),
        whole_bill_by_client={client: ratio(pairs) for client, pairs in sorted(by_client.items())},
        median_whole_bill=median(_shares(whole) or [1]),
        worst_whole_bill=max(_shares(whole), default=1),
        lookups_per_100=ratio([(100 * run.whole.lookups, run.whole.requests) for run in runs]),
        recent_lines_in_view=ratio([(run.whole.recent_lines_in_view, run.whole.recent_lines) for run in runs]),
        raw_whole_dollars=raw_whole,
        sent_whole_dollars=sent_whole,
        tokens=ratio([(run.sent.tokens, run.raw.tokens) for run in runs]),
        bill=ratio(bills),
        breakpoint_bill=ratio(breakpoint_bills),
        worst_bill=max(_shares(bills), default=None),
        worst_breakpoint_bill=max(_shares(breakpoint_bills), default=None),
        cache_hit_rate=ratio([(run.sent.cached_tokens, run.sent.tokens) for run in runs]),
        all_evidence=mean([run.all_evidence for run in runs]),
        old_evidence=mean([run.old_evidence for run in runs]),
        breakpoint_evidence=mean([run.breakpoint_evidence for run in runs]),
        model_tokens_per_run=fmean(run.model_tokens for run in runs),
        llm_tokens_per_run=fmean(run.llm_tokens for run in runs),
        edits_per_run=fmean(run.edits for run in runs),
        p50_seconds=float(p50),
        p95_seconds=float(p95),
        raw_dollars=raw_dollars,
        sent_dollars=sent_dollars,
        windowed=any(run.windowed for run in runs),
        voided_reasoning=sum(run.voided_reasoning for run in runs),
    )


def _shares(pairs: Sequence[tuple[float, float]]) -> list[float]:
    return [sent / raw for sent, raw in pairs if raw]


def mean(values: Sequence[float | None]) -> Estimate | None:
    return ratio([(value, 1) for value in values if value is not None])


def ratio(pairs: Sequence[tuple[float, float]]) -> Estimate | None:
    """The sum of the runs' first numbers over the sum of their second."""
    pairs = [pair for pair in pairs if pair[1]]
    if not pairs:
        return None
    table = np.array(pairs, dtype=float)  # runs x 2
    value = float(table[:, 0].sum() / table[:, 1].sum())
    if len(pairs) == 1:
        return Estimate(value)
    draw = np.random.default_rng(0).integers
    sums = np.array([table[draw(len(pairs), size=len(pairs))].sum(axis=0) for _ in range(RESAMPLES)])
    low, high = np.percentile(sums[:, 0] / sums[:, 1], [2.5, 97.5])
    return Estimate(value, float(low), float(high))
