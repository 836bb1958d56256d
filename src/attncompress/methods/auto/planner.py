"""What `auto` does with one request."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace

from pydantic import BaseModel

from attncompress.billing.binding import first_editable_turn, is_bound
from attncompress.cuts.decision import Decision
from attncompress.cuts.render import sent_tokens
from attncompress.history.turns import Slot
from attncompress.methods.auto import timing
from attncompress.methods.auto.arrival import cut_on_arrival
from attncompress.methods.auto.editing import Editor
from attncompress.methods.auto.protect import may_cut
from attncompress.methods.auto.scorers.attention import ModelSignal
from attncompress.methods.base import Situation
from attncompress.settings import Settings

SCORING_INTERVAL = 3
"""Turns between looks at whether an edit pays, so that most requests need no scoring."""
CONTEXT_LIMIT, CONTEXT_AIM = 0.8, 0.65
"""Shares of `max_context`. Sizes are estimates, and cutting well below the limit spares an edit on every turn."""


class Memo(BaseModel):
    """Stored from request to request, perhaps by another release: every field needs a default."""

    edited_at: int = 0
    scored_at: int = -SCORING_INTERVAL
    ahead: float = 0.0
    """Saved so far against no compression, in tokens at the input price."""
    anchors: list[int] = []


@dataclass(frozen=True)
class Planner:
    settings: Settings
    model: ModelSignal

    def __call__(self, situation: Situation) -> Decision:
        history, terms = situation.history, situation.terms
        turns = len(history.turns)
        memo = Memo.model_validate(situation.memo.get("auto", {}))
        # Outputs that the agent answered without us went whole. If we know nothing, the store may have been lost.
        arriving = history.outputs_in(0 if situation.seen is None else max(situation.seen, turns - 1), turns)
        cuts = cut_on_arrival(history, arriving, situation.cuts, terms, self.settings)
        editor = Editor(replace(situation, cuts=cuts), self.settings, self.model)
        earliest = _earliest_edit(situation)
        may_edit = terms.edits == "always" or (terms.edits == "auto" and not is_bound(history, terms.model))
        if may_edit:
            self.model.prepare(situation)
        start = _edit_turn(editor, memo, earliest) if earliest < editor.tail_start else None
        if start is not None:
            cuts = editor.edit(start)
        if (most := self.settings.max_context) and editor.size(cuts) > CONTEXT_LIMIT * most:
            start, cuts = earliest, editor.squeeze(earliest, CONTEXT_AIM * most, CONTEXT_LIMIT * most)
            editor.work.over_context = editor.size(cuts) > most
        if start is not None:
            memo.edited_at = memo.scored_at = turns
        memo.ahead += timing.saved_now(editor.situation, cuts, memo.anchors)
        memo.anchors = _anchors(editor, memo, start)[: terms.caching.spare] if may_edit else []
        return Decision(cuts, {"auto": memo.model_dump()}, editor.work, tuple(memo.anchors))

    def close(self) -> None:
        self.model.close()


def _earliest_edit(situation: Situation) -> int:
    history, terms = situation.history, situation.terms
    if terms.edits == "never":
        return max(situation.seen or 0, len(history.turns) - 1)
    return 0 if terms.edits == "always" else first_editable_turn(history, terms.model)


def _edit_turn(editor: Editor, memo: Memo, earliest: int) -> int | None:
    situation = editor.situation
    terms, turns = situation.terms, len(situation.history.turns)
    if terms.edits == "never":
        return None
    if terms.edits == "always" or timing.edits_are_free(situation):
        return earliest
    # The client tells the agent to look at a view that we have cut: it comes back, whatever the bill.
    if pointed := [slot[0] for slot in editor.pointed_to & situation.cuts.keys() if slot[0] >= earliest]:
        return min(pointed)
    if turns - memo.scored_at < SCORING_INTERVAL:
        return None
    at_best = {output.slot: 0.0 for output in editor.old_outputs}
    if _paying_turn(editor, memo, earliest, at_best) is None:
        return None
    memo.scored_at = turns
    return _paying_turn(editor, memo, earliest, editor.tokens_left(earliest))


def _paying_turn(editor: Editor, memo: Memo, earliest: int, left: Mapping[Slot, float]) -> int | None:
    """`left` is the size that each output would be cut to. The others would be sent whole."""
    situation = editor.situation
    savings: dict[int, float] = defaultdict(float)
    for output in situation.history.outputs_in(earliest, editor.tail_start):
        if output.slot in left or output.slot in situation.cuts:
            savings[output.turn] += sent_tokens(output, situation.cuts) - left.get(output.slot, output.tokens)
    return timing.best_edit_turn(situation, savings, memo.anchors, memo.ahead)


def _anchors(editor: Editor, memo: Memo, edited_from: int | None) -> list[int]:
    """A breakpoint waits before the first output that no edit has seen. An edit needs the one that it reads from."""
    history, settings = editor.situation.history, editor.settings
    waiting = history.outputs_in(memo.edited_at - settings.tail, len(history.turns))
    ahead = next(([output.turn] for output in waiting if may_cut(output, settings.protect)), [])
    live = sorted((turn for turn in memo.anchors if edited_from is None or turn <= edited_from), reverse=True)
    return list(dict.fromkeys([*ahead, *live] if edited_from is None else [*live[:1], *ahead]))[:2]
