"""What a method answers for one request."""

from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any

from attncompress.cuts.render import REFERENCE, Cut, changed_slots
from attncompress.history.turns import History, Slot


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
    """Turns before which a spare cache breakpoint should stand, the most useful first."""
    dropped_turns: int = 0
    """Baselines only: leave out this many of the oldest turns."""
    summary: str = ""
    """Baselines only: a user message in their place."""
    thinking_from: int = 0
    """The thinking of earlier turns is left out. It never comes back."""

    def without_references(self) -> "Decision":
        """This decision, but with every output whole that pointed to an earlier one."""
        standalone = {slot: cut for slot, cut in self.cuts.items() if f" cut: {REFERENCE} " not in cut.text}
        return replace(self, cuts=standalone)

    def first_change(self, before: "Decision", history: History, turns: int) -> int | None:
        """The first turn that goes otherwise than in the previous request, which had this many."""
        if (self.dropped_turns, self.summary) != (before.dropped_turns, before.summary):
            return 0
        unthought = (n for n in range(before.thinking_from, self.thinking_from) if history.turns[n].has_signed_thinking)
        changed = [*islice(unthought, 1), *(turn for turn, _ in changed_slots(before.cuts, self.cuts))]
        return min((turn for turn in changed if turn < turns), default=None)
