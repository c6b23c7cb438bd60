"""Dealing a row's sentences into tiles, so that attention's cost for a token does not grow with the row.

A tile holds the keys of one type list and of a few sentences behind it. Tiles of like size form a band, which is one
call of the attention kernel, whatever lists they have.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from inerd_train.sequences.packing import Indices, Piece, flat, lengths, ranges

MIN_TILE_KEYS = 64
KEY_ALIGNMENT = 16  # What a GPU's attention kernels want of a mask's rows.
# In pairs of a query and a key: the cost of one more band, and of gathering a key.
CPU_BAND_COST, GPU_BAND_COST, KEY_COST = 2_500, 32_000, 8
CPU_KEY_ELEMENTS = 2**20  # Gathered at a time, so that they are still in the cache when they are used.


def to_device(array: NDArray[Any], place: torch.device) -> Tensor:
    return torch.from_numpy(array).to(place, non_blocking=True)


@dataclass
class _Stack:
    """Tiles, each a list of piece numbers, with the most queries and keys that any has."""

    tiles: list[list[int]]
    height: int
    width: int

    def cost(self) -> int:
        return len(self.tiles) * (self.height + KEY_COST) * self.width

    def merged_cost(self, other: "_Stack") -> int:
        area = (max(self.height, other.height) + KEY_COST) * max(self.width, other.width)
        return (len(self.tiles) + len(other.tiles)) * area


class Band(NamedTuple):
    """Tiles of one shape. A query sees the first `shared` keys of its tile, and those from `first` to `last`."""

    queries: Indices
    """Places in the row. Padding has the place after the last."""
    keys: Indices
    shared: Indices
    first: Indices
    last: Indices


def _deal(members: list[int], fed: list[int], seen: list[int], shared: int) -> _Stack:
    """Tile the pieces behind one list. The longest piece left opens a tile, and the shortest fill it."""
    order = sorted(members, key=seen.__getitem__)
    # Few queries are cheap and copying the list is not, so decoding puts more sentences behind each copy.
    capacity = max(seen[order[-1]], MIN_TILE_KEYS, shared if fed[order[0]] < seen[order[0]] else 0)
    stack, low, high = _Stack([], 0, 0), 0, len(order) - 1
    while low <= high:
        tile, queries, keys = [], 0, 0
        while low <= high and keys + seen[order[low]] <= capacity:
            if keys + seen[order[high]] <= capacity:
                piece, high = order[high], high - 1
            else:
                piece, low = order[low], low + 1
            tile.append(piece)
            queries += fed[piece]
            keys += seen[piece]
        stack.tiles.append(tile)
        stack.height, stack.width = max(stack.height, queries), max(stack.width, shared + keys)
    return stack


def _merged(stacks: list[_Stack], band_cost: int) -> list[_Stack]:
    """Join stacks where their padding costs less than another band."""
    kept: list[_Stack] = []
    for stack in sorted(stacks, key=lambda stack: -stack.height * stack.width):
        host = min(kept, key=lambda other: other.merged_cost(stack) - other.cost(), default=None)
        if host and host.merged_cost(stack) <= host.cost() + stack.cost() + band_cost:
            host.tiles += stack.tiles
            host.height, host.width = max(host.height, stack.height), max(host.width, stack.width)
        else:
            kept.append(stack)
    return kept


def _band(stack: _Stack, pieces: Sequence[Piece], all_fed: Indices) -> Band:
    numbers, counts = flat(stack.tiles), lengths(stack.tiles)
    lists, own_slots = [pieces[tile[0]].shared for tile in stack.tiles], [pieces[n].slots for n in numbers.tolist()]
    shared, fed, seen = lengths(lists), all_fed[numbers], lengths(own_slots)
    tile, openers = np.repeat(np.arange(len(counts)), counts), np.repeat(counts.cumsum() - counts, counts)
    first_query, first_key = (starts - starts[openers] for starts in (fed.cumsum() - fed, seen.cumsum() - seen))
    first_key += shared[tile]
    height, width = stack.height, -(-stack.width // KEY_ALIGNMENT) * KEY_ALIGNMENT

    # Padding points at a real slot: an unwritten one could hold NaN, which no mask hides.
    keys = np.full((len(counts), width), own_slots[0][0])
    keys[np.arange(width) < shared[:, None]] = flat(lists)
    keys.flat[ranges(tile * width + first_key, seen)] = flat(own_slots)
    seats = ranges(tile * height + first_query, fed)
    queries = np.full((len(counts), height), all_fed.sum())
    queries.flat[seats] = ranges((all_fed.cumsum() - all_fed)[numbers], fed)
    first, last = np.zeros((2, *queries.shape), np.int64)
    first.flat[seats] = np.repeat(first_key, fed)
    last.flat[seats] = ranges(first_key + seen - fed, fed)
    return Band(queries, keys, shared, first, last)


def bands(pieces: Sequence[Piece], on_cpu: bool) -> list[Band]:
    fed, seen = [len(piece.ids) for piece in pieces], [len(piece.slots) for piece in pieces]
    members: dict[tuple[int, int, bool], list[int]] = defaultdict(list)
    for number, (_, _, shared, _) in enumerate(pieces):
        members[len(shared), shared[0] if shared else 0, fed[number] == seen[number]].append(number)
    stacks = [_deal(numbers, fed, seen, shared) for (shared, _, _), numbers in members.items()]
    return [
        _band(stack, pieces, np.array(fed)) for stack in _merged(stacks, CPU_BAND_COST if on_cpu else GPU_BAND_COST)
    ]


class Tiling:
    """Bands on the device, as indices into rows of one head's width.

    Heads come first, so that no later step has to copy. Heads that share keys become more queries of one head.
    """

    def __init__(self, all_bands: list[Band], query: Tensor, key_heads: int) -> None:
        tokens, heads, _ = query.shape
        parts = [part for band in all_bands for part in _on_device(band, query, key_heads)]
        queries, keys, self.masks = zip(*parts, strict=True)
        self.query_counts, self.key_counts = list(map(len, queries)), list(map(len, keys))
        seated, self.keys = torch.cat(queries), torch.cat(keys)
        # One token beyond the row's takes the padding's outputs.
        places = seated.new_empty((tokens + 1) * heads)
        places[seated] = torch.arange(len(seated), device=query.device)
        self.queries = seated % (tokens * heads)
        self.outputs = places[: tokens * heads]
        """Where each token's heads are among the tiles' outputs."""


def _on_device(band: Band, query: Tensor, key_heads: int) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
    place, (_, heads, width) = query.device, query.shape
    group = heads // key_heads
    head = torch.arange(heads, device=place).view(key_heads, 1, group)
    key_head = torch.arange(key_heads, device=place)[:, None]
    column = torch.arange(band.keys.shape[1], device=place)
    count = max(1, CPU_KEY_ELEMENTS // (len(column) * key_heads * width)) if query.is_cpu else len(band.keys)
    arrays = (band.queries, band.keys, band.shared, band.first.repeat(group, 1), band.last.repeat(group, 1))
    for queries, keys, shared, first, last in zip(*(to_device(a, place).split(count) for a in arrays), strict=True):
        hidden = (column >= shared[:, None, None]) & ((column < first[..., None]) | (column > last[..., None]))
        yield (
            (queries[:, None, :, None] * heads + head).flatten(),
            (keys[:, None] * key_heads + key_head).flatten(),
            query.new_zeros(hidden.shape).masked_fill_(hidden, -torch.inf)[:, None],
        )
