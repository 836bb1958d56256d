"""One forward pass over one chunk of tokens."""

from contextlib import suppress
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import linear

from attncompress.engine.attention import Chunk, DeepEnough

LOGITS_AT_ONCE = {"cpu": 7_000_000, "mps": 2**25, "cuda": 2**27}
"""On a CPU, under the 32 MiB above which glibc asks the kernel for fresh pages each time."""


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
    def head_size(self) -> int:
        stated = getattr(self.config, "head_dim", None)
        return int(stated or self.config.hidden_size // self.config.num_attention_heads)

    @property
    def kv_bytes_per_token(self) -> int:
        return int(self.layers * 2 * self.config.num_key_value_heads * self.head_size * self.dtype.itemsize)

    def operations_per_token(self, context: int) -> int:
        """The additions and multiplications for an average token of a prompt that has this many."""
        weights = sum(weight.numel() for weight in self._decoder.parameters())
        attention = self.layers * self.config.num_attention_heads * self.head_size * context
        return int(2 * (weights + attention))

    def empty_kv(self, tokens: int) -> Tensor:
        shape = (self.layers, 2, self.config.num_key_value_heads, tokens, self.head_size)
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
        """[tokens]: the log-probability that each state gives the token after it.

        Logits exist for a slice of the vocabulary at a time, so that the weights are read only once.
        """
        weights, width = self._head.weight, max(LOGITS_AT_ONCE[self.device.type] // max(len(states), 1), 1)
        totals, picks, places = [], [], following[:, None] % width
        for logits in (self._logits(states, part) for part in weights.split(width)):
            totals.append(logits[:, 0] - logits.log_softmax(1)[:, 0])  # logsumexp, in one operation and not five
            picks.append(logits.gather(1, places.clamp(max=logits.shape[1] - 1)))
        return torch.cat(picks, 1).gather(1, following[:, None] // width)[:, 0] - torch.stack(totals).logsumexp(0)

    def _logits(self, states: Tensor, weights: Tensor) -> Tensor:
        logits = linear(states, weights).float()
        cap = getattr(self.config, "final_logit_softcapping", None)
        return logits.div_(cap).tanh_().mul_(cap) if cap else logits
