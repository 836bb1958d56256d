"""One recorded request at list prices."""

from dataclasses import dataclass
from functools import lru_cache

from attncompress.billing.prices import Prices, Usage, prices_for
from attncompress.logs import Reply


@dataclass(frozen=True, kw_only=True)
class Rates:
    """Dollars for one token of each kind, from `Prices`. All are 0 for a model with no listed price."""

    input: float
    read: float
    write: float
    long_write: float
    output: float

    @classmethod
    def of(cls, model: str | None, context: int) -> "Rates":
        """The rates for a request of `context` tokens."""
        return _rates(prices_for(model, tokens=context))

    def fresh(self, reply: Reply) -> float:
        """The dollars for the input that was not read from the cache."""
        return reply.input * self.input + reply.cache_write_5m * self.write + reply.cache_write_1h * self.long_write

    def total(self, reply: Reply) -> float:
        return self.fresh(reply) + reply.cache_read * self.read + reply.output * self.output


@lru_cache(maxsize=256)
def _rates(prices: Prices) -> Rates:
    return Rates(
        input=prices.dollars(Usage(input=1)),
        read=prices.dollars(Usage(input=1, read=1)),
        write=prices.dollars(Usage(input=1, written=1, long_written=0)),
        long_write=prices.dollars(Usage(input=1, written=1, long_written=1)),
        output=prices.dollars(Usage(input=0, output=1)),
    )
