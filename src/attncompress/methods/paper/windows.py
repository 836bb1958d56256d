"""Read a history that is too long for the model as several windows: the task, a stretch of turns, the latest turns."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from attncompress.errors import SettingsError
from attncompress.methods.paper.transcript import Part
from attncompress.reading import ModelInfo, Offsets, Passage, Reader

ELLIPSIS = "\n...\n"
# A piece of a text may come to a few more tokens than it had inside the whole.
SLACK_TOKENS = 8
SHORTEST_CLIP = 32


def task_tokens(info: ModelInfo) -> int:
    return max(info.context // 8, SHORTEST_CLIP)


def query_tokens(info: ModelInfo) -> int:
    """Small, because the query is the one part that is read again on every turn, once for each stretch."""
    return max(info.context // 32, 2 * SHORTEST_CLIP)


def tokens_in(reader: Reader, parts: Sequence[Part]) -> int:
    """The most tokens that a prompt of these parts has, with the template's."""
    info = reader.info()
    tokens = sum(map(len, _token_starts(reader, parts)))
    return info.opening_overhead + tokens + info.passage_overhead * len(parts)


def clipped(reader: Reader, parts: Sequence[Part], tokens: int) -> list[Passage]:
    """The last passages, in this many tokens. Short ones stay whole, and long ones lose their middle."""
    parts = parts[-(tokens // SHORTEST_CLIP) :]
    starts = _token_starts(reader, parts)
    room = tokens - reader.info().passage_overhead * len(parts)
    passages = [part.passage for part in parts]
    for done, index in enumerate(sorted(range(len(parts)), key=lambda index: len(starts[index]))):
        share = room // (len(parts) - done)
        if len(starts[index]) > share:
            half, text = max((share - SLACK_TOKENS) // 2, 1), passages[index].text
            text = text[: starts[index][half]] + ELLIPSIS + text[starts[index][-half] :]
            passages[index] = replace(passages[index], text=text)
        room -= min(len(starts[index]), share)
    return passages


def stretches(reader: Reader, parts: Sequence[Part]) -> Iterator[tuple[list[Part], int]]:
    """Each with its size in tokens. They fill from the first turn on, so a new turn never moves a boundary."""
    info = reader.info()
    capacity = info.context - info.opening_overhead - task_tokens(info) - query_tokens(info) - 2 * SLACK_TOKENS
    if capacity < 2 * (SHORTEST_CLIP + info.passage_overhead):
        raise SettingsError(f"setting scoring_context={info.context} is too small for the template of {info.name}")
    stretch: list[Part] = []
    room = capacity
    for part, starts in zip(parts, _token_starts(reader, parts), strict=True):
        text, offset = part.passage.text, 0
        while len(starts) + info.passage_overhead > room:
            # Start afresh if that wastes little; otherwise fill this stretch with the passage's first lines.
            if room > capacity // 2:
                end = _line_start_before(text, offset, int(starts[room - info.passage_overhead]))
                stretch.append(_piece(part, offset, end))
                offset, starts, room = end, starts[np.searchsorted(starts, end) :], 0
            yield stretch, capacity - room
            stretch, room = [], capacity
        stretch.append(_piece(part, offset, len(text)))
        room -= len(starts) + info.passage_overhead
    yield stretch, capacity - room


def _line_start_before(text: str, start: int, limit: int) -> int:
    """Or the limit itself, inside a very long line."""
    return text.rfind("\n", (start + limit) // 2, limit) + 1 or limit


def _piece(part: Part, start: int, end: int) -> Part:
    return Part(replace(part.passage, text=part.passage.text[start:end]), part.slot, start)


def _token_starts(reader: Reader, parts: Sequence[Part]) -> list[Offsets]:
    return reader.token_starts([part.passage.text for part in parts])
