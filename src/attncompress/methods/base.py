"""What every schedule is given, and what it answers."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol

from attncompress.billing.prices import Prices, Usage
from attncompress.cuts.decision import Decision
from attncompress.cuts.render import Cut, Recall
from attncompress.formats.api import Caching
from attncompress.formats.wrapped import is_document
from attncompress.history.turns import History, Output, Slot
from attncompress.settings import Edits, Thinking


@dataclass(frozen=True)
class Terms:
    """The conditions of one request."""

    model: str | None = None
    prices: Prices = field(default_factory=Prices)
    caching: Caching = field(default_factory=Caching)
    recall: Recall = field(default_factory=Recall)
    edits: Edits = "auto"
    thinking: Thinking = "auto"
    references: bool = True
    """An output may point to an earlier one, in place of repeating it."""
    cached_prefix: str = ""
    """A digest of the model, the tools, the system prompt and some parameters. A change loses the whole cache."""
    is_subagent: bool = False
    too_long: int = 0
    """How many times the provider has refused this request as too long."""


@dataclass(frozen=True)
class Situation:
    history: History
    terms: Terms = field(default_factory=Terms)
    conversation: str = ""
    """Names its part of the KV cache. Stays the same from request to request, and differs between owners."""
    cuts: Mapping[Slot, Cut] = field(default_factory=dict)
    """What the previous request sent."""
    memo: Mapping[str, Any] = field(default_factory=dict)
    """What the schedule noted then. It may be another schedule's, so every key needs a default."""
    seen: int | None = None
    """Turns in the previous request. None for a conversation that is new to us."""
    idle: float = 0.0
    """Seconds since the previous request."""
    usage: Usage | None = None
    """Of the reply to it."""
    thinking_from: int = 0
    """It left out the thinking of the turns before this one."""

    def cuttable(self, start: int, end: int) -> list[Output]:
        """The outputs of these turns that any method may cut."""
        return [output for output in self.history.outputs_in(start, end) if can_cut(output)]


def can_cut(output: Output) -> bool:
    """Cutting would break a JSON document that wraps no long text."""
    return output.analysis(_is_text)


def _is_text(output: Output) -> bool:
    return output.literal is not None or not is_document(output.text)


class Schedule(Protocol):
    def __call__(self, situation: Situation, /) -> Decision:
        """Called from several threads at once. All that must last goes into the decision."""
        ...
