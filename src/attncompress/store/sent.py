"""What is remembered of one request."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from secrets import token_hex
from typing import Any

from attncompress.billing.prices import Usage
from attncompress.cuts.decision import Decision
from attncompress.history.text import digest

UNCACHED_AFTER = 3
"""After more replies than this that could have read from a cache and did not, we believe that there is none."""
SHORTEST_CACHED = 4096
"""Tokens. A provider may not cache a shorter request."""


@dataclass(frozen=True, kw_only=True)
class Header:
    """Enough of a request to tell whether a later one continues it. `ConversationKeys` explains the hashes."""

    conversation: str
    action_hash: str
    content_hash: str
    stem_hash: str
    settings_hash: str
    """Of the settings and options that the request was decided under."""
    turns: int
    sent_at: float
    """Seconds since the epoch."""

    @property
    def record_key(self) -> str:
        """Tells apart the records that share an action hash."""
        return digest(self.content_hash, self.settings_hash)


@dataclass(frozen=True, kw_only=True)
class SentRequest(Header):
    """A request as it was sent, and what came of it."""

    decision: Decision
    output_ids: list[list[str]]
    """The ids of each turn's outputs."""
    cache_misses: int | None = 0
    """Earlier replies that read nothing from a cache. None once a reply has shown that there is one."""
    usage: Usage | None = None
    """What the provider counted, once its reply has come."""
    notes: Mapping[str, Any] = field(default_factory=dict)
    """JSON values that the proxy needs to count the next request's saving."""
    cannot_be_repeated: bool = False
    """Something that it sent has to go differently now, and `decision` no longer shows that.

    The client's compaction has removed an output that a kept one pointed to, or a part of a fold. Or a fold's note now
    comes out differently, as it may once the client has cleared outputs.
    """

    @property
    def cache_misses_with_reply(self) -> int | None:
        """`cache_misses`, counting this request's own reply too."""
        usage = self.usage
        if self.cache_misses is None or (usage and (usage.read or usage.written)):
            return None
        if usage and usage.read == 0 and usage.input > SHORTEST_CACHED:
            return self.cache_misses + 1
        return self.cache_misses

    @property
    def has_cache(self) -> bool:
        """Whether the provider is taken to cache this conversation."""
        return (self.cache_misses_with_reply or 0) <= UNCACHED_AFTER


@dataclass(frozen=True, kw_only=True)
class Entry:
    """A sent request, with what this process knows about where it is kept."""

    request: SentRequest
    revision: str = field(default_factory=lambda: token_hex(6))
    """Tells this decision from others that were made for the same request."""
    pages: tuple[str, ...] = ()
    """The keys of the blobs that hold the request's older turns."""
    is_stored: bool = False
    is_shared: bool = False
    """The request has come more than once, so several conversations may go on from it."""
    is_held: bool = False
    """The request only repeated earlier cuts, as a side request does."""

    @property
    def header(self) -> Header:
        return self.request
