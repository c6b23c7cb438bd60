"""Attention over a packed row, registered with transformers. Training and decoding both go through it."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention
from transformers import AttentionInterface

from inerd_train.models.tiles import Tiling, bands, to_device
from inerd_train.runtime.device import attention_kernels
from inerd_train.sequences.packing import Row

PACKED_ATTENTION = "inerd_packed"


class KeyValueSlots:
    """Each layer's keys and values, by slot. Tokens take any free slot, so nothing moves when a sentence leaves."""

    def __init__(self) -> None:
        self._layers: dict[torch.nn.Module, list[Tensor]] = {}
        self._free: list[int] = []
        self.size = 0

    @property
    def used(self) -> int:
        return self.size - len(self._free)

    def reserve(self, size: int) -> None:
        self._free[:0] = range(size - 1, self.size - 1, -1)
        self.size = max(self.size, size)

    def take(self, count: int) -> list[int]:
        if count > len(self._free):
            self.reserve(self.size * 5 // 4 + count)
        slots = self._free[: -count - 1 : -1]
        del self._free[-count:]
        return slots

    def release(self, slots: list[int]) -> None:
        self._free += slots

    def store(self, layer: torch.nn.Module, slots: Tensor, *states: Tensor) -> list[Tensor]:
        """Write a layer's states to their slots, and return all that it has."""
        stores = self._layers.setdefault(layer, [each[:0] for each in states])
        for index, new in enumerate(states):
            if len(old := stores[index]) < self.size:
                stores[index] = new.new_empty(self.size, *new.shape[1:])
                stores[index][: len(old)] = old
            stores[index].index_copy_(0, slots, new)
        return stores


class Layout:
    """What attention needs of a row, worked out once for all layers."""

    def __init__(self, row: Row, place: torch.device, cache: KeyValueSlots | None) -> None:
        self.cache = cache
        self.slots = to_device(row.slots, place)
        self.layers: set[torch.nn.Module] = set()
        """The attention modules that have run on this row."""
        self._bands = bands(row.pieces, place.type == "cpu")
        self._tilings: dict[tuple[int, int], Tiling] = {}

    def tiling(self, query: Tensor, key_heads: int) -> Tiling:
        if (heads := (query.shape[1], key_heads)) not in self._tilings:
            self._tilings[heads] = Tiling(self._bands, query, key_heads)
        return self._tilings[heads]


class _SelectRows(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, rows: Tensor, indices: Tensor) -> Tensor:
        ctx.shape = rows.shape
        ctx.save_for_backward(indices)
        return rows.index_select(0, indices)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        sums = gradient.new_zeros(ctx.shape, dtype=torch.float32)
        return sums.index_add_(0, ctx.saved_tensors[0], gradient.float()).to(gradient.dtype), None


def select_rows(rows: Tensor, indices: Tensor) -> Tensor:
    """`index_select` for rows that are picked many times. It sums their gradients in float32, and torch in bf16."""
    return _SelectRows.apply(rows, indices) if rows.requires_grad else rows.index_select(0, indices)


def _gathered(states: Tensor, indices: Tensor, counts: list[int], repeats: bool) -> Iterable[Tensor]:
    """The rows of each band. Decoding on a CPU gathers them only when they are used, to stay in the cache."""
    rows = states.flatten(0, 1)
    if rows.is_cpu and not rows.requires_grad:
        return (rows.index_select(0, part) for part in indices.split(counts))
    chosen = select_rows(rows, indices) if repeats else rows.index_select(0, indices)
    return chosen.split(counts) if len(counts) > 1 else [chosen]


def _attend_band(query: Tensor, key: Tensor, value: Tensor, mask: Tensor, dropout: float, scale: float) -> Tensor:
    if query.is_cpu and query.dtype == torch.bfloat16:
        # On tiles this small, plain products are two to four times faster than the CPU's fused kernel.
        weights = torch.add(mask, query @ key.transpose(2, 3), alpha=scale).softmax(3)
        return torch.dropout(weights, dropout, train=True) @ value
    return scaled_dot_product_attention(query, key, value, mask, dropout, scale=scale)


@torch.compiler.disable  # Its tiles change shape in every pass.
def attend(
    module: torch.nn.Module, positions: Any, query: Tensor, key: Tensor, value: Tensor, dropout: float, scale: float
) -> Tensor:
    """From states of shape (tokens, heads, width) to (1, tokens, heads, width). `positions` carries the `Layout`."""
    layout: Layout = positions.packed_layout
    layout.layers.add(module)
    if layout.cache is not None:
        key, value = layout.cache.store(module, layout.slots, key, value)
    key_heads = key.shape[1]
    tiling = layout.tiling(query, key_heads)
    queries = _gathered(query, tiling.queries, tiling.query_counts, repeats=False)
    keys, values = (_gathered(states, tiling.keys, tiling.key_counts, repeats=True) for states in (key, value))
    outputs = []
    with attention_kernels(query.device):
        for mask, *rows in zip(tiling.masks, queries, keys, values, strict=True):
            tiled_query, tiled_key, tiled_value = (each.view(len(mask), key_heads, -1, each.shape[1]) for each in rows)
            outputs.append(_attend_band(tiled_query, tiled_key, tiled_value, mask, dropout, scale).flatten(0, 2))
    joined = torch.cat(outputs) if len(outputs) > 1 else outputs[0]
    return joined.index_select(0, tiling.outputs).view(1, *query.shape[:2], -1)


def _for_transformers(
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
    query, key, value = (states.squeeze(0).transpose(0, 1) for states in (query, key, value))
    return attend(module, position_ids, query, key, value, dropout, scaling or query.shape[2] ** -0.5), None


AttentionInterface.register(PACKED_ATTENTION, torch.compiler.disable(_for_transformers))
