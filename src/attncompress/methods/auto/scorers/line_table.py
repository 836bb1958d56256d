"""The lines of many texts laid end to end, so that each signal is one array operation."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from attncompress.methods.auto.lines import Floats, Ints, lines_of


class LineTable:
    def __init__(self, texts: Sequence[str]) -> None:
        self.parts = [lines_of(text) for text in texts]
        counts = np.array([len(part.units) for part in self.parts], dtype=np.int64)
        self._starts = np.cumsum(counts) - counts
        self.text: Ints = np.repeat(np.arange(len(texts)), counts)
        """For each line, which text holds it."""
        self.index = np.arange(len(self.text))
        self.first, self.end = self._starts[self.text], (self._starts + counts)[self.text]
        self.keys = self.column("keys")
        self.words = self.column("words")
        offsets = np.repeat(self._starts, [len(part.words) for part in self.parts])
        self.word_line: Ints = self.column("word_units") + offsets

    def column(self, name: str) -> NDArray[Any]:
        """One field of `Lines`, over all the texts."""
        return np.concatenate([getattr(part, name) for part in self.parts or [lines_of("")]])

    def spread(self, per_text: ArrayLike) -> Floats:
        return np.asarray(per_text, dtype=np.float64)[self.text]

    def total(self, per_word: ArrayLike) -> Floats:
        """Sum over the words of each line."""
        return np.bincount(self.word_line, per_word, len(self.text)).astype(np.float64)

    def near(self, per_line: ArrayLike, radius: int) -> Floats:
        """Mean over the lines within this distance in the same text."""
        sums = np.concatenate([[0.0], np.cumsum(per_line)])
        low, high = np.maximum(self.index - radius, self.first), np.minimum(self.index + radius + 1, self.end)
        return np.asarray((sums[high] - sums[low]) / (2 * radius + 1))

    def split(self, per_line: Floats) -> list[Floats]:
        return np.split(per_line, self._starts[1:])


def last_seen(keys: Ints, among: Ints, times: Ints) -> Floats:
    """For each key, the latest of the rising `times` at which `among` holds it; minus infinity if it does not."""
    if not len(among):
        return np.full(len(keys), -np.inf)
    order = np.argsort(among, kind="stable")
    place = order[np.searchsorted(among[order], keys, side="right") - 1]
    return np.where(among[place] == keys, times[place], -np.inf)
