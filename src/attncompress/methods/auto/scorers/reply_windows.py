"""Which lines of an output the agent's next message attends to.

An output and the message that answers it never change, so each is read once, in short windows, and no KV is kept.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from attncompress.history.text import digest, to_bytes
from attncompress.history.turns import Output, Slot, Turn
from attncompress.methods.auto.lines import Lines
from attncompress.reading import ModelInfo, Passage, Prompt, Query, Reading

Floats = NDArray[np.float64]

SMALLEST_TOKENS = 120
WINDOW_BYTES = 3200
"""About 900 tokens of code. No text has more tokens than bytes."""
LINE_CHARS = 160
CALL_CHARS = 100
REACTION_CHARS = 600
FILE_WINDOWS, OTHER_WINDOWS = 8, 1
"""How much of one output is read. Agents seldom quote anything but files."""

NEUTRAL = "Let me look at this and decide what to do next."
"""Draws the attention that any message would: to first lines, last lines and punctuation."""

_FLOOR = 2e-6


@dataclass(frozen=True, eq=False)
class Window:
    """A stretch of one output, with all else that the model sees when it reads it."""

    conversation: str
    call: str
    lines: list[str]
    """Without gutters and indentation, which would be a third of the tokens."""
    reaction: str
    slot: Slot
    blocks: NDArray[np.int64]
    """Which block of the output each line is in."""

    @cached_property
    def text(self) -> str:
        return "\n".join(self.lines)

    @cached_property
    def key(self) -> str:
        return digest(self.conversation, self.call, self.text, self.reaction)

    def prompt(self, model: ModelInfo) -> Prompt:
        passages = (
            Passage("user", self.call, fleeting=True),
            Passage("user", self.text),
            Passage("assistant", NEUTRAL),
            Passage("assistant", self.reaction),
        )
        # Earlier layers do not yet match by meaning, and later ones cost more and tell no more.
        layer = model.global_layers[(len(model.global_layers) - 1) // 2]
        return Prompt(passages, (Query(2), Query(3)), (layer,), per_head=True, conversation=self.conversation)

    def attention(self, reading: Reading) -> Floats:
        """[queries, layers, heads, lines]: the log of the mean attention on each line's tokens."""
        tokens = reading.tokens_of(1)
        ends = np.cumsum([len(line) + 1 for line in self.lines])
        # [tokens, lines]. One token can span a line break, which may leave a short line with none.
        holds = np.searchsorted(ends, reading.starts[tokens], side="right")[:, None] == np.arange(len(self.lines))
        return np.asarray(np.log(reading.attention[..., tokens] @ holds / np.maximum(holds.sum(0), 1) + _FLOOR))

    def interest(self, reading: Reading) -> Floats:
        """[lines]: how much more attention the reaction pays than the neutral message, as a log ratio."""
        neutral, reaction = self.attention(reading).mean(axis=(1, 2))
        return np.asarray(reaction - neutral)


def windows_of(output: Output, answer: Turn, conversation: str) -> list[Window]:
    """`answer` is the turn after the output's."""
    if output.tokens < SMALLEST_TOKENS or not (reaction := _reaction(answer)):
        return []
    lines = output.derived(Lines)
    limit = FILE_WINDOWS if output.call.purpose.kind in ("read", "edit", "diff") else OTHER_WINDOWS
    rows = ((index, " ".join(lines.rows[n].split())) for index, block in enumerate(lines.blocks) for n in block)
    filled = [(index, row[:LINE_CHARS]) for index, row in rows if row]
    ends = np.cumsum([len(to_bytes(row)) + 1 for _, row in filled])
    ends = ends[ends <= limit * WINDOW_BYTES]
    if not len(ends):
        return []
    # Equal windows, because attention in a short remainder would be on another scale.
    place = (ends - 1) * -(-ends[-1] // WINDOW_BYTES) // ends[-1]
    call = _squeezed(output.call.text[-CALL_CHARS:])
    blocks = np.array([index for index, _ in filled])
    return [
        Window(conversation, call, [filled[n][1] for n in chosen], reaction, output.slot, blocks[chosen])
        for chosen in np.split(np.arange(len(ends)), np.flatnonzero(np.diff(place)) + 1)
    ]


def _reaction(turn: Turn) -> str:
    """The start of what the agent said, and of its calls. Each gets half the room, and what the other leaves."""
    said, did = _squeezed(turn.said), _squeezed("\n".join(call.text for call in turn.calls))
    did = did[: max(REACTION_CHARS // 2, REACTION_CHARS - len(said))]
    return f"{said[: REACTION_CHARS - len(did)]}\n{did}".strip()


def _squeezed(text: str) -> str:
    return "\n".join(filter(None, map(str.strip, text[: 4 * REACTION_CHARS].split("\n"))))
