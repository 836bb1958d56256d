"""What `auto` carries from one request to the next, and learns from the provider's own counts."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any, Self

from attncompress.methods.base import Situation

LEAST_SAMPLE_TOKENS = 200
"""In a smaller turn, the provider's markup outweighs the text."""
LOWEST_SCALE, HIGHEST_SCALE = 0.6, 3.0


@dataclass
class Memo:
    """Stored, and perhaps read by another release, so every field needs a default."""

    frontier: int = 0
    """The outputs of earlier turns have been through an edit."""
    scored_at: int = 0
    anchors: list[int] = field(default_factory=list)
    cached_prefix: str = ""
    prefix_changed: bool = False
    """On the previous request. One that changes every time is no part of what the provider caches."""
    ahead: float = 0.0
    bill: float = 0.0
    """Saved and spent so far, in tokens at the input price."""
    removed: int = 0
    removed_before: int = 0
    """The provider's tokens that the previous request was spared, and those of them that were not new in it."""
    dropped_thinking: float = 0.0

    real_tokens: float = 500.0
    estimated_tokens: float = 500.0
    old_thinking: float = 0.0
    task_thinking: float = 0.0
    """The provider's tokens of thinking that is still sent: from earlier tasks, and from the one in hand."""
    input_tokens: int = 0
    """The provider's count of the request before the previous one, if the previous one only added to it."""
    output_tokens: int = 0
    received_tokens: int = 0
    """The reply to it, and our estimate of what came back after that."""
    opened_task: bool = False
    expected_read: float = 0.0
    """If the previous request was an edit: the tokens before it, which should have come from the cache."""
    edits_miss: bool = False
    """They did not, so an edit loses the whole history."""
    first_input: int = 0
    """The provider's count of the first request. Other conversations may keep that much of the cache alive."""
    pause: float = 0.0
    outlived: float = 0.0
    """Seconds: before the previous request, and the longest that the cache is known to have lasted."""

    @classmethod
    def stored(cls, memo: Mapping[str, Any]) -> Self:
        stored, known = memo.get("auto", {}), {one.name for one in fields(cls)}
        return cls(**{name: value for name, value in stored.items() if name in known})

    @property
    def scale(self) -> float:
        """The provider's tokens for one of our estimate."""
        return self.real_tokens / self.estimated_tokens

    def learn(self, situation: Situation, said: int, received: int) -> None:
        """Take in the reply to the previous request. `said` and `received` estimate what this request adds to it."""
        usage, history = situation.usage, situation.history
        is_next = situation.seen == len(history.turns) - 1
        if usage and self.input_tokens:
            self._measure(usage.input - self.input_tokens)
        if usage and usage.read is not None and self.expected_read:
            self.edits_miss = usage.read < self.expected_read / 2
        if usage:
            self.first_input = self.first_input or usage.input
            if (usage.read or 0) > self.first_input + LEAST_SAMPLE_TOKENS:
                self.outlived = max(self.outlived, self.pause)
        self.pause = situation.idle
        self.opened_task = history.task_starts[-1:] == [len(history.turns)]
        self.received_tokens, self.expected_read = received, 0.0
        self.input_tokens, self.output_tokens = (usage.input, usage.output) if usage and is_next else (0, 0)
        # A reply is no smaller than its text, whatever a gateway reports.
        self.output_tokens = max(self.output_tokens, int(self.scale * said))
        if is_next and history.turns[-1].has_signed_thinking:
            self.task_thinking += max(self.output_tokens - self.scale * said, 0)
        if self.opened_task:
            self.old_thinking, self.task_thinking = self.old_thinking + self.task_thinking, 0.0

    def forget_thinking(self, tokens: float) -> None:
        """Take this much off the thinking that is still sent, the oldest first."""
        of_old = min(tokens, self.old_thinking)
        self.old_thinking -= of_old
        self.task_thinking = max(self.task_thinking - (tokens - of_old), 0)

    def _measure(self, growth: int) -> None:
        """The previous request was this much larger than the one before it."""
        if self.opened_task:
            # Some models leave out earlier tasks' thinking by themselves.
            missing = self.output_tokens + self.scale * self.received_tokens - growth
            self.old_thinking = max(self.old_thinking - max(missing, 0), 0)
        elif self.received_tokens >= LEAST_SAMPLE_TOKENS:
            ratio = (growth - self.output_tokens) / self.received_tokens
            # An image, or a client that changes its prompt, says nothing about text.
            if LOWEST_SCALE <= ratio <= HIGHEST_SCALE:
                self.real_tokens += growth - self.output_tokens
                self.estimated_tokens += self.received_tokens
