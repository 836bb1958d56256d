"""Sum up one method over all runs."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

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
    tokens: Estimate | None
    bill: Estimate | None
    breakpoint_bill: Estimate | None
    recall_bill: Estimate | None
    worst_bill: float
    worst_breakpoint_bill: float
    cache_hit_rate: Estimate | None
    all_evidence: Estimate | None
    old_evidence: Estimate | None
    breakpoint_evidence: Estimate | None
    model_tokens_per_run: float
    llm_tokens_per_run: float
    recall_turns_per_run: float
    edits_per_run: float
    p50_seconds: float
    p95_seconds: float
    raw_dollars: float | None
    sent_dollars: float | None
    windowed: bool
    voided_reasoning: int


def summarise(method: str, runs: Sequence[Measurement]) -> Row:
    bills = [(run.sent.prefix + run.llm_cost, run.raw.prefix) for run in runs]
    breakpoint_bills = [(run.sent.breakpoints + run.llm_cost, run.raw.breakpoints) for run in runs]
    p50, p95 = np.percentile([seconds for run in runs for seconds in run.seconds], [50, 95])
    rates = [run.dollars_per_token or 0.0 for run in runs]
    sent_dollars, raw_dollars = map(float, np.dot(rates, bills)) if all(rates) else (None, None)
    return Row(
        method=method,
        tokens=ratio([(run.sent.tokens, run.raw.tokens) for run in runs]),
        bill=ratio(bills),
        breakpoint_bill=ratio(breakpoint_bills),
        recall_bill=ratio([(sent + run.recall_cost, raw) for run, (sent, raw) in zip(runs, bills, strict=True)]),
        worst_bill=max(sent / raw for sent, raw in bills),
        worst_breakpoint_bill=max(sent / raw for sent, raw in breakpoint_bills),
        cache_hit_rate=ratio([(run.sent.cached_tokens, run.sent.tokens) for run in runs]),
        all_evidence=mean([run.all_evidence for run in runs]),
        old_evidence=mean([run.old_evidence for run in runs]),
        breakpoint_evidence=mean([run.breakpoint_evidence for run in runs]),
        model_tokens_per_run=fmean(run.model_tokens for run in runs),
        llm_tokens_per_run=fmean(run.llm_tokens for run in runs),
        recall_turns_per_run=fmean(run.recall_turns for run in runs),
        edits_per_run=fmean(run.edits for run in runs),
        p50_seconds=float(p50),
        p95_seconds=float(p95),
        raw_dollars=raw_dollars,
        sent_dollars=sent_dollars,
        windowed=any(run.windowed for run in runs),
        voided_reasoning=sum(run.voided_reasoning for run in runs),
    )


def mean(values: Sequence[float | None]) -> Estimate | None:
    return ratio([(value, 1) for value in values if value is not None])


def ratio(pairs: Sequence[tuple[float, float]]) -> Estimate | None:
    """The sum of the runs' first numbers over the sum of their second."""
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
