"""Split each request's dollars among what it carried and what it wrote."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from attncompress.billing.models import HOUR, family_of
from attncompress.history.turns import Turn
from attncompress.logs import Log, Reply
from attncompress.spend.context import MISSES, OTHER_REQUESTS, Amounts, Context, add, shared
from attncompress.spend.pricing import Rates
from attncompress.stats.causes import IDLE, REWRITTEN, SMALLEST_MISS, SWITCHED, UNCACHED, UNEXPLAINED

SHORT_LIFETIME = 300


@dataclass(frozen=True)
class Charge:
    reply: Reply
    rates: Rates
    parts: Amounts
    """Dollars. They add up to the request's price."""
    pause: float = 0
    """Seconds since the request before it, or 0 if that is not known."""
    missed: float = 0
    """Tokens that the request before it sent too, and that were not read from the cache."""


def charges(log: Log, turns: Sequence[Turn]) -> Iterator[Charge]:
    """One for each of the log's replies, in order."""
    starts = [turn.start for turn in turns]
    replies = [reply if reply.model else replace(reply, model=log.model) for reply in log.replies]
    places = [-1 if reply.position is None else bisect_right(starts, reply.position) - 1 for reply in replies]
    context = Context(turns, [(turn, reply) for turn, reply in zip(places, replies, strict=True) if turn >= 0])
    caches = any(reply.context > reply.input for reply in replies)
    is_long = sum(reply.cache_write_1h - reply.cache_write_5m for reply in replies) > 0
    before, live = None, None
    for turn, reply in zip(places, replies, strict=True):
        rates, pause, before = Rates.of(reply.model, reply.context), _pause(before, reply), reply
        if turn < 0:
            yield Charge(reply, rates, {OTHER_REQUESTS: rates.total(reply)}, pause)
            continue
        added, output = context.advance(turn, reply)
        new, fresh = sum(added.values()), reply.context - reply.cache_read
        missed = fresh - new if live and fresh - new >= SMALLEST_MISS else 0
        # Every token costs a read. Beyond that, new tokens pay for their writing, and the rest is the miss.
        premium = rates.fresh(reply) / fresh - rates.read if fresh else 0
        writing, lost = min(new, fresh) * premium, missed * premium
        carrying = rates.total(reply) - reply.output * rates.output - writing - lost
        parts = add(add(shared(carrying, context.held), shared(writing, added)), output, rates.output)
        if live and missed:
            lifetime = HOUR if is_long else family_of(reply.model).expiry or SHORT_LIFETIME
            parts[MISSES, _cause(live, reply, pause > lifetime) if caches else UNCACHED] = lost
        live = reply
        yield Charge(reply, rates, parts, pause, missed)


def _pause(before: Reply | None, reply: Reply) -> float:
    if before:
        for start, end in ((before.time, reply.time), (before.elapsed, reply.elapsed)):
            if start is not None and end is not None:
                return end - start
    return 0


def _cause(before: Reply, reply: Reply, expired: bool) -> str:
    if expired:
        return IDLE
    if reply.model != before.model:
        return SWITCHED
    return REWRITTEN if reply.context < before.context else UNEXPLAINED
