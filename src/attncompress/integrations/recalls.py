"""Answer recalls for an agent whose own tools cannot reach the store."""

from collections.abc import Callable, Mapping
from typing import Any

from attncompress import formats
from attncompress.cuts.decision import Cut, View
from attncompress.history.recalls import expand_command
from attncompress.history.turns import Call
from attncompress.recall import tool


def with_answers(
    body: Mapping[str, Any], format: str, answer: Callable[[Mapping[str, Any] | str], tool.Answer]
) -> dict[str, Any]:
    """The request with the true text as the result of each recall, whatever the agent's side made of the call.

    Every later request gets the same text in the same place, so caches and signed thinking hold.
    """
    request = formats.parse(body, format)
    answers = {}
    for turn in request.history.turns:
        for call in turn.calls:
            output = next((output for output in turn.outputs if output.call is call), None)
            asked = _asked(call)
            if output is None or not asked:
                continue
            found = answer(asked)
            if not found.failed:
                answers[output.slot] = Cut(id=output.id, slot=output.slot, text=found.text)
    return dict(request.body_with(request.rewritten(View(request.history, answers))))


def _asked(call: Call) -> Mapping[str, Any] | str | None:
    """The command or the arguments of a recall. None for any other call."""
    if call.purpose.kind != "recall":
        return None
    return expand_command(call.command) if call.command else call.arguments
