"""What a request's tokens cost, and how many of each kind the provider counted."""

import math
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

from attncompress.billing.models import UNKNOWN, family_of
from attncompress.settings import Settings

if TYPE_CHECKING:
    from genai_prices.types import PriceCalculation, TieredPrices

OUTPUT = 5.0
"""The price of an unknown model's output token, as a multiple of its input price."""
USUAL_WINDOW = 200_000
"""The context window, in tokens, that a model is taken to have if it is not listed."""
TIER_STEP = 1000
"""Prices step up at multiples of this many tokens, so few sizes need looking up."""


@dataclass(frozen=True)
class Usage:
    """The tokens of one request and its reply, as the provider counts them."""

    input: int
    """All input tokens, those read from the cache and written to it included."""
    read: int | None = None
    """Input tokens read from the cache. None if the provider does not say."""
    written: int = 0
    """Input tokens written to the cache."""
    output: int = 0
    long_written: int | None = None
    """The part of `written` that was granted the long cache lifetime. None if the provider does not say."""
    iterations: tuple["Iteration", ...] = ()
    """Further runs of a model that the reply took, such as a compaction. The counts above leave them out."""

    @property
    def uncached(self) -> int:
        """Input tokens that were neither read from the cache nor written to it."""
        return max(self.input - (self.read or 0) - self.written, 0)

    @property
    def with_iterations(self) -> "Usage":
        """All the tokens that were billed. This is for counting them: iterations may have other prices."""
        return sum((iteration.usage for iteration in self.iterations), replace(self, iterations=()))

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            input=self.input + other.input,
            read=_sum_if_known(self.read, other.read),
            written=self.written + other.written,
            output=self.output + other.output,
            long_written=_sum_if_known(self.long_written, other.long_written),
            iterations=self.iterations + other.iterations,
        )


class Iteration(NamedTuple):
    """One further run of a model within a reply."""

    usage: Usage
    model: str | None = None
    """None for the request's own model."""


def _sum_if_known(first: int | None, second: int | None) -> int | None:
    if first is None and second is None:
        return None
    return (first or 0) + (second or 0)


@dataclass(frozen=True)
class Prices:
    """What one model's tokens cost. The defaults stand for an unknown model."""

    read: float = UNKNOWN.read
    """The price of reading a token from the cache, as a multiple of the input price."""
    write: float = UNKNOWN.write
    """The price of writing a token to the cache for the lifetime that was asked for, in the same unit."""
    input_per_token: float | None = None
    """The price of an input token in US dollars, if the model is listed."""
    output_per_token: float | None = None
    """The price of an output token in US dollars, if the model is listed."""
    short_write: float | None = None
    """The price of a write that was granted the short lifetime. None means `write`."""
    long_write: float | None = None
    """The price of a write that was granted the long lifetime. None means `write`."""

    def cost(self, usage: Usage) -> float:
        """The cost of one request without its iterations, in input tokens at the full price."""
        output_price = OUTPUT
        if self.input_per_token and self.output_per_token:
            output_price = self.output_per_token / self.input_per_token
        return self._input_cost(usage) + usage.output * output_price

    def dollars(self, usage: Usage) -> float:
        """The cost of one request without its iterations, in US dollars. 0 for a model with no listed price."""
        input_dollars = self._input_cost(usage) * (self.input_per_token or 0)
        output_dollars = usage.output * (self.output_per_token or 0)
        return input_dollars + output_dollars

    def _input_cost(self, usage: Usage) -> float:
        writing = usage.written * self.write
        if usage.long_written is not None:
            writing = usage.long_written * (self.long_write or self.write)
            writing += max(usage.written - usage.long_written, 0) * (self.short_write or self.write)
        return (usage.read or 0) * self.read + writing + usage.uncached


def prices_for(
    model: str | None, settings: Settings | None = None, *, tokens: int = 0, lifetime: float | None = None
) -> Prices:
    """A model's prices for a request of `tokens` tokens whose cache entries live for `lifetime` seconds.

    Some models charge more for a large request or a long lifetime. The settings override the cache prices.
    """
    tier_tokens = math.ceil(tokens / TIER_STEP) * TIER_STEP
    prices = _model_prices(model, tier_tokens, lifetime or 0)
    if settings and settings.cache_read_price is not None:
        prices = replace(prices, read=settings.cache_read_price)
    if settings and settings.cache_write_price is not None:
        prices = replace(prices, write=settings.cache_write_price, short_write=None, long_write=None)
    return prices


def context_window(model: str | None) -> int:
    """The most tokens that the model reads. One that is not listed is taken to have the usual window."""
    listed = _listed(model) if model else None
    if listed and listed.model.context_window:
        return listed.model.context_window
    return USUAL_WINDOW


def compaction_window(model: str | None) -> int:
    """The window that a client compacts this model's history to stay within."""
    window = context_window(model)
    return min(window, family_of(model).client_window or window)


@lru_cache(maxsize=4096)
def _model_prices(model: str | None, tokens: int, lifetime: float) -> Prices:
    """The prices that genai-prices lists for a model, with its family's in place of any that are missing."""
    family = family_of(model)
    prices = Prices(read=family.read, short_write=family.write, long_write=family.long_write)
    found = _listed(model) if model else None
    input_price = _at_size(found.model_price.input_mtok, tokens) if found else 0
    if found and input_price:
        listed = found.model_price
        # A model that lists no price for writes at all charges nothing extra for them.
        usual_long_write = family.long_write if listed.cache_write_mtok else 1.0
        prices = Prices(
            # A missing price for reads does not show that there is no cache.
            read=_at_size(listed.cache_read_mtok, tokens) / input_price or family.read,
            short_write=_at_size(listed.cache_write_mtok, tokens) / input_price or 1.0,
            long_write=_at_size(listed.cache_write_1h_mtok, tokens) / input_price or usual_long_write,
            input_per_token=input_price / 1e6,
            output_per_token=_at_size(listed.output_mtok, tokens) / 1e6,
        )
    write = prices.long_write if lifetime >= family.long_lifetime else prices.short_write
    return replace(prices, write=write or family.write)


@lru_cache(maxsize=256)
def _listed(model: str) -> "PriceCalculation | None":
    """The model's entry in genai-prices, if it has one with an input price."""
    import genai_prices  # Slow to import, and recall needs no prices.

    # Gateways and frameworks put the provider first, as in anthropic/claude-sonnet-4-5.
    provider, _, name = model.rpartition("/")
    for reference, provider_id in ((model, None), (name, None), (name, provider.rpartition("/")[2]), (name, "aws")):
        try:
            found = genai_prices.calc_price(genai_prices.Usage(), reference, provider_id=provider_id or None)
        except LookupError:
            continue
        if found.model_price.input_mtok:
            return found
    return None


def _at_size(price: "Decimal | TieredPrices | None", tokens: int) -> float:
    """A listed price in dollars per million tokens, at the tier for a request of this size. 0 if there is none."""
    if price is None or isinstance(price, Decimal | int | float):
        return float(price or 0)
    for tier in reversed(price.tiers):
        if tokens > tier.start:
            return float(tier.price)
    return float(price.base)
