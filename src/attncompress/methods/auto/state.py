"""What `auto` carries from one request to the next. Each record is frozen, and a request gives the next its own."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

from attncompress.cuts.decision import View
from attncompress.methods.context import Context

LEAST_SAMPLE_TOKENS = 200
"""In a smaller turn, the provider's markup outweighs the text."""
LOWEST_RATIO = 0.6
HIGHEST_RATIO = 3.0
"""A turn whose token ratio lies outside these held an image, or came with a changed prompt."""


@dataclass(frozen=True, kw_only=True)
class Calibration:
    """The real sizes of text and thinking, learned from how the provider's counts grow."""

    provider_tokens: float = 500.0
    estimated_tokens: float = 500.0
    """The provider's count and our estimate, each summed over the same turns. They start equal."""
    finished_thinking: float = 0.0
    """The provider's tokens of thinking from finished tasks that is still sent."""
    task_thinking: float = 0.0
    """The same, from the task in hand."""

    base_input: int = 0
    """The provider's count of the request that the latest one extends. 0 if it is unknown, or was edited."""
    reply_tokens: int = 0
    """The provider's count of the reply that the latest request added to that."""
    received_tokens: int = 0
    """Our estimate of the outputs and messages that followed that reply."""
    opened_task: bool = False
    """The latest request began a new task."""

    @property
    def token_ratio(self) -> float:
        """The provider's tokens for each token that we estimate."""
        return self.provider_tokens / self.estimated_tokens

    def updated(self, context: Context, view: View) -> Self:
        """Learn from the previous request's usage, and note what this request adds. `view` is of this request."""
        usage = context.usage
        turns = context.history.turns
        learned = self._measured(usage.input - self.base_input) if usage and self.base_input else self
        adds_one_turn = context.previous is not None and context.previous.turns == len(turns) - 1
        counted = usage if adds_one_turn else None

        said_tokens = turns[-1].assistant_tokens if turns else 0
        visible_tokens = learned.token_ratio * said_tokens
        # A reply is no smaller than its text, whatever a gateway reports.
        reply_tokens = max(counted.output if counted else 0, int(visible_tokens))
        finished_thinking = learned.finished_thinking
        task_thinking = learned.task_thinking
        if adds_one_turn and turns[-1].has_signed_thinking:
            task_thinking += max(reply_tokens - visible_tokens, 0)
        opens_task = context.history.task_starts[-1:] == [len(turns)]
        if opens_task:
            finished_thinking += task_thinking
            task_thinking = 0.0
        return replace(
            learned,
            finished_thinking=finished_thinking,
            task_thinking=task_thinking,
            base_input=counted.input if counted else 0,
            reply_tokens=reply_tokens,
            received_tokens=sum(view.turn_tokens[-1:]) - said_tokens,
            opened_task=opens_task,
        )

    def after_edit(self, dropped_thinking: float) -> Self:
        """After an edit that dropped this many tokens of thinking, the oldest first."""
        of_finished = min(dropped_thinking, self.finished_thinking)
        return replace(
            self,
            finished_thinking=self.finished_thinking - of_finished,
            task_thinking=max(self.task_thinking - (dropped_thinking - of_finished), 0),
            base_input=0,
        )

    def _measured(self, growth: int) -> Self:
        """After the provider has counted the latest request as `growth` tokens larger than the one before it."""
        if self.opened_task:
            # Some models leave out the thinking of finished tasks by themselves.
            missing = self.reply_tokens + self.token_ratio * self.received_tokens - growth
            return replace(self, finished_thinking=max(self.finished_thinking - max(missing, 0), 0))
        if self.received_tokens < LEAST_SAMPLE_TOKENS:
            return self
        counted = growth - self.reply_tokens
        if not LOWEST_RATIO <= counted / self.received_tokens <= HIGHEST_RATIO:
            return self
        return replace(
            self,
            provider_tokens=self.provider_tokens + counted,
            estimated_tokens=self.estimated_tokens + self.received_tokens,
        )


@dataclass(frozen=True, kw_only=True)
class CacheState:
    """What is known about this conversation's entries in the provider's cache."""

    breakpoints: list[int] = field(default_factory=list)
    """The turns before which the latest request had a cache breakpoint of ours."""
    prefix_hash: str = ""
    """The latest request's `Context.prefix_hash`."""
    prefix_changed: bool = False
    """That hash was new in the latest request. A prefix that changes every time cannot be a part of the cache."""
    expected_read: float = 0.0
    """If the latest request was an edit: the tokens before the edit, which should have come from the cache."""
    edits_miss: bool = False
    """Those tokens did not come from the cache, so here an edit loses the whole history."""
    first_input: int = 0
    """The provider's count of the first request. Other conversations may keep that much of the cache alive."""
    pause: float = 0.0
    """The idle seconds before the latest request."""
    longest_pause: float = 0.0
    """The longest idle time, in seconds, after which the cache was still there."""

    def updated(self, context: Context) -> Self:
        """Learn from the previous request's usage."""
        usage = context.usage
        learned = replace(self, pause=context.idle_seconds, expected_read=0.0)
        if usage is None:
            return learned
        learned = replace(learned, first_input=self.first_input or usage.input)
        if usage.read is not None and self.expected_read:
            learned = replace(learned, edits_miss=usage.read < self.expected_read / 2)
        if (usage.read or 0) > learned.first_input + LEAST_SAMPLE_TOKENS:
            learned = replace(learned, longest_pause=max(self.longest_pause, self.pause))
        return learned

    def has_new_prefix(self, context: Context) -> bool:
        return self.prefix_hash not in ("", context.prefix_hash)


@dataclass(frozen=True, kw_only=True)
class Balance:
    """What this conversation has cost and saved so far. Money is in tokens at the full input price."""

    bill: float = 0.0
    net_saving: float = 0.0
    removed: int = 0
    """The provider's tokens that were taken out of the latest request."""
    removed_before: int = 0
    """Those of them that were not new in that request. Left in, they would have been read from the cache."""


@dataclass(frozen=True, kw_only=True)
class State:
    calibration: Calibration = field(default_factory=Calibration)
    cache: CacheState = field(default_factory=CacheState)
    balance: Balance = field(default_factory=Balance)
    edited_until: int = 0
    """The outputs of the turns before this one have been through an edit."""
    folded_until: int = 0
    """An edit has weighed folding each turn before this one."""
    scored_at: int = 0
    """The length of the latest request for which scoring showed that an edit did not pay."""

    @classmethod
    def from_json(cls, state: Mapping[str, Any]) -> Self:
        """Read `Decision.state`. Another release or method may have written it, so any key may be missing."""
        stored = state.get("auto", {})

        def values(keys: Mapping[str, str]) -> dict[str, Any]:
            return {name: stored[key] for name, key in keys.items() if key in stored}

        return cls(
            calibration=Calibration(**values(_CALIBRATION_KEYS)),
            cache=CacheState(**values(_CACHE_KEYS)),
            balance=Balance(**values(_BALANCE_KEYS)),
            **values(_PROGRESS_KEYS),
        )

    def to_json(self) -> dict[str, Any]:
        records = (
            (self.calibration, _CALIBRATION_KEYS),
            (self.cache, _CACHE_KEYS),
            (self.balance, _BALANCE_KEYS),
            (self, _PROGRESS_KEYS),
        )
        return {"auto": {key: getattr(record, name) for record, keys in records for name, key in keys.items()}}


# The key under which the store keeps each field.
_CALIBRATION_KEYS = {
    "provider_tokens": "real_tokens",
    "estimated_tokens": "estimated_tokens",
    "finished_thinking": "old_thinking",
    "task_thinking": "task_thinking",
    "base_input": "input_tokens",
    "reply_tokens": "output_tokens",
    "received_tokens": "received_tokens",
    "opened_task": "opened_task",
}
_CACHE_KEYS = {
    "breakpoints": "anchors",
    "prefix_hash": "cached_prefix",
    "prefix_changed": "prefix_changed",
    "expected_read": "expected_read",
    "edits_miss": "edits_miss",
    "first_input": "first_input",
    "pause": "pause",
    "longest_pause": "outlived",
}
_BALANCE_KEYS = {"bill": "bill", "net_saving": "ahead", "removed": "removed", "removed_before": "removed_before"}
_PROGRESS_KEYS = {"edited_until": "frontier", "folded_until": "folded_until", "scored_at": "scored_at"}
