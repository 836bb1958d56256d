"""Estimate, from one live request and the one before it, how much our cuts removed and what the cache held.

`billing.counterfactual` turns those sizes into the usage of the request that was not sent.
"""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property

from attncompress.billing.counterfactual import cut_usage, uncut_usage
from attncompress.billing.misses import SMALLEST_MISS
from attncompress.billing.models import bills_old_thinking
from attncompress.billing.prices import Usage
from attncompress.cuts.decision import Decision, View
from attncompress.history.text import estimate_tokens
from attncompress.history.turns import Output, Slot, Turn
from attncompress.methods.auto.protection import is_recalled
from attncompress.result import Result

BLOCK_TOKENS = 256
"""Caches hold whole blocks, so even a full hit leaves up to this much unread."""
MOST_RATIO_ERROR = 2
"""A turn whose token ratio is this many times above or below the usual one holds something other than text."""


@dataclass(frozen=True, kw_only=True)
class Saving:
    """One request's saving in tokens. Sizes are the provider's, unless they are called estimated."""

    result: Result
    definitions: int
    """Estimated tokens of the tools that the request declares."""
    our_definition: int
    """Estimated tokens of our tool's definition."""
    cache_was_kept: bool
    """Nothing but our own changes can have cost this request the cache."""
    removed_before: int | None
    """What `removed` gave for the previous request, if the client has only added to that request."""
    reply_tokens: int
    """The size of the agent's latest reply, thinking included. 0 if it is not known."""
    caused_rereads: Collection[Slot]
    """The outputs that the agent is taken to have read again because of our cuts. They are billed like recalls."""

    def uncut(self, usage: Usage) -> Usage:
        """What the client would have been billed for without us, given the usage of the cut request."""
        if self._follows_recall:
            # The previous reply would have been this one, in place of the recall.
            output = max(usage.output - self.reply_tokens, 0)
            return Usage(input=0, output=output, iterations=usage.iterations)
        removed = self.removed(usage, is_cut=True)
        new_tokens: int | None = self._last_turn(self._raw_sizes)
        if not (self.cache_was_kept and (self.changes_cached_text or self._may_be_first_with_our_tool(usage))):
            new_tokens = None
        removed_from_read = self._removed_from_read(usage, previous_size=self._previous_input)
        return uncut_usage(usage, removed=removed, removed_from_read=removed_from_read, new_tokens=new_tokens)

    def cut(self, usage: Usage) -> Usage:
        """What the cut request would have been billed for, given the usage of the uncut one."""
        previous_size = self._previous_input + self._removed_before if self._previous_input else 0
        return cut_usage(
            usage,
            removed=self.removed(usage, is_cut=False),
            removed_from_read=self._removed_from_read(usage, previous_size=previous_size),
            unedited=self._unedited_tokens() if self.changes_cached_text else None,
        )

    def removed(self, usage: Usage, *, is_cut: bool) -> int:
        """The tokens that we take out, less those that we put in. `is_cut` says whose usage is given."""
        estimated_now = self._estimate_removed(self.result.decision, len(self._turns))
        estimate = self._removed_before + estimated_now - self._estimated_before
        if not (self._previous_input and self._adds_one_turn) or self.removed_before is None:
            return estimate
        growth = usage.input - self._previous_input
        if not is_cut:
            return estimate + self._ratio_correction(growth - self._removed_before)
        if not self.result.stats.edited:
            return estimate
        # An edit's size shows in the usage.
        uncut_growth = self._last_turn(self._raw_sizes) - round(self.token_ratio * self._recalled_sizes[-1])
        measured = self._removed_before + uncut_growth - growth
        # But so does thinking that the model would have left out by itself.
        if not self._bills_old_thinking and any(turn.has_signed_thinking for turn in self._turns):
            return min(measured, estimate)
        return measured

    def newly_removed(self, usage: Usage, *, is_cut: bool) -> int:
        """The part of `removed` that the previous request did not lack."""
        return self.removed(usage, is_cut=is_cut) - self._removed_before

    def guess(self, *, is_cut: bool) -> Usage:
        """The usage of a request whose reply reported none. A cache is assumed, since that saves least."""
        sizes = self._sent_sizes if is_cut else self._raw_sizes
        size = self.opening_tokens + round(self.token_ratio * sum(sizes))
        read = size - self._last_turn(sizes) if sizes else 0
        if is_cut:
            read -= round(self.token_ratio * self.result.stats.rewritten_tokens)
        read = max(read, 0)
        return Usage(input=size, read=read, written=size - read)

    @property
    def new_tokens(self) -> int:
        """The size of the cut request's last turn, which no earlier request held."""
        return self._last_turn(self._sent_sizes)

    @property
    def opening_tokens(self) -> int:
        """The size of the tools, the system prompt and the first task."""
        return round(self.token_ratio * (self.definitions + self.result.request.history.opening_tokens))

    @property
    def token_ratio(self) -> float:
        """The provider's tokens for each token that we estimate."""
        return self.result.decision.token_ratio

    @property
    def changes_cached_text(self) -> bool:
        """Whether this request changes something that the provider was sent before, by us or by the client alone."""
        return self._first_change is not None

    @cached_property
    def _first_change(self) -> int | None:
        """The first turn that differs from the request which the agent's latest reply answered."""
        view = self.result.view
        if self.result.context.missed_requests:
            return view.first_change(Decision().view(view.history), len(self._turns) - 1)
        previous = self.result.context.previous
        if previous and self.result.stats.edited:
            return view.first_change(previous.decision.view(view.history), previous.turns)
        return None

    def _may_be_first_with_our_tool(self, usage: Usage) -> bool:
        """Whether it may be the definition of our tool that has cost this request the cache."""
        return self.result.context.missed_requests and self.our_definition > 0 and (usage.read or 0) < SMALLEST_MISS

    @property
    def _adds_one_turn(self) -> bool:
        return self.result.context.recorded_turns == len(self._turns) - 1

    @property
    def _turns(self) -> list[Turn]:
        return self.result.request.history.turns

    @property
    def _previous_input(self) -> int:
        """The size of the previous request as it was cut. 0 if it is not known."""
        usage = self.result.context.usage
        return usage.input if usage and not self.result.context.missed_requests else 0

    @cached_property
    def _raw_sizes(self) -> list[int]:
        return [turn.tokens for turn in self._turns]

    @property
    def _sent_sizes(self) -> list[int]:
        return self.result.view.turn_tokens

    @cached_property
    def _recalled_sizes(self) -> list[int]:
        """For each turn, the estimated tokens that are there only because of a recall, or of a reread in its place."""
        sizes = []
        for turn in self._turns:
            answers = [output for output in turn.outputs if self._is_recall(output)]
            calls = sum(estimate_tokens(output.call.text) for output in answers)
            if answers and len(answers) == len(turn.outputs):
                calls = turn.assistant_tokens
            sizes.append(calls + sum(output.tokens for output in answers))
        return sizes

    @property
    def _follows_recall(self) -> bool:
        outputs = self._turns[-1].outputs if self._turns else []
        return bool(outputs) and all(map(self._is_recall, outputs))

    def _is_recall(self, output: Output) -> bool:
        return output.slot in self.caused_rereads or is_recalled(output, self.result.context.recall)

    @property
    def _removed_before(self) -> int:
        return self._estimated_before if self.removed_before is None else self.removed_before

    @cached_property
    def _estimated_before(self) -> int:
        previous = self.result.context.previous
        return self._estimate_removed(previous.decision if previous else Decision(), self.result.context.seen_turns)

    @property
    def _bills_old_thinking(self) -> bool:
        return bills_old_thinking(self.result.context.model)

    def _estimate_removed(self, decision: Decision, turns: int) -> int:
        """What a decision removes from the first `turns` turns, judged by their text."""
        view = decision.view(self.result.request.history)
        sent = _tokens_until(view, turns) + self.our_definition
        uncut = sum(self._raw_sizes[:turns]) - sum(self._recalled_sizes[:turns])
        removed = self.token_ratio * (uncut - sent)
        if self._bills_old_thinking:
            removed += decision.dropped_thinking_tokens
        return round(removed)

    def _ratio_correction(self, uncut_growth: int) -> int:
        """What to add to the estimate of the last turn's cuts, now that the provider has counted that turn whole.

        In shadow `auto` learns sizes from the growth of the cut request, which must not echo its own guess.
        """
        said = self._turns[-1].assistant_tokens
        ratio = (uncut_growth - self._said_tokens) / max(self._raw_sizes[-1] - said, 1)
        if not 1 / MOST_RATIO_ERROR < ratio / self.token_ratio < MOST_RATIO_ERROR:
            return 0
        return round((ratio - self.token_ratio) * (self._raw_sizes[-1] - self._sent_sizes[-1]))

    def _removed_from_read(self, usage: Usage, *, previous_size: int) -> int:
        """What was removed from the previous request would have fared in the cache as the rest of its history did."""
        if not usage.read:
            return 0
        share = 1.0
        if previous_size - usage.read >= BLOCK_TOKENS:
            share = max(usage.read - self.opening_tokens, 0) / max(previous_size - self.opening_tokens, 1)
        definition = self.token_ratio * self.our_definition
        return round(share * (self._removed_before + definition) - definition)

    @property
    def _said_tokens(self) -> int:
        """The size of the agent's latest reply. Only its usage shows its thinking."""
        return max(self.reply_tokens, round(self.token_ratio * self._turns[-1].assistant_tokens))

    def _last_turn(self, sizes: list[int]) -> int:
        if not sizes:
            return 0
        return self._said_tokens + round(self.token_ratio * (sizes[-1] - self._turns[-1].assistant_tokens))

    def _unedited_tokens(self) -> int:
        """What an edit still finds in the cache: all before its first change, or up to the breakpoint before that."""
        context = self.result.context
        turn = self._first_change or 0
        if context.caching.breakpoints:
            breakpoints = context.inherited.breakpoints[: context.caching.free_breakpoints]
            turn = max((earlier for earlier in breakpoints if earlier <= turn), default=0)
        return self.opening_tokens + round(self.token_ratio * sum(self._sent_sizes[:turn]))


def _tokens_until(view: View, turns: int) -> int:
    """The estimated size of the first `turns` turns as they are sent, with the notes that stand for any of them."""
    return view.tokens - view.history.opening_tokens - sum(view.turn_tokens[turns:])
