"""What a request's tokens cost, and how many of each kind the provider counted."""

from dataclasses import dataclass, replace
from decimal import Decimal
from functools import lru_cache
from typing import TYPE_CHECKING

from attncompress.billing.models import UNKNOWN, family_of
from attncompress.settings import Settings

if TYPE_CHECKING:
    from genai_prices.types import PriceCalculation, TieredPrices

OUTPUT = 5.0
"""The price of an unknown model's output token, as a multiple of its input price."""
USUAL_WINDOW = 200_000
"""The context window, in tokens, that a model is taken to have if it is not listed."""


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


@dataclass(frozen=True)
class Prices:
    """What one model's tokens cost. The defaults stand for an unknown model."""

    read: float = UNKNOWN.read
    """The price of reading a token from the cache, as a multiple of the input price."""
    write: float = UNKNOWN.write
    """The price of writing a token to the cache, as a multiple of the input price."""
    input_per_token: float | None = None
    """The price of an input token in US dollars, if the model is listed."""
    output_per_token: float | None = None
    """The price of an output token in US dollars, if the model is listed."""

    def cost(self, usage: Usage) -> float:
        """The cost of one request, in input tokens at the full price. Every estimate of a bill goes through here."""
        output_price = OUTPUT
        if self.input_per_token and self.output_per_token:
            output_price = self.output_per_token / self.input_per_token
        read = usage.read or 0
        uncached = max(usage.input - read - usage.written, 0)
        return read * self.read + usage.written * self.write + uncached + usage.output * output_price

    def dollars(self, usage: Usage) -> float:
        """The cost of one request in US dollars, or 0 for a model with no listed price."""
        input_dollars = self.cost(replace(usage, output=0)) * (self.input_per_token or 0)
        output_dollars = usage.output * (self.output_per_token or 0)
        return input_dollars + output_dollars


def prices_for(
    model: str | None, settings: Settings | None = None, *, tokens: int = 0, lifetime: float | None = None
) -> Prices:
    """A model's prices for a request of `tokens` tokens whose cache entries live for `lifetime` seconds.

    Some models charge more for a large request or a long lifetime. The settings override the cache prices.
    """
    prices = _model_prices(model, tokens, lifetime or 0)
    if settings and settings.cache_read_price is not None:
        prices = replace(prices, read=settings.cache_read_price)
    if settings and settings.cache_write_price is not None:
        prices = replace(prices, write=settings.cache_write_price)
    return prices


def context_window(model: str | None) -> int:
    """The most tokens that the model reads. One that is not listed is taken to have the usual window."""
    listed = _listed(model) if model else None
    if listed and listed.model.context_window:
        return listed.model.context_window
    return USUAL_WINDOW


def _model_prices(model: str | None, tokens: int, lifetime: float) -> Prices:
    """The prices that genai-prices lists for a model, with its family's in place of any that are missing."""
    family = family_of(model)
    is_long_lived = lifetime >= family.long_lifetime
    family_write = family.long_write if is_long_lived else family.write
    found = _listed(model) if model else None
    input_price = _at_size(found.model_price.input_mtok, tokens) if found else 0
    if not found or not input_price:
        return Prices(read=family.read, write=family_write)
    listed = found.model_price
    # A missing price for reads does not show that there is no cache.
    read = _at_size(listed.cache_read_mtok, tokens) / input_price or family.read
    write = _at_size(listed.cache_write_1h_mtok if is_long_lived else listed.cache_write_mtok, tokens) / input_price
    if not write:
        # A model that lists no price for writes at all charges nothing extra for them.
        write = family_write if listed.cache_write_mtok else 1.0
    return Prices(
        read=read,
        write=write,
        input_per_token=input_price / 1e6,
        output_per_token=_at_size(listed.output_mtok, tokens) / 1e6,
    )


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
