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
"""An output token of an unknown model, in input tokens."""
USUAL_WINDOW = 200_000


@dataclass(frozen=True)
class Usage:
    """Tokens as the provider counts them."""

    input: int
    """The cached ones included."""
    read: int | None = None
    """None if the provider does not say."""
    written: int = 0
    output: int = 0


@dataclass(frozen=True)
class Prices:
    """Cache prices are multiples of the input price. The defaults stand for an unknown model."""

    read: float = UNKNOWN.read
    write: float = UNKNOWN.write
    input_per_token: float | None = None
    """In US dollars, where the model is known."""
    output_per_token: float | None = None

    def cost(self, usage: Usage) -> float:
        """Of one request, in input tokens at the full price. Every estimate of a bill goes through here."""
        read = usage.read or 0
        output = (
            self.output_per_token / self.input_per_token if self.input_per_token and self.output_per_token else OUTPUT
        )
        uncached = max(usage.input - read - usage.written, 0)
        return read * self.read + usage.written * self.write + uncached + usage.output * output

    def dollars(self, usage: Usage) -> float:
        """0 for a model with no listed price."""
        output = usage.output * (self.output_per_token or 0)
        return self.cost(replace(usage, output=0)) * (self.input_per_token or 0) + output


def prices_for(
    model: str | None, settings: Settings | None = None, *, tokens: int = 0, lifetime: float | None = None
) -> Prices:
    """For a request of this size, whose cache entries live this long. Some models charge more for either."""
    family = family_of(model)
    is_long = (lifetime or 0) >= family.long_lifetime
    prices = Prices(family.read, family.long_write if is_long else family.write)
    found = _listed(model) if model else None
    listed = found.model_price if found else None
    if listed and (base := _at_size(listed.input_mtok, tokens)):
        write = listed.cache_write_1h_mtok if is_long else listed.cache_write_mtok
        prices = Prices(
            # A missing price does not show that there is no cache.
            read=_at_size(listed.cache_read_mtok, tokens) / base or prices.read,
            write=_at_size(write, tokens) / base or (prices.write if listed.cache_write_mtok else 1.0),
            input_per_token=base / 1e6,
            output_per_token=_at_size(listed.output_mtok, tokens) / 1e6,
        )
    if settings and settings.cache_read_price is not None:
        prices = replace(prices, read=settings.cache_read_price)
    if settings and settings.cache_write_price is not None:
        prices = replace(prices, write=settings.cache_write_price)
    return prices


def context_window(model: str | None) -> int:
    """The most tokens that the model reads. One that is not listed is taken to have the usual window."""
    listed = _listed(model) if model else None
    return (listed and listed.model.context_window) or USUAL_WINDOW


@lru_cache(maxsize=256)
def _listed(model: str) -> "PriceCalculation | None":
    import genai_prices  # Slow, and recall needs no prices.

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
    if price is None or isinstance(price, Decimal | int | float):
        return float(price or 0)
    return float(next((tier.price for tier in reversed(price.tiers) if tokens > tier.start), price.base))
