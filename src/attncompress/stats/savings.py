"""The usage of the request that was not sent: the uncut one, or in shadow the cut one.

Both start from the usage that the provider reported, and differ from it only by what we take out and put in.
"""

from dataclasses import dataclass, replace
from functools import cached_property

from attncompress.billing.prices import Usage
from attncompress.cuts.decision import Decision
from attncompress.cuts.render import turn_sizes
from attncompress.history.text import estimate_tokens
from attncompress.history.turns import Turn
from attncompress.methods.auto.memo import Memo
from attncompress.methods.auto.protection import is_recalled
from attncompress.result import Result


@dataclass(frozen=True)
class Comparison:
    result: Result
    definitions: int
    """Estimated tokens of the tools that the request declares."""
    our_definition: int
    """Those of our tool."""
    cache_was_kept: bool
    """Nothing but an edit of ours can have cost this request the previous one's cache."""

    def uncut(self, usage: Usage) -> Usage:
        """What the client would have been billed for without us."""
        if self._follows_recall:
            # The previous reply would have been this one, in place of the recall.
            return Usage(0, output=max(usage.output - (self._before.output if self._before else 0), 0))
        size = max(usage.input + self._spared, 0)
        if self.result.stats.edited and self.cache_was_kept:
            return _resized(usage, size, size - self._new(self._raw_sizes))
        return _resized(usage, size, (usage.read or 0) + self._spared_of_read(usage))

    def cut(self, usage: Usage, uncut_before: int | None) -> Usage:
        """What the cut request would have been billed for. `uncut_before` is the input of the previous real one."""
        size = usage.input - self._spared
        if self._before and uncut_before:
            # `auto` learns sizes from this figure's growth, so that must not move with its own guesses.
            raw, sent = (self._received(sizes) for sizes in (self._raw_sizes, self._sent_sizes))
            measured = (usage.input - uncut_before - self._before.output) / max(raw, 1)
            scale = measured if 1 / 2 < measured / self.scale < 2 else self.scale
            more = self._spared - self._spared_before + (scale - self.scale) * (raw - sent)
            size = round(self._before.input + usage.input - uncut_before - more)
        size = max(size, self._opening)
        read = (usage.read or 0) - self._spared_of_read(usage, uncut_before)
        if self.result.stats.edited:
            read = min(read, self._read_despite_edit(size))
        return _resized(usage, size, read)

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
        return Memo.stored(self.result.plan.decision.memo).scale

    @cached_property
    def recalls(self) -> int:
        """Those whose answers are new in this request."""
        turns = self._turns[self._seen :]
        return sum(is_recalled(output, self.result.terms.recall) for turn in turns for output in turn.outputs)

    @property
    def _turns(self) -> list[Turn]:
        return self.result.request.history.turns

    @property
    def _before(self) -> Usage | None:
        return self.result.previous.usage if self.result.previous else None

    @property
    def _seen(self) -> int:
        return self.result.previous.turns if self.result.previous else max(len(self._turns) - 1, 0)

    @cached_property
    def _raw_sizes(self) -> list[int]:
        return [turn.tokens for turn in self._turns]

    @cached_property
    def _sent_sizes(self) -> list[int]:
        return turn_sizes(self.result.request.history, self.result.plan.decision.cuts)

    @property
    def _opening(self) -> int:
        return round(self.scale * (self.definitions + self.result.request.history.opening_tokens))

    @cached_property
    def _recalled(self) -> list[int]:
        """For each turn, its tokens that are there only because of a recall."""
        found = []
        for turn in self._turns:
            answers = [output for output in turn.outputs if is_recalled(output, self.result.terms.recall)]
            is_all = answers and len(answers) == len(turn.outputs)
            calls = turn.said_tokens if is_all else sum(estimate_tokens(output.call.text) for output in answers)
            found.append(calls + sum(output.tokens for output in answers))
        return found

    @property
    def _follows_recall(self) -> bool:
        outputs = self._turns[-1].outputs if self._turns else []
        return bool(outputs) and all(is_recalled(output, self.result.terms.recall) for output in outputs)

    @cached_property
    def _spared(self) -> int:
        return self._spared_by(self.result.plan.decision, len(self._turns))

    @cached_property
    def _spared_before(self) -> int:
        previous = self.result.previous
        return self._spared_by(previous.decision if previous else Decision(), self._seen)

    def _spared_by(self, decision: Decision, turns: int) -> int:
        """The provider's tokens that we took out of a request with this many turns, less those that we put in."""
        sizes = turn_sizes(self.result.request.history, decision.cuts)
        sent = sum(sizes[decision.dropped_turns : turns]) + estimate_tokens(decision.summary) + self.our_definition
        text = sum(self._raw_sizes[:turns]) - sum(self._recalled[:turns]) - sent
        return round(self.scale * text + Memo.stored(decision.memo).dropped_thinking)

    def _spared_of_read(self, usage: Usage, before: int | None = None) -> int:
        """What the previous request was spared would have fared in the cache as the rest of its history did."""
        if not usage.read:
            return 0
        before = before or (self._before.input if self._before else usage.read)
        share = min(max(usage.read - self._opening, 0) / max(before - self._opening, 1), 1)
        definition = self.scale * self.our_definition
        return round(share * (self._spared_before + definition) - definition)

    def _received(self, sizes: list[int]) -> int:
        return sum(sizes[self._seen :]) - sum(turn.said_tokens for turn in self._turns[self._seen :][:1])

    def _new(self, sizes: list[int]) -> int:
        """The previous reply, whose thinking only its usage shows, and what came back."""
        if self._before and self._before.output and self._seen < len(sizes):
            return self._before.output + round(self.scale * self._received(sizes))
        return round(self.scale * sum(sizes[self._seen :]))

    def _read_despite_edit(self, size: int) -> int:
        """The cache holds what precedes the first change, or with breakpoints the last one before that."""
        result, previous = self.result, self.result.previous
        assert previous
        first = result.plan.decision.first_change(previous.decision, result.request.history, previous.turns) or 0
        if result.terms.caching.breakpoints:
            marked = [turn for turn in previous.decision.anchors[: result.terms.caching.spare] if turn <= first]
            first = max(marked, default=0)
        return min(self._opening + round(self.scale * sum(self._sent_sizes[:first])), size)


def _resized(usage: Usage, size: int, read: int) -> Usage:
    """What is not read is written, if the provider wrote anything, but for the same uncached end."""
    read = min(max(read, 0), size)
    uncached = usage.input - (usage.read or 0) - usage.written
    written = max(size - read - uncached, 0) if usage.written else 0
    return replace(usage, input=size, read=read or (None if usage.read is None else 0), written=written)
