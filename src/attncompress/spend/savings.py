"""What one conversation would have cost less under another setting of its client.

A simulation changes the recorded token counts, and has the changed request priced as any other is.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

from attncompress.billing.misses import IDLE, SWITCHED, UNCACHED
from attncompress.billing.models import HOUR, SHORT_LIFETIME
from attncompress.logs import Reply
from attncompress.logs.extras import Extra, Name
from attncompress.spend.context import MISSES, OTHER_REQUESTS, PREFIX, THINKING
from attncompress.spend.split import Charge

COMPACT_AT_TOKENS = 150_000
SUMMARY_TOKENS = 5000
"""The assumed size of a compaction's summary."""
REREAD_TOKENS = 30_000
"""What an agent is assumed to read again after a compaction."""


def with_longer_cache(charges: Sequence[Charge]) -> float:
    """Dollars saved if cache entries had lived for an hour: fewer misses, and dearer writes."""
    saved = 0.0
    for charge in charges:
        reply = charge.reply
        still_cached = 0
        if (MISSES, IDLE) in charge.parts and charge.pause <= HOUR:
            still_cached = min(round(charge.missed), reply.cache_write_5m)
        changed = replace(
            reply,
            cache_read=reply.cache_read + still_cached,
            cache_write_5m=0,
            cache_write_1h=reply.cache_write_1h + reply.cache_write_5m - still_cached,
        )
        saved += _saved_by(changed, charge)
    return saved


def with_shorter_cache(charges: Sequence[Charge]) -> float:
    """Dollars saved if cache entries had lived for five minutes: cheaper writes, and more misses."""
    if not any(charge.reply.cache_write_1h for charge in charges):
        return 0
    saved = 0.0
    for charge in charges:
        reply = charge.reply
        expired = 0
        # A first request may have found the prefix of a session that is more than five minutes old.
        if charge.pause > SHORT_LIFETIME or charge is charges[0]:
            expired = reply.cache_read
        changed = replace(
            reply,
            cache_read=reply.cache_read - expired,
            cache_write_5m=reply.cache_write_5m + reply.cache_write_1h + expired,
            cache_write_1h=0,
        )
        saved += _saved_by(changed, charge)
    return saved


def with_caching(charges: Sequence[Charge]) -> float:
    """Dollars saved if a conversation that cached nothing had used a five-minute cache."""
    if not any((MISSES, UNCACHED) in charge.parts for charge in charges):
        return 0
    saved = 0.0
    previous_model = None
    for charge in charges:
        reply = charge.reply
        read = 0
        if charge.pause <= SHORT_LIFETIME and reply.model == previous_model:
            read = round(charge.missed)
        previous_model = reply.model
        saved += _saved_by(replace(reply, input=0, cache_read=read, cache_write_5m=reply.context - read), charge)
    return saved


def with_earlier_compaction(charges: Sequence[Charge]) -> float:
    """Dollars saved if the client had compacted whenever the context passed `COMPACT_AT_TOKENS`."""
    rewritten = SUMMARY_TOKENS + REREAD_TOKENS
    size_after_compaction = charges[0].reply.context + rewritten
    if size_after_compaction >= COMPACT_AT_TOKENS:
        return 0
    saved = 0.0
    removed = 0
    for charge in charges:
        if OTHER_REQUESTS in charge.parts:
            continue
        reply = charge.reply
        removed = min(removed, max(reply.context - size_after_compaction, 0))
        if reply.context - removed > COMPACT_AT_TOKENS:
            compaction = Reply(None, cache_read=reply.context - removed, output=SUMMARY_TOKENS)
            saved -= charge.rates.total(compaction) + charge.rates.total(_written(rewritten, like=reply))
            removed = reply.context - size_after_compaction
        if removed:
            missed = min(removed, round(charge.missed))
            saved += charge.rates.total(replace(_written(missed, like=reply), cache_read=removed - missed))
    return saved


def with_fresh_starts(charges: Sequence[Charge]) -> float:
    """Dollars that misses after more than an hour cost, but for the prefix, which a new session would write too."""
    prefix = charges[0].reply.context
    saved = 0.0
    for charge in charges:
        if charge.pause > HOUR and charge.missed:
            history = min(max(charge.reply.context - prefix, 0), charge.missed)
            saved += charge.parts.get((MISSES, IDLE), 0) * history / charge.missed
    return saved


def without_model_switches(charges: Sequence[Charge]) -> float:
    """Dollars that the misses after a change of model cost."""
    return sum(charge.parts.get((MISSES, SWITCHED), 0) for charge in charges)


def with_less_thinking(charges: Sequence[Charge]) -> float:
    """A quarter of the dollars that thinking cost."""
    return sum(charge.parts.get(THINKING, 0) for charge in charges) / 4


def with_smaller_prefix(charges: Sequence[Charge]) -> float:
    """A tenth of the dollars that the fixed prefix cost."""
    return sum(charge.parts.get(PREFIX, 0) for charge in charges) / 10


def cost_of_extras(extras: Iterable[Extra], charges: Sequence[Charge]) -> dict[Name, float]:
    """The dollars that these requests paid to carry each extra. One that none of them carried is left out."""
    together: dict[tuple[int, bool], list[Extra]] = defaultdict(list)
    for extra in extras:
        together[extra.position, extra.is_definition].append(extra)
    if not together:
        return {}
    requests = [
        (charge.reply, charge.reply.position, *_token_prices(charge))
        for charge in charges
        if charge.reply.position is not None
    ]
    costs: dict[Name, float] = defaultdict(float)
    for (position, is_definition), group in together.items():
        carrying = [(reply, read, fresh) for reply, at, read, fresh in requests if at >= position]
        if not carrying:
            continue
        # A request read the extra from the cache if it read all that the first one to carry it had cached.
        first = carrying[0][0]
        least_read = 1 if is_definition else max(first.context - first.input, 1)
        usd_per_token = sum(read if reply.cache_read >= least_read else fresh for reply, read, fresh in carrying)
        for extra in group:
            costs[extra.name] += extra.tokens * usd_per_token
    return costs


def _token_prices(charge: Charge) -> tuple[float, float]:
    """What a request paid for one input token that it read from the cache, and on average for one that it did not."""
    reply = charge.reply
    read = charge.rates.read
    fresh_tokens = reply.context - reply.cache_read
    if not fresh_tokens:
        return read, read
    return read, charge.rates.fresh(reply) / fresh_tokens


def _saved_by(changed: Reply, charge: Charge) -> float:
    if changed == charge.reply:
        return 0
    return charge.rates.total(charge.reply) - charge.rates.total(changed)


def _written(tokens: int, *, like: Reply) -> Reply:
    """A request that only writes tokens to the cache, for the same lifetime as another did."""
    if like.cache_write_1h:
        return Reply(None, cache_write_1h=tokens)
    return Reply(None, cache_write_5m=tokens)
