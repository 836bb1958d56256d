"""Replay one run through one method, and count."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import islice

from attncompress.billing.prices import Prices, prices_for
from attncompress.formats.wrapped import unwrap
from attncompress.lab.bench.caches import BreakpointCache, PrefixCache
from attncompress.lab.bench.evidence import Items, missing, needed, share_kept
from attncompress.lab.bench.prompt import Prompt
from attncompress.lab.bench.readings import CachedReader
from attncompress.lab.bench.recalls import Recalls
from attncompress.lab.bench.replay import replay
from attncompress.lab.bench.run import Run
from attncompress.result import Stats
from attncompress.settings import Settings

OLD_TAIL = 2
"""Old evidence lies in no output of this many newest turns, whatever the method's own tail."""
OUTPUT_PRICE = 5.0
"""An output token of an unknown model, in input tokens."""

_unwrapped = lru_cache(maxsize=4096)(unwrap)


@dataclass
class Bill:
    """Sums over a run's requests. Costs are in input tokens at the full price."""

    tokens: int = 0
    cached_tokens: int = 0
    prefix: float = 0.0
    breakpoints: float = 0.0


@dataclass
class Measurement:
    raw: Bill
    sent: Bill
    all_evidence: float | None = None
    old_evidence: float | None = None
    breakpoint_evidence: float | None = None
    """All evidence, in the replay that gave the breakpoint bill."""
    recall_turns: int = 0
    recall_cost: float = 0.0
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
) -> Measurement:
    """`advance` is called after each request."""
    prices = prices_for(model, settings)
    prompts, stats = [], []
    for prompt, stat in _replayed(run, model, settings, reader):
        prompts.append(prompt)
        stats.append(stat)
        advance()
    found = Measurement(
        raw=_bill(run, _uncompressed(run), prices),
        sent=_bill(run, prompts, prices),
        all_evidence=_evidence(run, prompts),
        old_evidence=_evidence(run, prompts, OLD_TAIL),
        dollars_per_token=prices.input_per_token,
    )
    found.breakpoint_evidence = found.all_evidence
    # The other methods pay no heed to the cache, so a second replay would only repeat their decisions and their cost.
    if settings.method == "auto":
        marked = run.as_anthropic()
        marked_prompts = [prompt for prompt, _ in _replayed(marked, model, settings, reader)]
        found.raw.breakpoints = _bill(marked, _uncompressed(marked), prices).breakpoints
        found.sent.breakpoints = _bill(marked, marked_prompts, prices).breakpoints
        found.breakpoint_evidence = _evidence(marked, marked_prompts)
    found.recall_turns, found.recall_cost = _recalls(run, prompts, prices)
    _add_work(found, stats[run.inherited :], prices, prices_for(settings.llm_model or model))
    return found


def _replayed(
    run: Run, model: str | None, settings: Settings, reader: CachedReader | None
) -> Iterator[tuple[Prompt, Stats]]:
    for result in replay(run.requests(), run.format, model, settings, reader):
        result.stats.seconds += reader.take_saved_seconds() if reader else 0
        yield run.prompts(result.messages), result.stats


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


def _recalls(run: Run, prompts: list[Prompt], prices: Prices) -> tuple[int, float]:
    recalls = Recalls(prices)
    requests = enumerate(zip(needed(run.history, horizon=1), prompts, strict=True))
    for turn, (quoted, prompt) in islice(requests, run.inherited, None):
        recalls.charge(_lacking(quoted, prompt), run.history.outputs_in(0, turn), prompt)
    return recalls.turns, recalls.cost


def _add_work(found: Measurement, stats: list[Stats], agent: Prices, llm: Prices) -> None:
    read, written = sum(stat.llm_input_tokens for stat in stats), sum(stat.llm_output_tokens for stat in stats)
    found.llm_tokens = read + written
    if agent.input_per_token and llm.input_per_token and llm.output_per_token:
        found.llm_cost = (read * llm.input_per_token + written * llm.output_per_token) / agent.input_per_token
    else:
        found.llm_cost = read + written * OUTPUT_PRICE
    found.model_tokens = sum(stat.model_tokens for stat in stats)
    found.edits = sum(stat.edited for stat in stats)
    found.voided_reasoning = sum(stat.voids_reasoning for stat in stats)
    found.windowed = any(stat.windowed for stat in stats)
    found.seconds = [round(stat.seconds, 5) for stat in stats]
