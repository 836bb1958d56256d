"""The points at which `study sizes` compares scorers: short excerpts of recorded sessions, with what was quoted next.

A whole history is far too long for a large model on a CPU. An excerpt is cut to size without a look at what the agent
goes on to quote, so that no scorer is favoured.
"""

import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice

from attncompress.history.quotes import Items, items_in, missing
from attncompress.history.turns import History, Output, Turn
from attncompress.lab.bench.evidence import HORIZON
from attncompress.methods.paper.schedule import candidates_in
from attncompress.replay.lookups import texts_of

TAIL = 2
"""The newest turns, which the paper sends whole."""
TASK_CHARS = 1000
OUTPUT_CHARS = 2000
"""An old output is read up to the last line that ends within this many characters."""
TAIL_OUTPUT_CHARS = 500
CALL_CHARS = 300
"""The same, for the agent's words and for each argument of a call."""
OLD_CHARS = 6500
"""The room for the old turns. With the rest, an excerpt has about 3,000 tokens."""
FEWEST_OUTPUTS = 3
SMALL_OUTPUT_CHARS = 500
"""Ranking across outputs means little unless that many have at least this many characters."""


@dataclass(frozen=True, kw_only=True)
class Point:
    session: str
    turn: int
    """The turn that the request asked for."""
    history: History
    """The task, the old turns that fit, and the tail."""
    quoted: Items
    """What the agent's next actions quote from the old outputs, and from nothing that it saw later."""

    @property
    def outputs(self) -> list[Output]:
        """The outputs whose blocks compete."""
        return _old_outputs(self.history)


def choose_points(histories: Sequence[tuple[str, History]], count: int) -> list[Point]:
    """One point from each named session in a seeded order, then a second, and so on.

    A smaller count gives the start of the same list, so a study can be extended without losing its readings.
    """
    by_session = [_points_in(name, history) for name, history in histories]
    random.Random(0).shuffle(by_session)
    points: list[Point] = []
    while by_session and len(points) < count:
        session = by_session.pop(0)
        for point in islice(session, 1):
            points.append(point)
            by_session.append(session)
    return points


def _points_in(session: str, history: History) -> Iterator[Point]:
    """The requests after which the agent quotes an excerpt's old outputs, in a seeded order. No two share a turn."""
    turns = list(range(TAIL + 1, len(history.turns)))
    random.Random(len(turns)).shuffle(turns)
    taken: set[int] = set()
    for turn in turns:
        excerpt = _excerpt(history.until(turn))
        covered = range(turn - len(excerpt.turns), turn + HORIZON)
        outputs = _old_outputs(excerpt)
        sizeable = sum(len(output.text) >= SMALL_OUTPUT_CHARS for output in outputs)
        if sizeable < FEWEST_OUTPUTS or not taken.isdisjoint(covered):
            continue
        if quoted := _quoted(history, turn, excerpt):
            taken.update(covered)
            yield Point(session=session, turn=turn, history=excerpt, quoted=quoted)


def _quoted(history: History, turn: int, excerpt: History) -> Items:
    """What the actions from this turn on quote, and could read only in the excerpt's old outputs."""
    available = Items()
    for output in _old_outputs(excerpt):
        available |= items_in(output.text)
    actions = (earlier.action for earlier in history.turns[turn - len(excerpt.turns) : turn])
    tail = (text for recent in history.turns[turn - TAIL : turn] for text in texts_of(recent))
    available = missing(available, [*history.until(turn).task_texts, *actions, *tail])
    quoted = Items()
    for later in history.turns[turn : turn + HORIZON]:
        quoted |= available & items_in("\n".join(call.text for call in later.calls))
        available = missing(available, texts_of(later))
    return quoted


def _excerpt(history: History) -> History:
    """The task in hand, the tail, and as many of the turns before it as fit."""
    turns = [_clipped(turn, TAIL_OUTPUT_CHARS) for turn in history.turns[-TAIL:]]
    room = OLD_CHARS
    for turn in reversed(history.turns[:-TAIL]):
        clipped = _clipped(turn, OUTPUT_CHARS)
        room -= sum(map(len, texts_of(clipped)))
        if room < 0:
            break
        turns.insert(0, clipped)
    for position, turn in enumerate(turns):
        turn.outputs = [replace(output, slot=(position, index)) for index, output in enumerate(turn.outputs)]
    # Clients put their own rules before the user's words.
    return History(task="\n".join(history.task_texts)[-TASK_CHARS:], turns=turns)


def _clipped(turn: Turn, output_chars: int) -> Turn:
    calls = [
        replace(call, arguments={key: _start(str(value), CALL_CHARS) for key, value in call.arguments.items()})
        for call in turn.calls
    ]
    return Turn(
        start=0,
        assistant_text=_start(turn.assistant_text, CALL_CHARS),
        calls=calls,
        outputs=[replace(output, text=_start(output.text, output_chars)) for output in turn.outputs],
        user_texts=[text[-CALL_CHARS:] for text in turn.user_texts],
    )


def _start(text: str, chars: int) -> str:
    """The whole lines within this many characters, or the start of a first line that is longer."""
    if len(text) <= chars:
        return text
    return text[: text.rfind("\n", 0, chars) + 1 or chars]


def _old_outputs(excerpt: History) -> list[Output]:
    return candidates_in(excerpt, 0, len(excerpt.turns) - TAIL)
