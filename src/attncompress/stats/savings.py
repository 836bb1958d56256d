"""The usage of the request that was not sent: the uncut one, or in shadow the cut one.

Both start from the usage that the provider reported, and differ from it only by what we take out and put in.
"""

from dataclasses import dataclass, replace
from functools import cached_property

from attncompress.billing.models import bills_old_thinking
from attncompress.billing.prices import Usage
from attncompress.cuts.decision import Decision, View
from attncompress.history.text import estimate_tokens
from attncompress.history.turns import Turn
from attncompress.methods.auto.protection import is_recalled
from attncompress.result import Result

BLOCK_TOKENS = 256
"""Caches hold whole blocks, so even a full hit leaves up to this much unread."""


@dataclass(frozen=True)
class Comparison:
    result: Result
    definitions: int
    """Estimated tokens of the tools that the request declares."""
    our_definition: int
    """Those of our tool."""
    cache_was_kept: bool
    """Nothing but an edit of ours can have cost this request the previous one's cache."""
    carried: int | None
    """What `spared` gave for the previous request, if the client has only added to that."""

    def uncut(self, usage: Usage) -> Usage:
        """What the client would have been billed for without us."""
        if self._follows_recall:
            # The previous reply would have been this one, in place of the recall.
            return Usage(0, output=max(usage.output - (self._before.output if self._before else 0), 0))
        size = max(usage.input + self.spared(usage, cut=True), 0)
        if self.result.stats.edited and self.cache_was_kept:
            return _resized(usage, size, size - self._new(self._raw_sizes))
        return _resized(usage, size, (usage.read or 0) + self._spared_of_read(usage))

    def cut(self, usage: Usage) -> Usage:
        """What the cut request would have been billed for."""
        size = max(usage.input - self.spared(usage, cut=False), 1)
        read = (usage.read or 0) - self._spared_of_read(usage, self._spared_before)
        if self.result.stats.edited:
            read = min(read, self._read_despite_edit(size))
        return _resized(usage, size, read)

    def spared(self, usage: Usage, *, cut: bool) -> int:
        """The provider's tokens that we take out, less those that we put in. `cut`: the usage is the cut request's."""
        estimate = self._spared_before + self._spared_by(self.result.decision, len(self._turns)) - self._guess_before
        if not self._before or self.carried is None:
            return estimate
        growth = usage.input - self._before.input
        if not cut:
            # `auto` learns sizes from the growth of the cut request, so that must not echo its own guess.
            raw, sent = self._received(self._raw_sizes), self._received(self._sent_sizes)
            scale = (growth - self._spared_before - self._said) / max(raw, 1)
            return estimate + round((scale - self.scale) * (raw - sent)) * (1 / 2 < scale / self.scale < 2)
        if not self.result.stats.edited:
            return estimate
        # An edit's size shows in the usage. But so does thinking that the model would have left out by itself.
        measured = self._spared_before + self._new(self._raw_sizes) - self._scaled(self._recalled) - growth
        has_thinking = any(turn.has_signed_thinking for turn in self._turns)
        return min(measured, estimate) if has_thinking and not self._bills_old_thinking else measured

    def guess(self, *, cut: bool) -> Usage:
        """For a reply that reported no usage. A cache is assumed, since that saves least."""
        sizes, stats = self._sent_sizes if cut else self._raw_sizes, self.result.stats
        size = self._opening + round(self.scale * sum(sizes))
        read = size - self._new(sizes) - round(self.scale * stats.rewritten_tokens * cut) if sizes else 0
        return Usage(size, max(read, 0), size - max(read, 0))

    @property
    def new_tokens(self) -> int:
        """Those of the cut request that the previous one did not have."""
        return self._new(self._sent_sizes)

    @cached_property
    def scale(self) -> float:
        """The provider's tokens for one of our estimate."""
        return self.result.decision.token_ratio

    @cached_property
    def recalls(self) -> int:
        """Those whose answers are new in this request."""
        turns = self._turns[self._seen :]
        return sum(is_recalled(output, self.result.context.recall) for turn in turns for output in turn.outputs)

    @property
    def _turns(self) -> list[Turn]:
        return self.result.request.history.turns

    @property
    def _before(self) -> Usage | None:
        return self.result.context.previous.usage if self.result.context.previous else None

    @property
    def _seen(self) -> int:
        return self.result.context.previous.turns if self.result.context.previous else max(len(self._turns) - 1, 0)

    @cached_property
    def _raw_sizes(self) -> list[int]:
        return [turn.tokens for turn in self._turns]

    @cached_property
    def _sent_sizes(self) -> list[int]:
        return View(self.result.request.history, self.result.decision.cuts).turn_tokens

    @property
    def _opening(self) -> int:
        return round(self.scale * (self.definitions + self.result.request.history.opening_tokens))

    @cached_property
    def _recalled(self) -> list[int]:
        """For each turn, its tokens that are there only because of a recall."""
        found = []
        for turn in self._turns:
            answers = [output for output in turn.outputs if is_recalled(output, self.result.context.recall)]
            is_all = answers and len(answers) == len(turn.outputs)
            calls = turn.assistant_tokens if is_all else sum(estimate_tokens(output.call.text) for output in answers)
            found.append(calls + sum(output.tokens for output in answers))
        return found

    @property
    def _follows_recall(self) -> bool:
        outputs = self._turns[-1].outputs if self._turns else []
        return bool(outputs) and all(is_recalled(output, self.result.context.recall) for output in outputs)

    @property
    def _spared_before(self) -> int:
        return self._guess_before if self.carried is None else self.carried

    @cached_property
    def _guess_before(self) -> int:
        previous = self.result.context.previous
        return self._spared_by(previous.decision if previous else Decision(), self._seen)

    @property
    def _bills_old_thinking(self) -> bool:
        return bills_old_thinking(self.result.context.model)

    def _spared_by(self, decision: Decision, turns: int) -> int:
        """Estimated, for a request with this many turns."""
        view = decision.view(self.result.request.history)
        sent = sum(view.turn_tokens[:turns]) + estimate_tokens(view.note) + self.our_definition
        text = sum(self._raw_sizes[:turns]) - sum(self._recalled[:turns]) - sent
        return round(self.scale * text + decision.dropped_thinking_tokens * self._bills_old_thinking)

    def _spared_of_read(self, usage: Usage, more_before: int = 0) -> int:
        """What the previous request was spared would have fared in the cache as the rest of its history did."""
        if not usage.read:
            return 0
        before = self._before.input + more_before if self._before else usage.read
        share = max(usage.read - self._opening, 0) / max(before - self._opening, 1)
        share = 1 if before - usage.read < BLOCK_TOKENS else share
        definition = self.scale * self.our_definition
        return round(share * (self._spared_before + definition) - definition)

    @property
    def _said(self) -> int:
        """The previous reply, whose thinking only its usage shows."""
        output = self._before.output if self._before else 0
        return sum(max(output, round(self.scale * turn.assistant_tokens)) for turn in self._turns[self._seen :][:1])

    def _received(self, sizes: list[int]) -> int:
        return sum(sizes[self._seen :]) - sum(turn.assistant_tokens for turn in self._turns[self._seen :][:1])

    def _new(self, sizes: list[int]) -> int:
        return self._said + round(self.scale * self._received(sizes))

    def _scaled(self, sizes: list[int]) -> int:
        """Of the turns that are new."""
        return round(self.scale * sum(sizes[self._seen :]))

    def _read_despite_edit(self, size: int) -> int:
        """The cache holds what precedes the first change, or with breakpoints the last one before that."""
        result, previous = self.result, self.result.context.previous
        assert previous
        first = result.view.first_change(previous.decision.view(result.request.history), previous.turns) or 0
        if result.context.caching.breakpoints:
            marked = [
                turn
                for turn in previous.decision.breakpoints[: result.context.caching.free_breakpoints]
                if turn <= first
            ]
            first = max(marked, default=0)
        return min(self._opening + round(self.scale * sum(self._sent_sizes[:first])), size)


def _resized(usage: Usage, size: int, read: int) -> Usage:
    """What is not read is written, if the provider wrote anything, but for the same uncached end."""
    read = min(max(read, 0), size)
    uncached = usage.input - (usage.read or 0) - usage.written
    written = max(size - read - uncached, 0) if usage.written else 0
    return replace(usage, input=size, read=read or (None if usage.read is None else 0), written=written)
