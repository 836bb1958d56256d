"""Newer models bind their signed thinking to everything before it: an earlier edit voids it, or gets a 400."""

from attncompress.billing.models import family_of
from attncompress.history.turns import History


def is_bound(history: History, model: str | None) -> bool:
    return family_of(model).binds and any(turn.signed for turn in history.turns)


def first_editable_turn(history: History, model: str | None) -> int:
    """Outputs from this turn on follow all bound reasoning, because a turn's thinking precedes its outputs."""
    return max(index for index, turn in enumerate(history.turns) if turn.signed) if is_bound(history, model) else 0
