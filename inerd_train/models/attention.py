"""Attention over a packed row, registered with transformers. Training and decoding both go through it."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention
from transformers import AttentionInterface

from inerd_train.sequences.packing import Band, Row

PACKED_ATTENTION = "inerd_packed"
CPU_KEY_ELEMENTS = 2**20  # Gathered at a time, so that they are still in the cache when they are used.


def to_device(array: NDArray[Any], device: torch.device) -> Tensor:
    return torch.from_numpy(array).to(device, non_blocking=True)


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

    def store(self, layer: torch.nn.Module, slots: Tensor, key: Tensor, value: Tensor) -> list[Tensor]:
        stores = self._layers.setdefault(layer, [key[:0], value[:0]])
        for index, new in enumerate((key, value)):
            if len(old := stores[index]) < self.size:
                stores[index] = new.new_empty(self.size, *new.shape[1:])
                stores[index][: len(old)] = old
            stores[index].index_copy_(0, slots, new)
        return stores


class _Tiles(NamedTuple):
    """Indices into rows of one head's width. They put heads first, so that no later step has to copy."""

    queries: Tensor
    keys: Tensor
    mask: Tensor


class Layout:
    """A row's tiles on the device, worked out once for all layers."""

    def __init__(self, row: Row, device: torch.device, cache: KeyValueSlots | None) -> None:
        self.cache = cache
        self.slots = to_device(row.slots, device)
        self.layers: set[torch.nn.Module] = set()
        """Those that have used this layout."""
        self._row = row
        self._plans: dict[tuple[int, int], tuple[list[_Tiles], Tensor]] = {}

    def plan(self, query: Tensor, key_heads: int) -> tuple[list[_Tiles], Tensor]:
        """The tiles, and where each token's heads are among their outputs."""
        tokens, heads, _ = query.shape
        if (heads, key_heads) not in self._plans:
            # One query beyond the row's takes the padding's outputs.
            places = torch.empty((tokens + 1) * heads, dtype=torch.int64, device=query.device)
            all_tiles, seated = [], 0
            for band in self._row.bands:
                for tiles in _tiles(band, heads, key_heads, query):
                    numbers = torch.arange(seated, seated + len(tiles.queries), device=query.device)
                    places[tiles.queries] = numbers
                    all_tiles.append(tiles._replace(queries=tiles.queries % (tokens * heads)))
                    seated += len(numbers)
            self._plans[heads, key_heads] = all_tiles, places[: tokens * heads]
        return self._plans[heads, key_heads]


def _tiles(band: Band, heads: int, key_heads: int, like: Tensor) -> Iterator[_Tiles]:
    """Heads that share keys become more queries of one head, so keys are never repeated."""
    device, group = like.device, heads // key_heads
    head = torch.arange(heads, device=device).view(key_heads, 1, group)
    key_head = torch.arange(key_heads, device=device)[:, None]
    column = torch.arange(band.keys.shape[1], device=device)
    count = max(1, CPU_KEY_ELEMENTS // (len(column) * key_heads * like.shape[2])) if like.is_cpu else len(band.keys)
    arrays = (band.queries, band.keys, band.first.repeat(group, 1), band.last.repeat(group, 1))
    for queries, keys, first, last in zip(*(to_device(array, device).split(count) for array in arrays), strict=True):
        hidden = (column >= band.shared) & ((column < first[..., None]) | (column > last[..., None]))
        yield _Tiles(
            (queries[:, None, :, None] * heads + head).flatten(),
            (keys[:, None] * key_heads + key_head).flatten(),
            like.new_zeros(hidden.shape).masked_fill_(hidden, -torch.inf)[:, None],
        )


def _attend(query: Tensor, key: Tensor, value: Tensor, mask: Tensor, dropout: float, scale: float) -> Tensor:
    if query.is_cpu and query.dtype == torch.bfloat16:
        # On tiles this small, plain products are two to four times faster than the CPU's fused kernel.
        weights = torch.add(mask, query @ key.transpose(2, 3), alpha=scale).softmax(3)
        return torch.dropout(weights, dropout, train=True) @ value
    return scaled_dot_product_attention(query, key, value, mask, dropout, scale=scale)


@torch.compiler.disable  # Its tiles change shape in every pass.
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
    all_tiles, places = layout.plan(query, key_heads)
    query_rows, key_rows, value_rows = (states.flatten(0, 1) for states in (query, key, value))

    def take(rows: Tensor, indices: Tensor, tiles: int) -> Tensor:
        return rows.index_select(0, indices).view(tiles, key_heads, -1, rows.shape[1])

    outputs = []
    for queries, keys, mask in all_tiles:
        states = (
            take(query_rows, queries, len(mask)),
            take(key_rows, keys, len(mask)),
            take(value_rows, keys, len(mask)),
        )
        outputs.append(_attend(*states, mask, dropout, scaling or width**-0.5).flatten(0, 2))
    return torch.cat(outputs).index_select(0, places).view(1, *query.shape[:2], -1), None


AttentionInterface.register(PACKED_ATTENTION, packed_attention)
