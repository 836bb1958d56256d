"""A run's requests as its provider counted them, and what each turn adds to those counts."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, pairwise
from math import inf
from typing import NamedTuple

from attncompress.billing.calibration import DENSEST, LEAST_SAMPLE_TOKENS, token_ratio
from attncompress.billing.counterfactual import resized
from attncompress.billing.models import HOUR, SHORT_LIFETIME, bills_old_thinking, family_of
from attncompress.billing.prices import Usage
from attncompress.logs import Reply
from attncompress.logs.log import SUMMARY_TOKENS
from attncompress.logs.replies import has_long_lifetime
from attncompress.replay.run import Run

SECONDS_A_TURN = 15
"""The time between requests, where the log has no clock."""
WARM_SHARE = 0.9
"""A request that read this share of the one before it found the cache alive."""
MOST_MARKUP_TOKENS = 200
"""The ids and wrappers of one turn take no more than this."""


class TurnSize(NamedTuple):
    """What one turn adds to the requests after it, in the provider's tokens."""

    token_ratio: float
    """For each estimated token of its text. It is higher for dense text, and lower where the client shortened it."""
    thinking: float
    """0 if the model leaves old thinking out by itself."""
    markup: float


@dataclass(frozen=True)
class Recorded:
    """Entry t of each list is about turn t, or about the request that it answered."""

    run: Run

    @cached_property
    def lifetime(self) -> float:
        """The seconds that the cache lived for. Claude's is the client's choice, which shows in the writes."""
        if has_long_lifetime(self.run.replies.values()):
            return HOUR
        return family_of(self.run.priced_as or self.run.model).expiry or SHORT_LIFETIME

    @cached_property
    def has_cache(self) -> bool:
        """False if the provider cached nothing, and so charged for no writes."""
        replies = self.run.replies.values()
        return not replies or any(reply.context > reply.input for reply in replies)

    @cached_property
    def usages(self) -> list[Usage]:
        """The recorded usage. A request with none in the log gets that of a perfect cache."""
        usages: list[Usage] = []
        for turn in range(len(self.run.history.turns)):
            reply = self.run.replies.get(turn)
            usages.append(self.usage_of(reply) if reply else self._simulated(turn, usages))
        return usages

    @cached_property
    def times(self) -> list[float]:
        """Seconds since the first request."""
        times = [0.0]
        for turn in range(1, len(self.run.history.turns)):
            before = _time_of(self.run.replies.get(turn - 1))
            now = _time_of(self.run.replies.get(turn))
            pause = SECONDS_A_TURN if before is None or now is None else max(now - before, 0)
            times.append(times[-1] + pause)
        return times

    @cached_property
    def uncompacted(self) -> list[Usage]:
        """The usage, had the client gone on with its whole history in place of each compaction."""
        found: list[Usage] = []
        dropped = 0
        opening = 0
        for turn, usage in enumerate(self.usages):
            read = usage.read or 0
            if turn in self.run.compactions:
                last_turn = round(self.token_ratio * self.run.history.turns[turn - 1].tokens)
                dropped = found[-1].input + last_turn - usage.input
                opening = usage.input
                if self._would_be_warm(turn):
                    read = found[-1].input
            elif dropped and read >= min(opening, WARM_SHARE * self.usages[turn - 1].input):
                read += dropped
            found.append(resized(usage, size=usage.input + dropped, read=read) if dropped else usage)
        return found

    @cached_property
    def peaks(self) -> list[int]:
        """The size of the largest uncompacted request so far."""
        return list(accumulate((usage.input for usage in self.uncompacted), max))

    @cached_property
    def full_context(self) -> float:
        """The size at which this client compacts by itself. Infinite if it never did."""
        if all(compaction.was_asked_for for compaction in self.run.compactions.values()):
            return inf
        return max(usage.input for usage in self.usages)

    @cached_property
    def token_ratio(self) -> float:
        """The provider's tokens for each token that we estimate."""
        run = self.run
        counted = [turn for turn in run.replies if turn + 1 in run.replies and turn + 1 not in run.compactions]
        return token_ratio(self._received(turn, self.usages) for turn in counted)

    @cached_property
    def turn_sizes(self) -> list[TurnSize]:
        """One for each turn but the last, which no request holds."""
        growths = (max(later.input - earlier.input, 0) for earlier, later in pairwise(self.uncompacted))
        return [self._turn_size(turn, growth) for turn, growth in enumerate(growths)]

    def usage_of(self, reply: Reply) -> Usage:
        """A reply's usage. Priced as another model, its uncached input is written to that model's cache."""
        usage = reply.usage
        if self.run.priced_as and self.has_cache and not usage.written:
            return replace(usage, written=usage.uncached, long_written=None)
        return usage

    def _simulated(self, turn: int, earlier: list[Usage]) -> Usage:
        history = self.run.history
        size = max(history.opening_tokens + self.run.unrecorded_tokens, 1)
        read = 0
        if turn in self.run.compactions:
            size += SUMMARY_TOKENS
        elif turn:
            size = earlier[-1].input + history.turns[turn - 1].tokens
            read = earlier[-1].input if turn > self.run.kept else 0
        output = history.turns[turn].assistant_tokens
        if not self.has_cache:
            return Usage(input=size, read=0, output=output)
        return Usage(input=size, read=read, written=size - read, output=output)

    def _would_be_warm(self, turn: int) -> bool:
        has_expired = self.times[turn] - self.times[turn - 1] > self.lifetime
        is_same_model = self.run.model_at(turn) == self.run.model_at(turn - 1)
        return self.has_cache and is_same_model and not has_expired

    def _received(self, turn: int, usages: list[Usage]) -> tuple[int, int]:
        """The size of what came back in a turn: by the provider's counts, and by our estimate."""
        counted = usages[turn + 1].input - usages[turn].input - usages[turn].output
        recorded = self.run.history.turns[turn]
        return counted, recorded.tokens - recorded.assistant_tokens

    def _turn_size(self, turn: int, growth: int) -> TurnSize:
        recorded = self.run.history.turns[turn]
        ratio = self.token_ratio
        counted, estimated = self._received(turn, self.uncompacted)
        if estimated > LEAST_SAMPLE_TOKENS:
            ratio = min(max(counted / estimated, ratio), DENSEST * ratio)
        ratio = min(ratio, growth / max(recorded.tokens, 1))
        thinking = 0.0
        reply = self.run.replies.get(turn)
        if reply and reply.thinks and recorded.has_signed_thinking and bills_old_thinking(reply.model):
            unseen_output = reply.output - self.token_ratio * recorded.assistant_tokens
            thinking = max(min(unseen_output, growth - self.token_ratio * recorded.tokens), 0)
        markup = min(max(growth - ratio * recorded.tokens - thinking, 0), MOST_MARKUP_TOKENS)
        return TurnSize(token_ratio=ratio, thinking=thinking, markup=markup)


def _time_of(reply: Reply | None) -> float | None:
    if reply is None:
        return None
    return reply.elapsed if reply.time is None else reply.time
