"""One forward pass over one chunk of tokens."""

from contextlib import suppress
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from attncompress.engine.attention import Chunk, DeepEnough

LOGITS_AT_ONCE = {"cpu": 2**24, "mps": 2**25, "cuda": 2**27}


class Network:
    def __init__(self, model: Any) -> None:
        self.config = model.config.get_text_config()
        self.device: torch.device = model.device
        self.dtype: torch.dtype = model.dtype
        self.layers: int = self.config.num_hidden_layers
        self._decoder = model.get_decoder()
        self._head = model.get_output_embeddings()

    @property
    def global_layers(self) -> tuple[int, ...]:
        kinds = getattr(self.config, "layer_types", None) or ["full_attention"] * self.layers
        return tuple(layer for layer, kind in enumerate(kinds) if kind == "full_attention")

    @property
    def kv_bytes_per_token(self) -> int:
        return int(self.layers * 2 * self.config.num_key_value_heads * self.config.head_dim * self.dtype.itemsize)

    def empty_kv(self, tokens: int) -> Tensor:
        shape = (self.layers, 2, self.config.num_key_value_heads, tokens, self.config.head_dim)
        return torch.empty(shape, dtype=self.dtype, device=self.device)

    def forward(self, ids: Tensor, chunk: Chunk) -> Tensor | None:
        """The final states of these tokens, [tokens, hidden size]; None after an early exit."""
        positions = torch.arange(chunk.start, chunk.start + len(ids), device=self.device)
        with suppress(DeepEnough):
            output = self._decoder(input_ids=ids[None], position_ids=positions[None], use_cache=False, chunk=chunk)
            states: Tensor = output.last_hidden_state[0]
            return states
        return None

    def log_probs(self, states: Tensor, following: Tensor) -> Tensor:
        """[tokens]: the log-probability that each state gives the token after it. Logits exist a slice at a time."""
        count = len(states) * self.config.vocab_size // LOGITS_AT_ONCE[self.device.type] + 1
        slices = zip(states.tensor_split(count), following.tensor_split(count), strict=True)
        return -torch.cat([cross_entropy(self._logits(part), ids, reduction="none") for part, ids in slices])

    def _logits(self, states: Tensor) -> Tensor:
        logits: Tensor = self._head(states).float()
        cap = getattr(self.config, "final_logit_softcapping", None)
        return logits.div_(cap).tanh_().mul_(cap) if cap else logits
