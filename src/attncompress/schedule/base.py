"""What every schedule is given, and what it answers."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol, runtime_checkable

from attncompress.formats.caching import Caching
from attncompress.formats.wrapped import is_document
from attncompress.history import History, Output, Slot
from attncompress.prices import Prices
from attncompress.render import Cut, Recall
from attncompress.settings import Edits


@dataclass(frozen=True)
class Terms:
    """The conditions of one request."""

    model: str | None = None
    prices: Prices = field(default_factory=Prices)
    caching: Caching = field(default_factory=Caching)
    recall: Recall = field(default_factory=Recall)
    edits: Edits = "auto"
    references: bool = True
    """An output may point to an earlier one, in place of repeating it."""


@dataclass(frozen=True)
class Situation:
    history: History
    terms: Terms = field(default_factory=Terms)
    conversation: str = ""
    """Stays the same from request to request: a routing key for whoever holds the KV cache."""
    cuts: Mapping[Slot, Cut] = field(default_factory=dict)
    """What the previous request sent."""
    memo: Mapping[str, Any] = field(default_factory=dict)
    """What the schedule noted then. It may be another schedule's, so every key needs a default."""
    seen: int | None = None
    """Turns in the previous request. None for a conversation that is new to us."""
    idle: float = 0.0
    """Seconds since the previous request."""

    def cuttable(self, start: int, end: int) -> list[Output]:
        """The outputs of these turns that any method may cut."""
        return [output for output in self.history.outputs_in(start, end) if can_cut(output)]


def can_cut(output: Output) -> bool:
    """Cutting would break a JSON document that wraps no long text."""
    return output.literal is not None or not is_document(output.text)


@dataclass
class Work:
    """What deciding cost."""

    model_tokens: int = 0
    """Tokens that went through the scoring model."""
    windowed: bool = False
    """The history was read in several windows, so the result is approximate."""
    scored_tokens: int = 0
    """Tokens of old output that were scored."""
    unread_tokens: int = 0
    """Those of them that the model had not read in time, and text signals scored alone."""
    over_context: bool = False
    """The history does not fit `max_context`, even with every cut that is allowed."""
    llm_input_tokens: int = 0
    llm_output_tokens: int = 0


@dataclass
class Decision:
    cuts: dict[Slot, Cut] = field(default_factory=dict)
    """Every cut of this request, the earlier ones that stay included."""
    memo: dict[str, Any] = field(default_factory=dict)
    """JSON values, handed back on the next request."""
    work: Work = field(default_factory=Work)
    anchors: tuple[int, ...] = ()
    """Turns whose calls should carry a spare cache breakpoint, the most useful first."""
    dropped_turns: int = 0
    """Baselines only: leave out this many of the oldest turns."""
    summary: str = ""
    """Baselines only: a user message in their place."""
    thinking_from: int = 0
    """The thinking of earlier turns is left out. It never comes back."""


@runtime_checkable
class Closable(Protocol):
    def close(self) -> None: ...


class Schedule(Protocol):
    def __call__(self, situation: Situation, /) -> Decision:
        """Called from several threads at once. All that must last goes into the decision."""
        ...
