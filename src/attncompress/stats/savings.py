"""Estimate what one request cost, and what it would have cost with no compression."""

from attncompress.billing.prices import Prices, Usage
from attncompress.history.text import estimate_tokens
from attncompress.result import Result


def bills(result: Result, usage: Usage | None, prices: Prices) -> tuple[float, float]:
    """The raw and the sent bill, in tokens at the full input price.

    Tokens that were cut would mostly have been cache reads, so they are worth little; and the raw request would not
    have paid for what an edit made the cache lose.
    """
    stats, caching = result.stats, result.terms.caching
    removed = stats.raw_tokens - stats.sent_tokens
    total = usage.input if usage else stats.sent_tokens
    if not caching.enabled and not (usage and (usage.read or usage.written)):
        return total + removed, total
    write = prices.write
    new, removed_on_arrival = _newest_turn(result)
    lost = stats.rewritten_tokens
    if usage is None or usage.read is None:
        read = max(total - new - lost, 0) if result.request.history.turns else 0
        written = total - read
    else:
        read, written = usage.read, usage.written
        # A deep edit can miss far more than it changed. A cache that had expired anyway looks the same.
        lost = max(total - read - new, 0) if stats.edited else 0
    sent = prices.cost(Usage(total, read, written))
    miss = write if written else 1.0
    if not read and not stats.edited:
        return sent + removed * miss, sent
    saved = (removed - removed_on_arrival) * prices.read + removed_on_arrival * miss - lost * (miss - prices.read)
    return sent + saved, sent


def _newest_turn(result: Result) -> tuple[int, int]:
    """The tokens that it is sent with, and those that were cut from it."""
    if not (turns := result.request.history.turns):
        return 0, 0
    outputs = turns[-1].outputs
    cuts = [cut for cut in result.cuts if cut.slot[0] == len(turns) - 1]
    removed = sum(outputs[cut.slot[1]].tokens - estimate_tokens(cut.text) for cut in cuts)
    return turns[-1].fixed_tokens + sum(output.tokens for output in outputs) - removed, removed
