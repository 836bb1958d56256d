"""A history as the scoring model reads it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from attncompress.cuts.decision import Cut
from attncompress.history.turns import History, Slot
from attncompress.reading import Passage


@dataclass(frozen=True)
class Part:
    passage: Passage
    slot: Slot | None = None
    """The output whose raw text this is, from character `offset` on."""
    offset: int = 0


def opening(history: History) -> list[Part]:
    parts = (Part(Passage("system", history.system)), Part(Passage("user", history.task)))
    return [part for part in parts if part.passage.text]


def turns(history: History, start: int, end: int, cuts: Mapping[Slot, Cut]) -> Iterator[Part]:
    for turn in history.turns[max(start, 0) : end]:
        action = [turn.assistant_text, *(f"{call.name}: {call.text}" for call in turn.calls)]
        yield Part(Passage("assistant", "\n".join(filter(None, action))))
        for output in turn.outputs:
            cut = cuts.get(output.slot)
            yield Part(Passage("user", cut.text)) if cut else Part(Passage("user", output.text), output.slot)
        yield from (Part(Passage("user", note)) for note in turn.user_texts)
