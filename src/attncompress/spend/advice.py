"""What a client's own settings would have saved. Each function gives dollars for one conversation."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from attncompress.billing.models import HOUR
from attncompress.spend.context import MISSES, OTHER_REQUESTS, PREFIX, THINKING
from attncompress.spend.split import SHORT_LIFETIME, Charge
from attncompress.stats.causes import IDLE

COMPACT_AT = 150_000
SUMMARY_TOKENS = 5000
REREAD_TOKENS = 30_000
"""What an agent is taken to read again after a compaction."""


@dataclass(frozen=True)
class Remedy:
    action: str
    basis: str
    saving: Callable[[Sequence[Charge]], float]
    settings: Mapping[str, str]
    """By client."""


def _longer_cache(charges: Sequence[Charge]) -> float:
    saved = 0.0
    for charge in charges:
        rates, written = charge.rates, charge.reply.cache_write_5m
        kept = min(charge.missed, written) if (MISSES, IDLE) in charge.parts and charge.pause <= HOUR else 0
        saved += kept * (rates.write - rates.read) - (written - kept) * (rates.long_write - rates.write)
    return saved


def _shorter_cache(charges: Sequence[Charge]) -> float:
    if not any(charge.reply.cache_write_1h for charge in charges):
        return 0
    saved = 0.0
    for charge in charges:
        rates, reply = charge.rates, charge.reply
        # A first request may have found the prefix of a session that is more than five minutes old.
        lost = reply.cache_read if charge.pause > SHORT_LIFETIME or charge is charges[0] else 0
        saved += reply.cache_write_1h * (rates.long_write - rates.write) - lost * (rates.write - rates.read)
    return saved


def _earlier_compaction(charges: Sequence[Charge]) -> float:
    saved, removed = 0.0, 0
    restart = charges[0].reply.context + SUMMARY_TOKENS + REREAD_TOKENS
    for charge in (charge for charge in charges if OTHER_REQUESTS not in charge.parts):
        rates, reply = charge.rates, charge.reply
        write = rates.long_write if reply.cache_write_1h else rates.write
        removed = min(removed, max(reply.context - restart, 0))
        if reply.context - removed > COMPACT_AT > restart:
            saved -= (reply.context - removed) * rates.read + SUMMARY_TOKENS * rates.output
            saved -= (SUMMARY_TOKENS + REREAD_TOKENS) * write
            removed = reply.context - restart
        saved += removed * rates.read + min(removed, charge.missed) * (write - rates.read)
    return saved


def _fresh_start(charges: Sequence[Charge]) -> float:
    """A new session would have to write the prefix too."""
    late = (charge for charge in charges if charge.pause > HOUR and charge.missed)
    prefix = charges[0].reply.context
    return sum(
        charge.parts.get((MISSES, IDLE), 0) * max(min(charge.reply.context - prefix, charge.missed), 0) / charge.missed
        for charge in late
    )


REMEDIES = (
    Remedy(
        "Cache for an hour",
        "Simulated: the misses after pauses of 5 to 60 minutes, less the dearer writes.",
        _longer_cache,
        {"Claude Code": "ENABLE_PROMPT_CACHING_1H=1"},
    ),
    Remedy(
        "Cache for five minutes",
        "Simulated: the cheaper writes, less the misses after pauses of 5 to 60 minutes.",
        _shorter_cache,
        {"Claude Code": "FORCE_PROMPT_CACHING_5M=1"},
    ),
    Remedy(
        f"Compact at {COMPACT_AT // 1000}k tokens",
        f"Simulated: each compaction writes {SUMMARY_TOKENS:,} tokens, and {REREAD_TOKENS:,} are read again. "
        "A summary loses detail.",
        _earlier_compaction,
        {
            "Claude Code": f"CLAUDE_CODE_AUTO_COMPACT_WINDOW={COMPACT_AT}",
            "Codex": f"model_auto_compact_token_limit = {COMPACT_AT}",
        },
    ),
    Remedy(
        "Start anew after breaks",
        "What it cost to send old history again after more than an hour. A new session knows none of it.",
        _fresh_start,
        {"Claude Code": "/clear", "Codex": "/new", "OpenCode": "/new"},
    ),
    Remedy(
        "Think 25% less",
        "A quarter of what thinking cost. How much a lower effort removes, and what it does to the work, varies.",
        lambda charges: sum(charge.parts.get(THINKING, 0) for charge in charges) / 4,
        {"Claude Code": "a lower /effort", "Codex": "a lower model_reasoning_effort"},
    ),
    Remedy(
        "Trim the prefix by 10%",
        "A tenth of what the prefix cost. Switch off tools that you do not use, and shorten your rules file.",
        lambda charges: sum(charge.parts.get(PREFIX, 0) for charge in charges) / 10,
        {
            "Claude Code": "/context, then /mcp",
            "Codex": "mcp_servers.NAME.enabled = false",
            "OpenCode": "mcp.NAME.enabled: false",
        },
    ),
)
