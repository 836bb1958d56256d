"""Replay one session through one method, and count."""

import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache

from attncompress.billing.money import cost_of
from attncompress.billing.prices import Prices, Usage, prices_for
from attncompress.formats.wrapped import unwrap
from attncompress.history.quotes import Items, missing
from attncompress.lab.bench.caches import BreakpointCache, PrefixCache
from attncompress.lab.bench.evidence import needed, share_kept
from attncompress.lab.bench.messages_client import as_anthropic, requests_with_breakpoints
from attncompress.lab.bench.prompt import BilledPrompt, BilledPrompts
from attncompress.lab.bench.readings import CachedReader
from attncompress.logs.whole_sessions import WholeSession
from attncompress.replay.lookups import recent_lines
from attncompress.replay.play import Replayed, WholeBill, replay, scratch_compressor
from attncompress.replay.recorded import SECONDS_A_TURN
from attncompress.replay.run import Run
from attncompress.settings import Settings

OLD_TAIL = 2
"""Old evidence lies in no output of this many newest turns, whatever the method's own tail."""
SAMPLE_EVERY = 5
"""The recent lines are counted on every request of this many."""

_unwrapped = lru_cache(maxsize=4096)(unwrap)


@dataclass(kw_only=True)
class InputBill:
    """The estimated input alone, summed over a session's requests. Costs are in input tokens at the full price."""

    tokens: int = 0
    cached_tokens: int = 0
    prefix: float = 0.0
    breakpoints: float = 0.0


@dataclass(kw_only=True)
class Measurement:
    """The figures of one session under one method."""

    whole: WholeBill = field(default_factory=WholeBill)
    raw: InputBill = field(default_factory=InputBill)
    sent: InputBill = field(default_factory=InputBill)
    all_evidence: float | None = None
    old_evidence: float | None = None
    breakpoint_evidence: float | None = None
    """All evidence, in the replay that gave the breakpoint bill."""
    llm_tokens: int = 0
    llm_cost: float = 0.0
    """What a baseline paid its LLM, in the agent's input tokens."""
    model_tokens: int = 0
    edits: int = 0
    voided_reasoning: int = 0
    windowed: bool = False
    dollars_per_token: float | None = None
    """The mean price of an input token, over the session's models. None if none has a listed price."""
    seconds: list[float] = field(default_factory=list)
    """By request."""


def measure(
    session: WholeSession,
    settings: Settings,
    reader: CachedReader | None = None,
    *,
    advance: Callable[[], None] = lambda: None,
    details: bool = True,
) -> Measurement:
    """`advance` is called after each request. `details` adds the input bills and the evidence, which take longer."""
    found = Measurement(whole=WholeBill(simulated=not any(log.replies for log in session.logs)))
    found_details = _Details(found, settings, reader)
    llm_usage = Usage(input=0)
    for stretches in session.conversations:
        run = Run.of(*stretches)
        prompts_of = BilledPrompts(run) if details and len(stretches) == 1 else None
        prompts = []
        for replayed in replay(run, settings, reader):
            stats = replayed.result.stats
            if reader:
                stats.seconds += reader.take_saved_seconds()
            found.whole.add(replayed.outcome)
            if replayed.outcome.is_counted:
                _add_work(found, replayed)
                llm_usage += Usage(input=stats.llm_input_tokens, output=stats.llm_output_tokens)
            if prompts_of:
                prompts.append(prompts_of(replayed.result.messages))
            advance()
        if prompts_of:
            found_details.add(run, prompts)
        elif details:
            for log in stretches:
                found_details.add_stretch(Run.of(log))
    if found.whole.raw_usd:
        found.dollars_per_token = found.whole.raw_usd / found.whole.raw
    _add_llm_cost(found, llm_usage, settings.llm_model or session.first.model)
    return found


def _add_work(found: Measurement, replayed: Replayed) -> None:
    stats = replayed.result.stats
    found.model_tokens += stats.model_tokens
    found.edits += stats.edited
    found.voided_reasoning += stats.voids_reasoning
    found.windowed = found.windowed or stats.windowed
    found.seconds.append(round(stats.seconds, 5))
    if (replayed.outcome.turn + 1) % SAMPLE_EVERY == 0:
        in_view, lines = recent_lines(replayed.result.view)
        found.whole.recent_lines_in_view += in_view
        found.whole.recent_lines += lines


def _add_llm_cost(found: Measurement, usage: Usage, model: str | None) -> None:
    found.llm_tokens = usage.input + usage.output
    # The usage is of many requests, so its size says nothing of their price tier.
    dollars = prices_for(model).dollars(usage)
    if dollars and found.dollars_per_token:
        found.llm_cost = dollars / found.dollars_per_token
    else:
        found.llm_cost = Prices().cost(usage)


@dataclass
class _Evidence:
    """By request: what the agent went on to quote, and what of that the request lacked."""

    wanted: list[Items] = field(default_factory=list)
    lost: list[Items] = field(default_factory=list)

    def add(self, run: Run, prompts: Sequence[BilledPrompt], tail: int = 0) -> float | None:
        """Add a run's requests, and return the share that was kept in all so far."""
        wanted = needed(run.history, tail)[run.inherited :]
        self.wanted += wanted
        self.lost += map(_lacking, wanted, prompts[run.inherited :])
        return share_kept(self.wanted, self.lost)


class _Details:
    """Adds the input bills and the evidence to a measurement. These keep to the recorded compactions."""

    def __init__(self, found: Measurement, settings: Settings, reader: CachedReader | None) -> None:
        self._found = found
        self._settings = settings
        self._reader = reader
        self._all_evidence = _Evidence()
        self._old_evidence = _Evidence()
        self._breakpoint_evidence = _Evidence()

    def add_stretch(self, run: Run) -> None:
        """Replay a stretch between compactions alone, and add it."""
        prompts_of = BilledPrompts(run)
        self.add(run, [prompts_of(result.messages) for result, _ in replay(run, self._settings, self._reader)])

    def add(self, run: Run, prompts: Sequence[BilledPrompt]) -> None:
        """Add a run with no compaction, whose requests were sent as these prompts."""
        found = self._found
        uncut = _uncut_prompts(run)
        self._add_prefix_bill(found.raw, run, uncut)
        self._add_prefix_bill(found.sent, run, prompts)
        found.all_evidence = self._all_evidence.add(run, prompts)
        found.old_evidence = self._old_evidence.add(run, prompts, OLD_TAIL)
        # The other methods pay no heed to the cache, so a second replay would only repeat their decisions.
        if self._settings.method == "auto":
            run = as_anthropic(run)
            uncut = _uncut_prompts(run)
            prompts = self._replay_with_breakpoints(run)
            found.breakpoint_evidence = self._breakpoint_evidence.add(run, prompts)
        else:
            found.breakpoint_evidence = found.all_evidence
        found.raw.breakpoints += self._cost(run, map(BreakpointCache(), uncut[run.kept :]))
        found.sent.breakpoints += self._cost(run, map(BreakpointCache(), prompts[run.kept :]))
        if self._reader:
            self._reader.take_saved_seconds()

    def _add_prefix_bill(self, bill: InputBill, run: Run, prompts: Sequence[BilledPrompt]) -> None:
        usages = list(map(PrefixCache(), prompts[run.kept :]))
        counted = sum(usages[run.inherited - run.kept :], Usage(input=0))
        bill.tokens += counted.input
        bill.cached_tokens += counted.read or 0
        bill.prefix += self._cost(run, usages)

    def _cost(self, run: Run, usages: Iterable[Usage]) -> float:
        """The cost of a run's own requests, given the usage of each from turn `run.kept` on."""
        counted = ((turn, usage) for turn, usage in enumerate(usages, run.kept) if turn >= run.inherited)
        return sum(cost_of(usage, run.model_at(turn), self._settings).tokens for turn, usage in counted)

    def _replay_with_breakpoints(self, run: Run) -> list[BilledPrompt]:
        cache = BreakpointCache()
        prompts_of = BilledPrompts(run)
        prompts = []
        started = time.time()
        with scratch_compressor(self._settings, self._reader) as compressor:
            for turn, body in enumerate(requests_with_breakpoints(run)):
                at = started + turn * SECONDS_A_TURN
                result = compressor.compress(body, model=run.model, format=run.format, kind=run.kind, at=at)
                prompts.append(prompts_of(result.messages))
                compressor.record_reply(result, cache(prompts[-1]))
        return prompts


def _uncut_prompts(run: Run) -> list[BilledPrompt]:
    prompts_of = BilledPrompts(run)
    return [prompts_of(body["messages"]) for body in run.requests()]


def _lacking(wanted: Items, prompt: BilledPrompt) -> Items:
    received = (piece.text for piece in reversed(prompt.pieces) if piece.kind in ("result", "user"))
    return missing(wanted, (shown for text in received for shown, _ in _unwrapped(text)))
