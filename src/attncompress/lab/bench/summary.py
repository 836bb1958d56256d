"""Sum up one method over all sessions."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean, median

import numpy as np

from attncompress.lab.bench.measure import Measurement

RESAMPLES = 2000


@dataclass(frozen=True)
class Estimate:
    """A figure with its 95% interval, from resampling whole sessions. One session gives none."""

    value: float
    low: float | None = None
    high: float | None = None


@dataclass(frozen=True, kw_only=True)
class Row:
    """Tokens and bills are shares of the uncompressed ones. An LLM baseline's own cost is part of its bills."""

    method: str
    whole_bill: Estimate | None
    whole_bill_by_client: dict[str, Estimate | None]
    compacting_whole_bill: Estimate | None
    """Of the sessions that their client compacted."""
    median_whole_bill: float
    worst_whole_bill: float
    lookups_per_100: Estimate | None
    recent_lines_in_view: Estimate | None
    raw_compactions: int
    sent_compactions: int
    raw_largest_context: int
    sent_largest_context: int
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
    """One row for these sessions. `clients` names the client of each."""
    by_client: dict[str, list[Measurement]] = {}
    for client, run in zip(clients, runs, strict=False):
        by_client.setdefault(client, []).append(run)
    whole_shares = _shares([_whole_bills([run])[0] for run in runs])
    bills = [(run.sent.prefix + run.llm_cost, run.raw.prefix) for run in runs]
    breakpoint_bills = [(run.sent.breakpoints + run.llm_cost, run.raw.breakpoints) for run in runs]
    p50, p95 = np.percentile([seconds for run in runs for seconds in run.seconds] or [0], [50, 95])
    sent_dollars, raw_dollars = _dollars(runs, _in_one_unit(runs, bills))
    sent_whole, raw_whole = _dollars(runs, _whole_bills(runs))
    return Row(
        method=method,
        whole_bill=ratio(_whole_bills(runs)),
        whole_bill_by_client={client: ratio(_whole_bills(own)) for client, own in sorted(by_client.items())},
        compacting_whole_bill=ratio(_whole_bills([run for run in runs if run.whole.raw_compactions])),
        median_whole_bill=median(whole_shares or [1]),
        worst_whole_bill=max(whole_shares, default=1),
        raw_compactions=sum(run.whole.raw_compactions for run in runs),
        sent_compactions=sum(run.whole.sent_compactions for run in runs),
        raw_largest_context=max(run.whole.raw_largest_context for run in runs),
        sent_largest_context=max(run.whole.sent_largest_context for run in runs),
        lookups_per_100=ratio([(100 * run.whole.lookups, run.whole.requests) for run in runs]),
        recent_lines_in_view=ratio([(run.whole.recent_lines_in_view, run.whole.recent_lines) for run in runs]),
        raw_whole_dollars=raw_whole,
        sent_whole_dollars=sent_whole,
        tokens=ratio([(run.sent.tokens, run.raw.tokens) for run in runs]),
        bill=ratio(_in_one_unit(runs, bills)),
        breakpoint_bill=ratio(_in_one_unit(runs, breakpoint_bills)),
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


def _is_priced(runs: Sequence[Measurement]) -> bool:
    return any(run.dollars_per_token for run in runs)


def _whole_bills(runs: Sequence[Measurement]) -> list[tuple[float, float]]:
    """Each session's bill with the method and without: in dollars, or in tokens if no model has a listed price."""
    if not _is_priced(runs):
        return [(run.whole.sent + run.llm_cost, run.whole.raw) for run in runs]
    return [(run.whole.sent_usd + run.llm_cost * (run.dollars_per_token or 0), run.whole.raw_usd) for run in runs]


def _in_one_unit(runs: Sequence[Measurement], bills: Sequence[tuple[float, float]]) -> list[tuple[float, float]]:
    """Bills in each session's own tokens as dollars, unless no model has a listed price."""
    if not _is_priced(runs):
        return list(bills)
    prices = [run.dollars_per_token or 0 for run in runs]
    return [(sent * price, raw * price) for (sent, raw), price in zip(bills, prices, strict=True)]


def _dollars(runs: Sequence[Measurement], bills: Sequence[tuple[float, float]]) -> tuple[float | None, float | None]:
    if not _is_priced(runs):
        return None, None
    return sum(sent for sent, _ in bills), sum(raw for _, raw in bills)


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
