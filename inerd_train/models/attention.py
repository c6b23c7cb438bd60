"""Attention over a packed row, registered with transformers. Training and decoding both go through it."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention
from transformers import AttentionInterface

from inerd_train.sequences.packing import Band, Indices, Row

PACKED_ATTENTION = "inerd_packed"
FEW_QUERIES = 8


def to_device(indices: Indices, device: torch.device) -> Tensor:
    return torch.from_numpy(indices).to(device, non_blocking=True)


class KeyValueSlots:
    """Each layer's keys and values, by slot. Tokens take any free slot, so nothing moves when a sentence leaves."""

    def __init__(self) -> None:
        self._layers: dict[torch.nn.Module, list[Tensor]] = {}
        self._free: list[int] = []
        self.size = 0

    @property
    def used(self) -> int:
        return self.size - len(self._free)

    def take(self, count: int) -> list[int]:
        if count > len(self._free):
            grown = max(self.size * 5 // 4, self.size + count + 1024)
            self._free[:0] = range(grown - 1, self.size - 1, -1)
            self.size = grown
        slots = self._free[: -count - 1 : -1]
        del self._free[-count:]
        return slots

    def release(self, slots: list[int]) -> None:
        self._free += slots

    def store(self, layer: torch.nn.Module, slots: Tensor, key: Tensor, value: Tensor) -> list[Tensor]:
        stores = self._layers.setdefault(layer, [key[:0], value[:0]])
        for index, new in enumerate((key, value)):
            if len(old := stores[index]) < self.size:
                stores[index] = new.new_empty(self.size, *new.shape[1:])
                stores[index][: len(old)] = old
            stores[index].index_copy_(0, slots, new)
        return stores


class Layout:
    """A row's tiles on the device, worked out once for all layers."""

    def __init__(self, row: Row, device: torch.device, cache: KeyValueSlots | None) -> None:
        self.bands = row.bands
        self.cache = cache
        self.slots = to_device(row.slots, device)
        self.places = to_device(row.places, device)
        self.queries = to_device(np.concatenate([band.queries.ravel() for band in row.bands]), device)
        self.keys = to_device(np.concatenate([band.keys.ravel() for band in row.bands]), device)
        self.layers: set[torch.nn.Module] = set()
        """Those that have used this layout."""
        self._masks: dict[int, list[Tensor]] = {}

    def masks(self, group: int, like: Tensor) -> list[Tensor]:
        if group not in self._masks:
            self._masks[group] = [_mask(band, group, like) for band in self.bands]
        return self._masks[group]


def _mask(band: Band, group: int, like: Tensor) -> Tensor:
    first, last = (to_device(edge.repeat(group, 1), like.device)[:, None, :, None] for edge in (band.first, band.last))
    key = torch.arange(band.keys.shape[1], device=like.device)
    hidden = (key >= band.shared) & ((key < first) | (key > last))
    return like.new_zeros(hidden.shape).masked_fill_(hidden, -torch.inf)


def _attend(query: Tensor, key: Tensor, value: Tensor, mask: Tensor, dropout: float, scale: float) -> Tensor:
    if query.is_cpu and query.dtype == torch.bfloat16 and query.shape[2] > FEW_QUERIES:
        # On tiles this small, plain products are two to four times faster than the CPU's fused kernel.
        weights = torch.add(mask, query @ key.transpose(2, 3), alpha=scale).softmax(3)
        return torch.dropout(weights, dropout, train=True) @ value
    return scaled_dot_product_attention(query, key, value, mask, dropout, scale=scale)


def packed_attention(
    module: torch.nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: None,
    *,
    position_ids: Any,
    dropout: float = 0.0,
    scaling: float | None = None,
    **_: Any,
) -> tuple[Tensor, None]:
    layout: Layout = position_ids.packed_layout
    layout.layers.add(module)
    query, key, value = (states[0].transpose(0, 1) for states in (query, key, value))  # tokens, heads, width
    if layout.cache is not None:
        key, value = layout.cache.store(module, layout.slots, key, value)
    key_heads, width = key.shape[1:]
    group = query.shape[1] // key_heads
    queries = query.index_select(0, layout.queries).split([band.queries.size for band in layout.bands])
    keys, values = (
        states.index_select(0, layout.keys).split([band.keys.size for band in layout.bands]) for states in (key, value)
    )

    outputs = []
    for band, mask, *states in zip(layout.bands, layout.masks(group, query), queries, keys, values, strict=True):
        tiles, height = band.queries.shape
        # Heads that share keys become more queries of one head: no kernel then needs the keys repeated.
        tile_query = states[0].view(tiles, height, key_heads, group, width).transpose(1, 2).flatten(2, 3)
        tile_key, tile_value = (tile.unflatten(0, (tiles, -1)).transpose(1, 2) for tile in states[1:])
        output = _attend(tile_query, tile_key, tile_value, mask, dropout, scaling or width**-0.5)
        outputs.append(
            output.unflatten(2, (height, group)).transpose(1, 2).reshape(tiles * height, key_heads * group, -1)
        )
    return torch.cat(outputs).index_select(0, layout.places)[None], None


AttentionInterface.register(PACKED_ATTENTION, packed_attention)
