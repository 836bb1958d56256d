"""Keep the scoring model's answers on disk. The model is by far the slowest part of a benchmark."""

import io
import time
from collections.abc import Sequence
from dataclasses import replace
from zipfile import BadZipFile

import numpy as np

from attncompress.history.text import digest
from attncompress.lab.bench.disk_cache import DiskCache
from attncompress.reading import ModelInfo, Offsets, Prompt, Reader, Reading


class CachedReader:
    """An answer from disk reports the tokens and the time that it first took.

    `scope` tells apart readers whose answers or costs differ for one model. `wide` asks the model for every layer
    and for log-probabilities, whatever the prompt wants, so that one reading serves a whole sweep.
    """

    def __init__(self, reader: Reader, disk: DiskCache, scope: str = "", *, wide: bool = False) -> None:
        self._reader, self._disk, self._scope, self._wide = reader, disk, scope, wide
        self._saved_seconds = 0.0

    def info(self) -> ModelInfo:
        """With no speed, so that no single request announces a wait. It may well be on disk."""
        return replace(self._reader.info(), tokens_per_second=None)

    def model_info(self) -> ModelInfo:
        return self._reader.info()

    def token_starts(self, texts: Sequence[str]) -> list[Offsets]:
        return self._reader.token_starts(texts)

    def read(self, prompt: Prompt) -> Reading:
        if not self._wide:
            return self._read(prompt)
        info = self.info()
        wanted = info.layer_numbers(prompt.layers)
        layers = tuple(sorted({*info.global_layers, *wanted}))
        reading = self._read(replace(prompt, layers=layers, log_probs=True))
        return replace(reading, attention=reading.attention[[layers.index(layer) for layer in wanted]])

    def take_saved_seconds(self) -> float:
        """The model time that the disk has saved since the last call."""
        saved, self._saved_seconds = self._saved_seconds, 0.0
        return saved

    def _read(self, prompt: Prompt) -> Reading:
        info = self.info()
        # What stays in the KV cache has no bearing on the answer.
        plain = replace(prompt, passages=tuple(replace(passage, fleeting=False) for passage in prompt.passages))
        name = f"reading-{digest(info.name, info.dtype, self._scope, repr(plain))}.npz"
        if found := _decode(self._disk.get(name)):
            self._saved_seconds += found[1]
            return found[0]
        started = time.perf_counter()
        reading = self._reader.read(prompt)
        self._disk.put(name, _encode(reading, time.perf_counter() - started))
        return reading


def _encode(reading: Reading, seconds: float) -> bytes:
    arrays = {name: value for name, value in vars(reading).items() if value is not None}
    np.savez(buffer := io.BytesIO(), seconds=seconds, **arrays)
    return buffer.getvalue()


def _decode(data: bytes | None) -> tuple[Reading, float] | None:
    """A damaged file counts as none."""
    try:
        with np.load(io.BytesIO(data or b"")) as saved:
            arrays = saved["bounds"], saved["starts"], saved["attention"], saved.get("log_probs")
            return Reading(*arrays, int(saved["model_tokens"])), float(saved["seconds"])
    except (EOFError, ValueError, KeyError, BadZipFile):
        return None
