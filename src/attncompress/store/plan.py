"""What was sent for one request."""

from dataclasses import dataclass, field
from secrets import token_hex

from attncompress.billing.prices import Usage
from attncompress.cuts.decision import Decision
from attncompress.history.text import digest

UNCACHED_AFTER = 3
"""Replies that should have read from a cache, before we believe that there is none."""
SHORTEST_CACHED = 4096


@dataclass
class Plan:
    conversation: str
    spine: str
    exact: str
    policy: str
    """A digest of the settings and terms that it was decided under."""
    turns: int
    sent_at: float
    decision: Decision
    output_ids: list[list[str]]
    """By turn."""
    cache_misses: int | None = 0
    """Before this request. None once a reply has shown that there is a cache."""
    usage: Usage | None = None
    """Of its reply, once that has come."""
    stamp: str = field(default_factory=lambda: token_hex(6))
    """Tells it from other plans for the same request."""
    pages: tuple[str, ...] = ()
    """The keys of the blobs that hold its older turns."""
    is_stored: bool = False
    is_shared: bool = False
    """The request has come more than once, so several conversations may go on from it."""
    is_held: bool = False
    """It only repeats earlier cuts, as a side request does."""
    stem: str = ""
    """A hash of the request without its last user and system messages. See `Lineage.stem`."""
    restored: bool = False
    """It stems from before a compaction, which took away something that a kept output referred to."""

    @property
    def variant(self) -> str:
        return digest(self.exact, self.policy)

    @property
    def misses_with_reply(self) -> int | None:
        usage = self.usage
        if self.cache_misses is None or (usage and (usage.read or usage.written)):
            return None
        return self.cache_misses + bool(usage and usage.read == 0 and usage.input > SHORTEST_CACHED)

    @property
    def has_cache(self) -> bool:
        # The first of them had nothing to read.
        return (self.misses_with_reply or 0) <= UNCACHED_AFTER
