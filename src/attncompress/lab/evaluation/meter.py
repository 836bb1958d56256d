"""What an attempt uses and costs, and the cap on what all of them spend."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from threading import Lock
from typing import Any, Unpack

from attncompress.billing.prices import Prices, Usage, prices_for
from attncompress.compressor import Compressor, Payload
from attncompress.integrations.adapter import Adapter, usage_in
from attncompress.lab.evaluation import programs
from attncompress.lab.evaluation.errors import EvalError, Stopped
from attncompress.options import Options
from attncompress.result import Result
from attncompress.settings import RecallKind, Settings


@dataclass
class Use:
    """The agent's tokens are the provider's own counts, summed over all steps. Costs are in US dollars."""

    steps: int = 0
    input_tokens: int = 0
    """Cached ones included."""
    cached_tokens: int = 0
    output_tokens: int = 0
    scoring_tokens: int = 0
    agent_cost: float = 0.0
    compression_cost: float = 0.0
    agent_seconds: float = 0.0
    compression_seconds: float = 0.0
    fallbacks: int = 0
    recalls: int | None = None
    """None in results that were saved without this count."""


@dataclass(frozen=True)
class Tariff:
    """Overrides for the listed prices, in US dollars per million tokens."""

    input: float | None = None
    output: float | None = None
    scoring: float = 0.0

    def of_agent(self, model: str, settings: Settings, tokens: int = 0) -> Prices:
        prices = prices_for(model, settings, tokens=tokens)
        if self.input is not None:
            prices = replace(prices, input_per_token=self.input / 1e6)
        if self.output is not None:
            prices = replace(prices, output_per_token=self.output / 1e6)
        if prices.input_per_token is None or prices.output_per_token is None:
            raise EvalError(f"{model} has no listed price: give --input-price and --output-price")
        return prices


class Budget:
    """Every payment is written down at once, so the cap also counts earlier runs and unfinished attempts."""

    def __init__(self, cap: float, ledger: Path) -> None:
        self._cap, self._ledger, self._lock = cap, ledger, Lock()
        self._halted: str | None = None
        self.spent = sum(map(float, ledger.read_text().split())) if ledger.exists() else 0.0

    def pay(self, dollars: float) -> None:
        with self._lock, self._ledger.open("a") as stream:
            self.spent += dollars
            stream.write(f"{dollars:.9f}\n")

    def halt(self, reason: str) -> None:
        self._halted = self._halted or reason

    @property
    def stop_reason(self) -> str | None:
        if programs.interrupted.is_set():
            return "interrupted"
        capped = f"${self.spent:.2f} is spent, and --max-cost is {self._cap:g}" if self.spent >= self._cap else None
        return self._halted or capped


class Meter(Adapter):
    """The adapter of one attempt. Every request passes `compress`, and every reply must be passed to `record`."""

    def __init__(
        self,
        compressor: Compressor,
        recall: RecallKind,
        owner: str,
        *,
        budget: Budget,
        prices: Callable[[int], Prices],
        llm_prices: Prices,
        scoring_price: float,
    ) -> None:
        super().__init__(recall, {}, compressor, owner, client="eval", shadow=False)
        self.stopped = False
        self._budget, self._prices, self._llm_prices, self._scoring_price = budget, prices, llm_prices, scoring_price
        self._use = Use(recalls=0)
        self._started: float | None = None
        self._sent: Result | None = None

    def compress(
        self, payload: Payload, *, headers: Mapping[str, str] | None = None, **options: Unpack[Options]
    ) -> Result | None:
        if self._budget.stop_reason:
            self.stopped = True
            raise Stopped
        started = time.perf_counter()
        # The clock starts here, so that it leaves out the start of a container.
        self._started = self._started or started
        result = self._sent = super().compress(payload, headers=headers, **options)
        self._use.compression_seconds += time.perf_counter() - started
        if result:
            stats, turns = result.stats, result.request.history.turns
            self._use.recalls = sum(call.purpose.kind == "recall" for turn in turns for call in turn.calls)
            llm = self._llm_prices.dollars(Usage(stats.llm_input_tokens, output=stats.llm_output_tokens))
            self._use.scoring_tokens += stats.model_tokens
            self._use.compression_cost += llm + stats.model_tokens * self._scoring_price / 1e6
            # The scoring model runs here, so its list price is no money spent.
            self._budget.pay(llm)
        return result

    def record(self, reported: Mapping[str, Any] | None) -> None:
        """Count a reply, from its `usage` in any format."""
        usage = usage_in(reported)
        if not (usage and usage.input):
            raise self.halt("the provider reports no token usage, so nothing can be priced or capped")
        self.observe(self._sent, usage)
        cost = self._prices(usage.input).dollars(usage)
        self._budget.pay(cost)
        self._use.steps += 1
        self._use.input_tokens += usage.input
        self._use.cached_tokens += usage.read or 0
        self._use.output_tokens += usage.output
        self._use.agent_cost += cost

    def check_refusal(self, status: int | None) -> None:
        """A wrong key or model would fail every task alike, so it ends the experiment. Later on, 403 is moderation."""
        if status in (401, 402) or (status in (403, 404) and not self._use.steps):
            raise self.halt(f"the provider answered {status}: check the key, its credit and the model's name")

    def halt(self, reason: str) -> Stopped:
        self._budget.halt(reason)
        self.stopped = True
        return Stopped(reason)

    def finish(self) -> Use:
        seconds = time.perf_counter() - self._started if self._started else 0.0
        return replace(self._use, agent_seconds=seconds - self._use.compression_seconds, fallbacks=self.fallbacks)
