"""What a model's input costs, with and without its prompt cache."""

from dataclasses import dataclass, replace
from decimal import Decimal
from functools import lru_cache

from genai_prices import Usage, calc_price
from genai_prices.types import TieredPrices

from attncompress.settings import Settings


@dataclass(frozen=True)
class Prices:
    """Cache prices are multiples of the input price. The defaults stand for an unknown model."""

    read: float = 0.1
    write: float = 1.25
    write_1h: float = 2.0
    input_per_token: float | None = None
    """In US dollars, where the model is known."""
    output_per_token: float | None = None


def prices_for(model: str | None, settings: Settings | None = None) -> Prices:
    prices = _listed_prices(model) if model else Prices()
    if settings and settings.cache_read_price is not None:
        prices = replace(prices, read=settings.cache_read_price)
    if settings and settings.cache_write_price is not None:
        prices = replace(prices, write=settings.cache_write_price, write_1h=settings.cache_write_price)
    return prices


@lru_cache(maxsize=256)
def _listed_prices(model: str) -> Prices:
    # Gateways and frameworks put the provider first, as in anthropic/claude-sonnet-4-5.
    provider, _, name = model.rpartition("/")
    for reference, provider_id in ((model, None), (name, None), (name, provider.rpartition("/")[2]), (name, "aws")):
        try:
            listed = calc_price(Usage(input_tokens=1), reference, provider_id=provider_id or None).model_price
        except LookupError:
            continue
        if base := _base(listed.input_mtok):
            write = (_base(listed.cache_write_mtok) or base) / base
            return Prices(
                read=1.0 if listed.cache_read_mtok is None else _base(listed.cache_read_mtok) / base,
                write=write,
                write_1h=_base(listed.cache_write_1h_mtok) / base or write,
                input_per_token=base / 1e6,
                output_per_token=_base(listed.output_mtok) / 1e6,
            )
    return Prices()


def _base(price: Decimal | TieredPrices | None) -> float:
    return float(price.base if isinstance(price, TieredPrices) else price or 0)
