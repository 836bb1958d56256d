"""Newer models bind their signed thinking to everything before it: an earlier edit voids it, or gets a 400."""

from attncompress.billing.models import family_of
from attncompress.history.turns import History


def is_bound(history: History, model: str | None) -> bool:
    return family_of(model).binds and any(turn.signed for turn in history.turns)


def first_editable_turn(history: History, model: str | None, thinking_from: int = 0) -> int:
    """Outputs from this turn on follow all bound thinking that is still sent, which precedes its turn's outputs."""
    signed = (n for n in range(len(history.turns) - 1, thinking_from - 1, -1) if history.turns[n].signed)
    return next(signed, 0) if family_of(model).binds else 0
