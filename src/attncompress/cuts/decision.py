"""What a method answers for one request."""

from dataclasses import dataclass, field
from typing import Any

from attncompress.cuts.render import Cut
from attncompress.history.turns import Slot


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
