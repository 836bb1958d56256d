"""The attention function that the model runs with.

It keeps keys and values itself, so transformers needs neither a cache nor a mask, and it computes
attention weights for the query tokens only. Nothing here waits for the device.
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
ROWS_AT_ONCE = 128
STRIP_ROWS = 512
FLASH_DEVICES = {"cuda"}


class DeepEnough(Exception):
    """Leaves the forward pass once no later layer is needed."""


@dataclass(frozen=True)
class Probe:
    """The attention rows to collect during one reading."""

    layers: tuple[int, ...]
    queries: list[range]
    """Token positions."""
    peaks: list[bool]
    rows: Tensor
    """[queries, layers, heads or 1, tokens], filled as the chunks go by."""


@dataclass(frozen=True)
class Chunk:
    start: int
    """Position of its first token."""
    kv: Tensor
    """[layers, 2, kv heads, capacity, head size], valid before `start`."""
    probe: Probe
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
    if layer in chunk.probe.layers:
        _collect(chunk, layer, query[0], keys[0], scaling, window)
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
        hidden = ~_visible(range(reach - height, reach), range(reach), window, query.device)
        chunk.masks[window] = query.new_zeros(height, reach).masked_fill_(hidden, -torch.inf)
    stop = chunk.start
    for rows in query.split(height, dim=2):
        stop += rows.shape[2]
        seen = slice(max(stop - reach, 0), stop)
        # Only distances count, so each strip's mask is the lower right corner of one.
        yield rows, keys[:, :, seen], values[:, :, seen], chunk.masks[window][-rows.shape[2] :, seen.start - stop :]


def _collect(chunk: Chunk, layer: int, query: Tensor, keys: Tensor, scaling: float, window: int | None) -> None:
    """query is [heads, n, head size] and keys [kv heads, tokens so far, head size]."""
    probe, (groups, end, size), heads = chunk.probe, keys.shape, len(query)
    wanted = [
        (index, range(first, min(first + ROWS_AT_ONCE, positions.stop, end)))
        for index, positions in enumerate(probe.queries)
        for first in range(max(positions.start, chunk.start), min(positions.stop, end), ROWS_AT_ONCE)
    ]
    if not wanted:
        return
    keys = keys.float()  # in bf16, logits would tie
    for index, rows in wanted:
        asking = query[:, rows.start - chunk.start : rows.stop - chunk.start].float() * scaling
        logits = (asking.reshape(groups, -1, size) @ keys.mT).view(heads, len(rows), end)
        logits.masked_fill_(~_visible(rows, range(end), window, keys.device), -torch.inf)
        weights = logits.softmax(-1)
        if probe.rows.shape[2] == 1:
            weights = weights.mean(0, keepdim=True)
        for slot in (slot for slot, number in enumerate(probe.layers) if number == layer):
            pooled = probe.rows[index, slot, :, :end]
            if probe.peaks[index]:
                pooled.clamp_(min=weights.amax(1))
            else:
                pooled += weights.sum(1) / len(probe.queries[index])


def _visible(queries: range, keys: range, window: int | None, device: torch.device) -> Tensor:
    """[queries, keys]: which keys each query may see."""
    diagonal = queries.start - keys.start
    mask = torch.ones(len(queries), len(keys), dtype=torch.bool, device=device).tril_(diagonal)
    return mask.triu_(diagonal - window + 1) if window else mask


AttentionInterface.register(IMPLEMENTATION, attend)
