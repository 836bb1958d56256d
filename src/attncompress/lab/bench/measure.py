"""Replay one run through one method, and count."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import islice

from attncompress.billing.prices import Prices, Usage, prices_for
from attncompress.formats.wrapped import unwrap
from attncompress.lab.bench.readings import CachedReader
from attncompress.replay.caches import BreakpointCache, PrefixCache
from attncompress.replay.evidence import Items, missing, needed, share_kept
from attncompress.replay.prompt import Prompt
from attncompress.replay.recorded import cache_lifetime
from attncompress.replay.replay import replay
from attncompress.replay.run import Run
from attncompress.replay.whole_bill import Meter, WholeBill
from attncompress.result import Result, Stats
from attncompress.settings import Settings

OLD_TAIL = 2
"""Old evidence lies in no output of this many newest turns, whatever the method's own tail."""

_unwrapped = lru_cache(maxsize=4096)(unwrap)


@dataclass
class Bill:
    """The estimated input alone, summed over a run's requests. Costs are in input tokens at the full price."""

    tokens: int = 0
    cached_tokens: int = 0
    prefix: float = 0.0
    breakpoints: float = 0.0


@dataclass
class Measurement:
    whole: WholeBill
    raw: Bill = field(default_factory=Bill)
    sent: Bill = field(default_factory=Bill)
    all_evidence: float | None = None
    old_evidence: float | None = None
    breakpoint_evidence: float | None = None
    """All evidence, in the replay that gave the breakpoint bill."""
    llm_tokens: int = 0
    llm_cost: float = 0.0
    model_tokens: int = 0
    edits: int = 0
    voided_reasoning: int = 0
    windowed: bool = False
    dollars_per_token: float | None = None
    seconds: list[float] = field(default_factory=list)
    """By request."""


def measure(
    run: Run,
    model: str | None,
    settings: Settings,
    reader: CachedReader | None,
    advance: Callable[[], None] = lambda: None,
    *,
    details: bool = True,
) -> Measurement:
    """`advance` is called after each request. `details` adds the input bills and the evidence, which take longer."""
    lifetime = settings.cache_lifetime or cache_lifetime(run, model)
    timed = replace(settings, cache_lifetime=lifetime)
    meter = Meter(run, lambda tokens: prices_for(model, settings, tokens=tokens, lifetime=lifetime))
    prompts, stats = [], []
    for result in replay(
        run.requests(), run.format, model, timed, reader, meter.recorded.times, lambda r: meter.charge(r.decision)
    ):
        result.stats.seconds += reader.take_saved_seconds() if reader else 0
        stats.append(result.stats)
        if details:
            prompts.append(run.prompts(result.messages))
        advance()
    prices = prices_for(model, settings)
    found = Measurement(meter.bill, dollars_per_token=prices.input_per_token)
    _add_work(found, stats[run.inherited :], prices, prices_for(settings.llm_model or model))
    if details:
        found.raw, found.sent = _bill(run, _uncompressed(run), prices), _bill(run, prompts, prices)
        found.all_evidence = found.breakpoint_evidence = _evidence(run, prompts)
        found.old_evidence = _evidence(run, prompts, OLD_TAIL)
    # The other methods pay no heed to the cache, so a second replay would only repeat their decisions and their cost.
    if details and settings.method == "auto":
        marked = run.as_anthropic()
        marked_prompts = _with_breakpoints(marked, model, settings, reader)
        found.raw.breakpoints = _bill(marked, _uncompressed(marked), prices).breakpoints
        found.sent.breakpoints = _bill(marked, marked_prompts, prices).breakpoints
        found.breakpoint_evidence = _evidence(marked, marked_prompts)
    return found


def _with_breakpoints(run: Run, model: str | None, settings: Settings, reader: CachedReader | None) -> list[Prompt]:
    cache, prompts = BreakpointCache(), []

    def provider(result: Result) -> Usage:
        prompts.append(run.prompts(result.messages))
        return cache(prompts[-1])

    for _ in replay(run.requests(), run.format, model, settings, reader, provider=provider):
        if reader:
            reader.take_saved_seconds()
    return prompts


def _uncompressed(run: Run) -> Iterator[Prompt]:
    return (run.prompts(body["messages"]) for body in run.requests())


def _bill(run: Run, prompts: Iterable[Prompt], prices: Prices) -> Bill:
    bill, prefix, breakpoints = Bill(), PrefixCache(), BreakpointCache()
    sent = islice(prompts, run.kept, None)
    for prompt in islice(sent, run.inherited - run.kept):
        prefix(prompt)
        breakpoints(prompt)
    for prompt in sent:
        usage = prefix(prompt)
        bill.tokens += usage.input
        bill.cached_tokens += usage.read or 0
        bill.prefix += prices.cost(usage)
        bill.breakpoints += prices.cost(breakpoints(prompt))
    return bill


def _lacking(wanted: Items, prompt: Prompt) -> Items:
    received = (piece.text for piece in reversed(prompt.pieces) if piece.kind in ("result", "user"))
    return missing(wanted, (shown for text in received for shown, _ in _unwrapped(text)))


def _evidence(run: Run, prompts: list[Prompt], tail: int = 0) -> float | None:
    wanted = needed(run.history, tail)[run.inherited :]
    return share_kept(wanted, list(map(_lacking, wanted, prompts[run.inherited :])))


def _add_work(found: Measurement, stats: list[Stats], agent: Prices, llm: Prices) -> None:
    read, written = sum(stat.llm_input_tokens for stat in stats), sum(stat.llm_output_tokens for stat in stats)
    found.llm_tokens = read + written
    usage = Usage(read, output=written)
    if agent.input_per_token and llm.input_per_token and llm.output_per_token:
        found.llm_cost = llm.dollars(usage) / agent.input_per_token
    else:
        found.llm_cost = Prices().cost(usage)
    found.model_tokens = sum(stat.model_tokens for stat in stats)
    found.edits = sum(stat.edited for stat in stats)
    found.voided_reasoning = sum(stat.voids_reasoning for stat in stats)
    found.windowed = any(stat.windowed for stat in stats)
    found.seconds = [round(stat.seconds, 5) for stat in stats]
