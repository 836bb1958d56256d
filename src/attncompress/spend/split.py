"""Split each request's dollars among what it carried and what it wrote."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from attncompress.billing import misses
from attncompress.billing.models import HOUR, SHORT_LIFETIME, family_of
from attncompress.history.turns import Turn
from attncompress.logs import Log, Reply
from attncompress.logs.replies import has_long_lifetime
from attncompress.spend.context import MISSES, OTHER_REQUESTS, Amounts, Makeup, add, shared
from attncompress.spend.pricing import Rates


@dataclass(frozen=True)
class Charge:
    """What one recorded request cost, and what for."""

    reply: Reply
    rates: Rates
    parts: Amounts
    """Dollars. They add up to the request's price."""
    pause: float = 0
    """Seconds since the request before it, or 0 if that is not known."""
    missed: float = 0
    """Tokens that the request before it sent too, and that were not read from the cache."""


def charges(log: Log, turns: Sequence[Turn]) -> Iterator[Charge]:
    """One charge for each of the log's replies, in order."""
    starts = [turn.start for turn in turns]
    replies = [reply if reply.model else replace(reply, model=log.model) for reply in log.replies]
    reply_turns = [reply.turn_among(starts) for reply in replies]
    in_history = [(turn, reply) for turn, reply in zip(reply_turns, replies, strict=True) if turn is not None]
    makeup = Makeup(turns, in_history)
    has_cache = any(reply.context > reply.input for reply in replies)
    is_long_lived = has_long_lifetime(replies)
    previous = None
    previous_in_history = None
    for turn, reply in zip(reply_turns, replies, strict=True):
        rates = Rates.of(reply.model, reply.context)
        pause = _pause(previous, reply)
        previous = reply
        if turn is None:
            yield Charge(reply=reply, rates=rates, parts={OTHER_REQUESTS: rates.total(reply)}, pause=pause)
            continue
        added, output = makeup.advance(turn, reply)
        new_tokens = sum(added.values())
        unread = reply.context - reply.cache_read
        # Every token costs a read. Beyond that, new tokens pay for their writing, and the rest is the miss.
        premium = rates.fresh(reply) / unread - rates.read if unread else 0
        writing = min(new_tokens, unread) * premium
        missed = 0.0
        lost: Amounts = {}
        if previous_in_history and unread - new_tokens >= misses.SMALLEST_MISS:
            missed = unread - new_tokens
            lifetime = HOUR if is_long_lived else family_of(reply.model).expiry or SHORT_LIFETIME
            cause = _cause(previous_in_history, reply, has_cache=has_cache, has_expired=pause > lifetime)
            lost[MISSES, cause] = missed * premium
        carrying = rates.total(reply) - reply.output * rates.output - writing - missed * premium
        parts = shared(carrying, makeup.held)
        add(parts, shared(writing, added))
        add(parts, output, rates.output)
        add(parts, lost)
        previous_in_history = reply
        yield Charge(reply=reply, rates=rates, parts=parts, pause=pause, missed=missed)


def _pause(before: Reply | None, reply: Reply) -> float:
    if before:
        for start, end in ((before.time, reply.time), (before.elapsed, reply.elapsed)):
            if start is not None and end is not None:
                return end - start
    return 0


def _cause(before: Reply, reply: Reply, *, has_cache: bool, has_expired: bool) -> str:
    applies = {
        misses.UNCACHED: not has_cache,
        misses.IDLE: has_expired,
        misses.SWITCHED: reply.model != before.model,
        misses.REWRITTEN: reply.context < before.context,
    }
    return misses.cause_of_miss([cause for cause in applies if applies[cause]])
