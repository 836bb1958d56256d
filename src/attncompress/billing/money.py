"""What a request costs. Every bill that is shown to the user is a sum of `cost_of`."""

from dataclasses import dataclass

from attncompress.billing.prices import Usage, prices_for
from attncompress.settings import Settings


@dataclass(frozen=True, kw_only=True)
class Money:
    """An amount at list prices."""

    usd: float = 0.0
    """US dollars. A model with no listed price adds nothing here."""
    tokens: float = 0.0
    """The same amount in input tokens at the full price. It compares bills only where no model has a listed price."""

    def __add__(self, other: "Money") -> "Money":
        return Money(usd=self.usd + other.usd, tokens=self.tokens + other.tokens)

    def __sub__(self, other: "Money") -> "Money":
        return Money(usd=self.usd - other.usd, tokens=self.tokens - other.tokens)


def cost_of(
    usage: Usage, model: str | None, settings: Settings | None = None, *, lifetime: float | None = None
) -> Money:
    """The cost of one request and its iterations, each at the prices for its own model and size.

    `lifetime` is the cache lifetime, in seconds, that the request asked for. It prices the writes only if the usage
    does not say which lifetime was granted.
    """
    prices = prices_for(model, settings, tokens=usage.input, lifetime=lifetime)
    cost = Money(usd=prices.dollars(usage), tokens=prices.cost(usage))
    for iteration in usage.iterations:
        cost += cost_of(iteration.usage, iteration.model or model, settings, lifetime=lifetime)
    return cost
