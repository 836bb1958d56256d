"""The two signals of the paper, from one pass: log-probabilities, and the attention that the next reply pays."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from attncompress import deadline
from attncompress.cuts.decision import Cut
from attncompress.history.text import Span
from attncompress.history.turns import History, Slot
from attncompress.methods.paper import transcript, windows
from attncompress.methods.paper.duration import Forewarning
from attncompress.methods.paper.transcript import Part
from attncompress.reading import Floats, Layers, Offsets, Passage, Prompt, Reader, Reading

CACHEABLE_SHARE = 0.9


@dataclass(frozen=True)
class TokenSignals:
    """Of one output. Each array is [tokens]."""

    starts: Offsets
    attention: Floats
    log_probs: Floats
    """Zeros, if they were not asked for."""

    def mean_attention(self, spans: Sequence[Span]) -> NDArray[np.float64]:
        """[spans]: over the tokens that start in each. NaN if none does."""
        first, end = np.searchsorted(self.starts, np.reshape(spans, (-1, 2))).T
        sums = np.append(0.0, np.cumsum(self.attention, dtype=np.float64))
        return np.asarray((sums[end] - sums[first]) / np.where(end > first, end - first, np.nan))


@dataclass
class Observed:
    windowed: bool
    model_tokens: int = 0
    _pieces: dict[Slot, list[tuple[Offsets, Floats, Floats]]] = field(default_factory=lambda: defaultdict(list))

    def add(self, reading: Reading, parts: Mapping[int, Part], scale: float = 1.0) -> None:
        """`parts` are by their place in the prompt."""
        self.model_tokens += reading.model_tokens
        attention = reading.attention.mean(axis=0) * np.float32(scale)
        log_probs = np.zeros_like(attention) if reading.log_probs is None else reading.log_probs
        for index, part in parts.items():
            if part.slot is not None:
                tokens = reading.tokens_of(index)
                piece = (reading.starts[tokens] + part.offset, attention[tokens], log_probs[tokens])
                self._pieces[part.slot].append(piece)

    def signals(self, slot: Slot) -> TokenSignals:
        return TokenSignals(*map(np.concatenate, zip(*self._pieces[slot], strict=True)))


@dataclass(frozen=True)
class Observer:
    reader: Reader
    layers: Layers
    log_probs: bool
    _forewarning: Forewarning = field(default_factory=Forewarning)

    def observe(
        self, history: History, wanted: Collection[Slot], archive: Mapping[Slot, Cut], conversation: str
    ) -> Observed:
        """Read the history, with the archive's cuts in place of their outputs, for the signals of the wanted ones."""
        deadline.check()
        blank = Prompt((), layers=self.layers, log_probs=self.log_probs, conversation=conversation)
        parts = [*transcript.opening(history), *transcript.turns(history, 0, len(history.turns), archive)]
        tokens = windows.tokens_in(self.reader, parts)
        if tokens > self.reader.info().context:
            return self._observe_windows(history, wanted, blank)
        self._forewarning.give(tokens, self.reader.info())
        observed = Observed(windowed=False)
        prompt = replace(blank, passages=tuple(part.passage for part in parts))
        observed.add(self.reader.read(prompt), dict(enumerate(parts)))
        return observed

    def _observe_windows(self, history: History, wanted: Collection[Slot], blank: Prompt) -> Observed:
        """Stretches hold raw text only, so that they are the same before and after a refresh, whatever was cut."""
        reader, info, count = self.reader, self.reader.info(), len(history.turns)
        task = windows.clipped(reader, transcript.opening(history)[-1:], windows.task_tokens(info))
        latest = list(transcript.turns(history, count - 2, count, {}))
        query = _fleeting(windows.clipped(reader, latest, windows.query_tokens(info)))
        older = list(transcript.turns(history, 0, max(turn for turn, _ in wanted) + 1, {}))
        needed = [found for found in windows.stretches(reader, older) if any(p.slot in wanted for p in found[0])]
        tokens = sum(size for _, size in needed)
        self._forewarning.give(tokens, info)
        # Caching more than the cache holds would evict each stretch just before the next refresh needs it.
        excess = tokens - CACHEABLE_SHARE * info.kv_budget_bytes / info.kv_bytes_per_token
        observed = Observed(windowed=True)
        for stretch, size in needed:
            deadline.check()  # Between readings only: one that ends stays in the KV cache, for the next try.
            middle = [part.passage for part in stretch]
            passages = (*task, *(_fleeting(middle) if excess > 0 else middle), *query)
            reading = reader.read(replace(blank, passages=passages))
            places = dict(enumerate(stretch, len(task)))
            observed.add(reading, places, 1 / _attention_outside(reading, min(places), max(places)))
            excess -= size
        return observed


def _fleeting(passages: Sequence[Passage]) -> list[Passage]:
    return [replace(passage, fleeting=True) for passage in passages]


def _attention_outside(reading: Reading, first: int, last: int) -> float:
    """The share that goes to the task and the query. All windows have those, so dividing by it gives one scale."""
    row = reading.attention.mean(axis=0)
    return max(float(row[: reading.bounds[first, 0]].sum() + row[reading.bounds[last, 1] :].sum()), 1e-9)
