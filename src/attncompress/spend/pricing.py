"""One recorded request at list prices."""

from dataclasses import dataclass
from functools import lru_cache

from attncompress.billing.models import HOUR
from attncompress.billing.prices import Usage, prices_for
from attncompress.logs import Reply


@dataclass(frozen=True)
class Rates:
    """Dollars for one token of each kind. All are 0 for a model with no listed price."""

    input: float
    read: float
    write: float
    long_write: float
    output: float

    @classmethod
    def of(cls, model: str | None, context: int) -> "Rates":
        # Prices step up at whole thousands, so few sizes need looking up.
        return _rates(model, -(-context // 1000) * 1000)

    def fresh(self, reply: Reply) -> float:
        """The dollars for the input that was not read from the cache."""
        return reply.input * self.input + reply.cache_write_5m * self.write + reply.cache_write_1h * self.long_write

    def total(self, reply: Reply) -> float:
        return self.fresh(reply) + reply.cache_read * self.read + reply.output * self.output


@lru_cache(maxsize=4096)
def _rates(model: str | None, context: int) -> Rates:
    short, long = (prices_for(model, tokens=context, lifetime=lifetime) for lifetime in (None, HOUR))
    return Rates(
        input=short.dollars(Usage(1)),
        read=short.dollars(Usage(1, read=1)),
        write=short.dollars(Usage(1, written=1)),
        long_write=long.dollars(Usage(1, written=1)),
        output=short.dollars(Usage(0, output=1)),
    )
