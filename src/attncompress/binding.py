"""Newer models bind their signed thinking to everything before it: an earlier edit voids it, or gets a 400."""

import re

from attncompress.history import History

# Claude Opus, Sonnet and Haiku up to version 5 do not check. Any other name may.
_KNOWN_NOT_TO_CHECK = re.compile(
    r"claude-3[-.]|claude-(?:opus|sonnet|haiku)-(?:4|5(?![-.][1-9]\d?(?!\d)))(?!\d)|claude-4(?:[-.]\d)?-(?:opus|sonnet)"
)


def is_bound(history: History, model: str | None) -> bool:
    checks = not (model and _KNOWN_NOT_TO_CHECK.search(model.lower()))
    return checks and any(turn.signed for turn in history.turns)


def first_editable_turn(history: History, model: str | None) -> int:
    """Outputs from this turn on follow all bound reasoning, because a turn's thinking precedes its outputs."""
    return max(index for index, turn in enumerate(history.turns) if turn.signed) if is_bound(history, model) else 0
