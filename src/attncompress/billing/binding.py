"""Newer models bind their signed thinking to everything before it: an earlier edit voids it, or gets a 400."""

from attncompress.billing.models import family_of
from attncompress.history.turns import History

UNCUT_TOKENS = 50
"""No method cuts a smaller output, since the notice and a marker are as long."""


def is_bound(history: History, model: str | None) -> bool:
    return family_of(model).binds and any(turn.has_signed_thinking for turn in history.turns)


def first_editable_turn(history: History, model: str | None, thinking_from: int = 0) -> int:
    """Outputs from this turn on follow all bound thinking that is still sent, which precedes its turn's outputs."""
    signed = (n for n in range(len(history.turns) - 1, thinking_from - 1, -1) if history.turns[n].has_signed_thinking)
    return next(signed, 0) if family_of(model).binds else 0


def has_unrecorded_thinking(history: History, model: str | None, recorded_turns: int) -> bool:
    """Whether bound thinking answers a request that we have no record of, and in which something may have been cut.

    `recorded_turns` is the length of the latest request that we do have a record of.
    """
    last_bound = first_editable_turn(history, model)
    if last_bound <= recorded_turns:
        return False
    return any(output.tokens >= UNCUT_TOKENS for output in history.outputs_in(0, last_bound))
