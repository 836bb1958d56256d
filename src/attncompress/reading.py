"""What a scoring model is asked, and what it answers: plain values that can cross a process or rest on disk."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, Protocol

import numpy as np
from numpy.typing import NDArray

from attncompress.errors import SettingsError
from attncompress.settings import LayerName

Floats = NDArray[np.float32]
Offsets = NDArray[np.int32]
Role = Literal["system", "user", "assistant"]
Layers = LayerName | tuple[int, ...]


@dataclass(frozen=True)
class Passage:
    """Plain text, tokenised on its own. Tool output takes the role "user"; neighbours of one role share a turn."""

    role: Role
    text: str
    fleeting: bool = False
    """No later prompt will have it in this place, so it and all that follows stay out of the KV cache."""


@dataclass(frozen=True)
class Prompt:
    """Passages, read in the model's chat template and followed by its generation prompt.

    For one model, equal prompts (or equal `repr`s) have the same answer.
    """

    passages: tuple[Passage, ...]
    layers: Layers = "last"
    log_probs: bool = False
    """They need the model's full depth. Without them, no layer past the last of `layers` runs."""
    conversation: str = field(default="", compare=False, repr=False)
    """Whose KV cache to use, and a routing key for whoever holds it."""


@dataclass(frozen=True)
class Reading:
    """Arrays cover every token of the prompt, the template's included. `tokens_of` picks out a passage."""

    bounds: Offsets
    """[passages, 2]: first token, and one past the last."""
    starts: Offsets
    """[tokens]: the character of its passage at which a token starts; -1 for the template's."""
    attention: Floats
    """[layers, tokens]: from the last token of the generation prompt, averaged over heads. Each row sums to 1."""
    log_probs: Floats | None
    """[tokens]: of each token, given all before it; 0 for the first."""
    model_tokens: int
    """Tokens that went through the model. The others came from the KV cache."""

    def tokens_of(self, passage: int) -> slice:
        return slice(*self.bounds[passage].tolist())


@dataclass(frozen=True)
class ModelInfo:
    name: str
    device: str
    dtype: str
    layers: int
    global_layers: tuple[int, ...]
    """Layers that see the whole prompt. The others have a sliding window."""
    context: int
    """Tokens to read at once."""
    opening_overhead: int
    """Most template tokens in a prompt, apart from those between passages."""
    passage_overhead: int
    """Most template tokens between two passages."""
    kv_bytes_per_token: int
    kv_budget_bytes: int
    tokens_per_second: float | None = field(default=None, compare=False)
    """An estimate for a CPU, where a reading can take minutes. None elsewhere."""

    def layer_numbers(self, layers: Layers) -> tuple[int, ...]:
        """Names choose among the global layers ("mean" is all of them). Numbers count from 0, or back from -1."""
        if isinstance(layers, str):
            among = self.global_layers
            return {"first": among[:1], "middle": (among[len(among) // 2],), "last": among[-1:], "mean": among}[layers]
        if not layers or not all(-self.layers <= layer < self.layers for layer in layers):
            raise SettingsError(f"setting layers={layers} is not valid: {self.name} has layers 0-{self.layers - 1}")
        return tuple(layer % self.layers for layer in layers)


@dataclass(frozen=True)
class Counters:
    readings: int = 0
    hits: int = 0
    """Readings that found a prefix in the KV cache."""
    model_tokens: int = 0
    reused_tokens: int = 0
    kv_bytes: int = 0
    out_of_memory: int = 0
    """Times that the device ran out of memory and the engine tried again with less."""


class Reader(Protocol):
    """A scoring model, here or elsewhere. Safe to share between threads. Every method may raise `ModelError`."""

    def info(self) -> ModelInfo: ...

    def token_starts(self, texts: Sequence[str]) -> list[Offsets]:
        """For each text, the character at which each of its tokens starts. The model does not run."""
        ...

    def read(self, prompt: Prompt) -> Reading: ...
