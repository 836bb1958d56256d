"""What the agent can still see in each request, and what it would have to look up."""

from collections.abc import Iterator
from typing import Any

from attncompress.cuts.decision import Decision, ReplaceTurns
from attncompress.history.turns import History, Turn
from attncompress.replay.evidence import Items, items_in, missing

RECENT_TURNS = 10


class Quotations:
    """Request t is the one that turn t answered."""

    def __init__(self, history: History) -> None:
        self._history = history
        self._quoted = list(_quoted(history))

    def lacks(self, request: int, decision: Decision) -> bool:
        """Whether the next action quotes something that the run has shown, and this request does not."""
        is_cut = decision.cuts or decision.find(ReplaceTurns)
        return bool(is_cut and missing(self._quoted[request], decision.view(self._history).texts(request)))

    def recent_lines(self, request: int, decision: Decision) -> tuple[int, int]:
        """The distinct lines in the newest turns' outputs: those in view, and all."""
        outputs = self._history.outputs_in(request - RECENT_TURNS, request)
        lines = frozenset[str]().union(*(items_in(output.text).lines for output in outputs))
        return len(lines) - len(missing(Items(lines), decision.view(self._history).texts(request)).lines), len(lines)


def _spoken(turn: Turn) -> list[str]:
    return [turn.assistant_text, *(call.text for call in turn.calls), *turn.user_texts, *turn.instructions]


def _quoted(history: History) -> Iterator[Items]:
    # An agent with tool calls acts through them, and its prose is commentary.
    has_calls = any(turn.calls for turn in history.turns)
    shown: list[set[Any]] = [set(), set(), set()]
    lines, spans, names = shown
    for turn in history.turns:
        used = items_in("\n".join(call.text for call in turn.calls) if has_calls else turn.assistant_text)
        yield Items(used.lines & lines, used.spans & spans, used.names & names)
        for text in (*_spoken(turn), *(output.text for output in turn.outputs)):
            for known, found in zip(shown, items_in(text), strict=True):
                known.update(found)
