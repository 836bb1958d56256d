"""A request as its provider bills it: a row of pieces, whatever the wire format."""

import json
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from attncompress.formats import APIS
from attncompress.formats.events import Instruction, Returned, Said, UserText, parts
from attncompress.history.text import estimate_tokens
from attncompress.history.turns import Message
from attncompress.replay.run import Run

PIECE_TOKENS = 2
"""A role or a delimiter."""
CALL_TOKENS = 30
"""The id and the markup of a call and its result."""


class Piece(NamedTuple):
    kind: str
    """system, user, said, thinking, call or result."""
    text: str
    tokens: int


class BilledPrompt(NamedTuple):
    pieces: list[Piece]
    marks: list[int]
    """Where its messages set breakpoints, each as the number of pieces before it."""

    @property
    def tokens(self) -> int:
        return sum(piece.tokens for piece in self.pieces)


class BilledPrompts:
    """Makes the prompts of one run. Its requests share most messages, so those are measured once."""

    def __init__(self, run: Run) -> None:
        self._events = APIS[run.format].events
        self._opening = Piece("system", run.system, estimate_tokens(run.system) + run.unrecorded_tokens)
        # Holding each message keeps its id from being reused.
        self._known = {id(message): (message, list(self._pieces(message))) for message in run.messages}
        # Every request brings its own copy of each cut. One is enough.
        self._changed: dict[Piece, Piece] = {}

    def __call__(self, messages: Sequence[Message]) -> BilledPrompt:
        pieces, marks = [self._opening], []
        for message in messages:
            if known := self._known.get(id(message)):
                pieces += known[1]
                continue
            pieces += (self._changed.setdefault(piece, piece) for piece in self._pieces(message))
            if any("cache_control" in block for _, block in parts(message.get("content"))):
                marks.append(len(pieces))
        return BilledPrompt(pieces=pieces, marks=marks)

    def _pieces(self, message: Message) -> Iterator[Piece]:
        for event in self._events(message, 0):
            match event:
                case Said(call=call) if call:
                    yield _piece("call", call.name + json.dumps(call.arguments, ensure_ascii=False), CALL_TOKENS)
                case Said(text=text, signed=signed):
                    if signed:
                        yield Piece("thinking", "", 0)
                    if text:
                        yield _piece("said", text)
                case Returned(text=text):
                    yield _piece("result", text)
                case UserText(text=text):
                    yield _piece("user", text)
                case Instruction(text=text):
                    yield _piece("system", text)


def _piece(kind: str, text: str, framing: int = PIECE_TOKENS) -> Piece:
    return Piece(kind, text, estimate_tokens(text) + framing)
