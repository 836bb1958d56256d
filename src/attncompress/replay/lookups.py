"""Look-ups: the requests after which the agent quotes something that it was once shown, and can no longer see."""

from collections.abc import Iterable, Iterator
from typing import Any

from attncompress.cuts.decision import View
from attncompress.history.quotes import Items, items_in, missing
from attncompress.history.turns import History, Turn

RECENT_TURNS = 10


class Lookups:
    """Follows what a replay takes out of view."""

    def __init__(self, history: History) -> None:
        self._history = history
        self._has_calls = any(turn.calls for turn in history.turns)
        self._changed: set[str] = set()
        """The texts that have been cut or left out."""
        self._at_risk: list[set[Any]] = [set(), set(), set()]
        """What can be quoted from those texts, kind by kind. The rest is certain to be in view."""

    def note_changed(self, texts: Iterable[str]) -> None:
        """Note texts that the agent is no longer sent whole."""
        for text in texts:
            if text not in self._changed:
                self._changed.add(text)
                for at_risk, items in zip(self._at_risk, items_in(text), strict=True):
                    at_risk.update(items)

    def forget(self) -> None:
        """The recorded client compacted here, so the recorded agent did without all that came before."""
        self._changed.clear()
        for at_risk in self._at_risk:
            at_risk.clear()

    def is_needed(self, turn: int, view: View) -> bool:
        """Whether this turn's action quotes something that its request, seen as `view`, no longer shows."""
        if not self._changed:
            return False
        recorded = self._history.turns[turn]
        # An agent with tool calls acts through them, and its prose is commentary.
        action = "\n".join(call.text for call in recorded.calls) if self._has_calls else recorded.assistant_text
        quoted = items_in(action)
        lines, spans, names = self._at_risk
        at_risk = Items(lines=quoted.lines & lines, spans=quoted.spans & spans, names=quoted.names & names)
        lacking = missing(at_risk, view.texts())
        # A note shows several paths or a command within one line.
        noted = {line for line in lacking.lines if any(line in fold.note for fold in view.folds)}
        return bool(lacking - Items(lines=frozenset(noted)))


def recent_lines(view: View) -> tuple[int, int]:
    """How many of the distinct lines in the newest turns' outputs are in view, and how many there are."""
    turns = len(view.history.turns)
    outputs = view.history.outputs_in(turns - RECENT_TURNS, turns)
    lines = frozenset[str]().union(*(items_in(output.text).lines for output in outputs))
    return len(lines) - len(missing(Items(lines=lines), view.texts()).lines), len(lines)


def texts_of(turn: Turn) -> Iterator[str]:
    """Every text of a turn."""
    yield turn.assistant_text
    yield from (call.text for call in turn.calls)
    yield from (output.text for output in turn.outputs)
    yield from turn.user_texts
    yield from turn.instructions
