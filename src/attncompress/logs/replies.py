"""What a provider counted for one reply, the same for every client."""

from bisect import bisect_right
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from attncompress.billing.prices import Usage
from attncompress.formats.events import dig


@dataclass(frozen=True)
class Reply:
    """The five counts do not overlap, so together they are the reply's bill."""

    position: int | None
    """Of its first message in the log. None if it was paid for and is not in the history, as after a rewind."""
    input: int = 0
    """Neither read from the cache nor written to it."""
    cache_read: int = 0
    cache_write_5m: int = 0
    """Also the writes whose lifetime is not recorded."""
    cache_write_1h: int = 0
    output: int = 0
    reasoning: int | None = None
    """The part of the output that was thinking, where the provider says."""
    thinks: bool = False
    time: float | None = None
    """Seconds since the epoch."""
    elapsed: float | None = None
    """Seconds since the first request, in a log that keeps no dates."""
    model: str | None = None
    id: str | None = None
    """The provider's id of the reply or, failing that, of an item in it. A copy in another file has the same."""
    copied: bool = False
    """Another session paid for it."""

    @property
    def context(self) -> int:
        return self.input + self.cache_read + self.cache_write_5m + self.cache_write_1h

    @property
    def usage(self) -> Usage:
        return Usage(
            input=self.context,
            read=self.cache_read,
            written=self.cache_write_5m + self.cache_write_1h,
            output=self.output,
            long_written=self.cache_write_1h,
        )

    def turn_among(self, starts: Sequence[int]) -> int | None:
        """The turn that this reply is in, given the position at which each turn starts. None if it is in none."""
        if self.position is None or not starts or self.position < starts[0]:
            return None
        return bisect_right(starts, self.position) - 1


def has_long_lifetime(replies: Iterable[Reply]) -> bool:
    """Whether most of what these replies wrote to the cache was written for an hour."""
    return sum(reply.cache_write_1h - reply.cache_write_5m for reply in replies) > 0


def count(value: Any, *keys: str) -> int:
    found = dig(value, *keys)
    return found if isinstance(found, int) and 0 < found < 2**53 else 0


def word(value: Any) -> str | None:
    return value if isinstance(value, str) and value else None


def seconds(timestamp: Any) -> float | None:
    """Since the epoch. A time without a zone is local."""
    try:
        return datetime.fromisoformat(timestamp).timestamp()
    except (TypeError, ValueError, OverflowError):
        return None


def openai_reply(position: int, response: Any, timestamp: Any = None) -> Reply:
    """From a Chat Completions or Responses reply, whose input count includes the cached tokens."""
    usage = dig(response, "usage")
    ins, outs = (
        ("prompt_tokens", "completion_tokens") if count(usage, "prompt_tokens") else ("input_tokens", "output_tokens")
    )
    read = count(usage, f"{ins}_details", "cached_tokens") or count(usage, "cache_read_input_tokens")
    written = count(usage, "cache_creation_input_tokens") or count(usage, f"{ins}_details", "cache_write_tokens")
    reasoning = count(usage, f"{outs}_details", "reasoning_tokens")
    return Reply(
        position,
        input=max(count(usage, ins) - read - written, 0),
        cache_read=read,
        cache_write_5m=written,
        output=count(usage, outs),
        reasoning=reasoning or None,
        thinks=reasoning > 0,
        time=seconds(timestamp) or count(response, "created") or count(response, "created_at") or None,
        model=word(dig(response, "model")),
        id=word(dig(response, "id")),
    )
