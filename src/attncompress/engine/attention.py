"""The attention function that the model runs with.

It keeps keys and values itself, so transformers needs neither a cache nor a mask, and it computes
attention weights for the last token only. Nothing here waits for the device.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn.attention.bias import causal_lower_right
from torch.nn.functional import scaled_dot_product_attention
from transformers import AttentionInterface

IMPLEMENTATION = "attncompress"
STRIP_ROWS = 512
FLASH_DEVICES = {"cuda"}


class DeepEnough(Exception):
    """Leaves the forward pass once no later layer is needed."""


@dataclass(frozen=True)
class Chunk:
    start: int
    """Position of its first token."""
    kv: Tensor
    """[layers, 2, kv heads, capacity, head size], valid before `start`."""
    rows: dict[int, Tensor]
    """By layer, where the attention of the chunk's last token goes: [tokens]."""
    exit_layer: int | None
    masks: dict[int | None, Tensor] = field(default_factory=dict)
    """By sliding window. Layers share them."""


def attend(
    module: Any, query: Tensor, key: Tensor, value: Tensor, _mask: None, *, scaling: float, chunk: Chunk, **options: Any
) -> tuple[Tensor, None]:
    """query is [1, heads, n, head size]; key and value are [1, kv heads, n, head size], for the chunk alone."""
    layer, window, end = module.layer_idx, options.get("sliding_window"), chunk.start + query.shape[2]
    keys, values = chunk.kv[layer, :, None, :, :end]
    keys[:, :, chunk.start :] = key
    values[:, :, chunk.start :] = value
    if layer in chunk.rows:
        chunk.rows[layer].copy_(_last_row(query[0, :, -1], keys[0], scaling, window))
    if layer == chunk.exit_layer:
        raise DeepEnough
    mix = partial(scaled_dot_product_attention, scale=scaling, enable_gqa=True)
    window = window if window and window < end else None
    if not window and not chunk.start:
        mixed = mix(query, keys, values, is_causal=True)
    elif not window and query.device.type in FLASH_DEVICES:
        # The flash kernel takes no mask tensor, but it knows this shape.
        mixed = mix(query, keys, values, causal_lower_right(query.shape[2], end))
    else:
        mixed = torch.cat([mix(*strip) for strip in _strips(chunk, query, keys, values, window)], dim=2)
    return mixed.transpose(1, 2), None


def _strips(
    chunk: Chunk, query: Tensor, keys: Tensor, values: Tensor, window: int | None
) -> Iterator[tuple[Tensor, Tensor, Tensor, Tensor]]:
    """A few queries at a time, with the keys, values and mask that they need. A kernel computes all that it masks."""
    end, height = keys.shape[2], min(STRIP_ROWS, query.shape[2])
    reach = window + height - 1 if window else end
    if window not in chunk.masks:
        visible = torch.ones(height, reach, dtype=torch.bool, device=query.device).tril_(reach - height)
        visible = visible.triu_() if window else visible
        chunk.masks[window] = query.new_zeros(height, reach).masked_fill_(~visible, -torch.inf)
    stop = chunk.start
    for rows in torch.split(query, height, dim=2):
        stop += rows.shape[2]
        seen = slice(max(stop - reach, 0), stop)
        # Only distances count, so each strip's mask is the lower right corner of one. GPU kernels need it aligned.
        mask = chunk.masks[window][-rows.shape[2] :, seen.start - stop :].clone()
        yield rows, keys[:, :, seen], values[:, :, seen], mask


def _last_row(query: Tensor, keys: Tensor, scaling: float, window: int | None) -> Tensor:
    """[tokens], averaged over heads. query is [heads, head size] and keys [kv heads, tokens, head size]."""
    groups, _, size = keys.shape
    logits = (query.float() * scaling).reshape(groups, -1, size) @ keys.float().mT  # in bf16, logits would tie
    if window:
        logits[..., :-window] = -torch.inf
    return logits.softmax(-1).mean((0, 1))


AttentionInterface.register(IMPLEMENTATION, attend)
