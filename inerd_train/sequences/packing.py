"""Many sentences end to end in one row, behind one copy of their type list, for training and for decoding.

Attention over the whole row would cost its length squared. So sentences are dealt into small tiles, each with the
keys of the type list and of its own few sentences, and the cost per token does not grow with the row.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from inerd_train.sequences.format import InOrder, Markers

Indices = NDArray[np.int64]

MIN_TILE_KEYS = 64
KEY_ALIGNMENT = 16  # What CUDA's attention kernels want of a mask's rows.
NO_CHOICE = 0


class Piece(NamedTuple):
    """Tokens of one sequence that are fed now. A slot is where a token's key and value are found."""

    ids: Sequence[int]
    slots: Sequence[int]
    """Those of the sequence so far. The last `len(ids)` belong to `ids`."""
    shared: range = range(0)
    """The slots of the type list before the sequence."""


@dataclass
class Band:
    """Tiles of one shape. A query sees the first `shared` keys of its tile, and those from `first` to `last`."""

    queries: Indices
    """Places in the row. Padding has the place after the last."""
    keys: Indices
    shared: int
    first: Indices
    last: Indices


@dataclass
class Choices:
    """The tokens allowed at some places. `picks` index: no token, the three markers, then `words`."""

    words: Indices
    picks: Indices
    in_order: NDArray[np.bool_]


@dataclass
class Row:
    ids: Indices
    positions: Indices
    slots: Indices
    bands: list[Band]
    reads: Indices
    """The tokens whose successor is scored."""
    choices: Choices | None
    """None scores the whole vocabulary."""


def _flat(lists: Sequence[Sequence[int]]) -> Indices:
    return np.fromiter(chain.from_iterable(lists), np.int64)


def _lengths(lists: Sequence[Sequence[int]]) -> Indices:
    return np.fromiter(map(len, lists), np.int64, len(lists))


def _runs(starts: Indices, lengths: Indices) -> Indices:
    """`arange(start, start + length)` for each pair, end to end."""
    return np.arange(lengths.sum()) + np.repeat(starts - (lengths.cumsum() - lengths), lengths)


def _deal(fed: list[int], seen: list[int], capacity: int) -> Indices:
    """Each piece's tile, first query and first key. The longest piece left opens a tile, and the shortest fill it."""
    order = sorted(range(len(seen)), key=seen.__getitem__)
    seats = [(0, 0, 0)] * len(seen)
    low, high, tile = 0, len(order) - 1, 0
    while low <= high:
        queries = keys = 0
        while low <= high and keys + seen[order[low]] <= capacity:
            if keys + seen[order[high]] <= capacity:
                piece, high = order[high], high - 1
            else:
                piece, low = order[low], low + 1
            seats[piece] = (tile, queries, keys)
            queries += fed[piece]
            keys += seen[piece]
        tile += 1
    return np.array(seats).T


def _band(pieces: list[Piece], row_starts: Indices, row_length: int) -> Band:
    shared, own_slots = pieces[0].shared, [piece.slots for piece in pieces]
    fed, seen = _lengths([piece.ids for piece in pieces]), _lengths(own_slots)
    decoding = fed[0] < seen[0]
    # Few queries are cheap and copying the list is not, so decoding puts more sentences behind each copy.
    capacity = max(int(seen.max()), MIN_TILE_KEYS, len(shared) if decoding else 0)
    tile, first_query, first_key = _deal(fed.tolist(), seen.tolist(), capacity)
    first_key += len(shared)
    tiles, height = tile.max() + 1, (first_query + fed).max()
    width = -(-(first_key + seen).max() // KEY_ALIGNMENT) * KEY_ALIGNMENT

    # Padding points at a real slot: an unwritten one could hold NaN, which no mask hides.
    keys = np.full((tiles, width), own_slots[0][0])
    keys[:, : len(shared)] = np.arange(shared.start, shared.stop)
    keys.flat[_runs(tile * width + first_key, seen)] = _flat(own_slots)
    seats = _runs(tile * height + first_query, fed)
    queries = np.full((tiles, height), row_length)
    queries.flat[seats] = _runs(row_starts, fed)
    first, last = np.zeros((2, tiles, height), np.int64)
    first.flat[seats] = np.repeat(first_key, fed)
    last.flat[seats] = _runs(first_key + seen - fed, fed)
    return Band(queries, keys, len(shared), first, last)


def _choices(allowed: Sequence[Sequence[int]], markers: Markers) -> Choices:
    counts = _lengths(allowed)
    words, columns = np.unique(_flat(allowed), return_inverse=True)
    column_of = np.arange(len(words)) + 1 + len(markers)
    for index, marker in enumerate(markers):
        column_of[words == marker] = 1 + index
        words[words == marker] = 0  # A marker may have no row in the model's head.
    picks = np.full((len(allowed), counts.max()), NO_CHOICE)
    picks[np.arange(counts.max()) < counts[:, None]] = column_of[columns]
    return Choices(words, picks, np.array([isinstance(tokens, InOrder) for tokens in allowed]))


def pack(
    pieces: Sequence[Piece], reads: Sequence[int], allowed: Sequence[Sequence[int]] | None, markers: Markers
) -> Row:
    """Lay out pieces. `reads` are places in the row, and `allowed` the tokens to score after each."""
    fed = _lengths([piece.ids for piece in pieces])
    row_starts = fed.cumsum() - fed
    members: dict[tuple[range, bool], list[int]] = defaultdict(list)
    for index, piece in enumerate(pieces):
        members[piece.shared, len(piece.ids) == len(piece.slots)].append(index)

    bands = [_band([pieces[index] for index in band], row_starts[band], fed.sum()) for band in members.values()]
    ends = np.array([len(piece.shared) + len(piece.slots) for piece in pieces])
    return Row(
        ids=_flat([piece.ids for piece in pieces]),
        positions=_runs(ends - fed, fed),
        slots=_flat([piece.slots[-len(piece.ids) :] for piece in pieces]),
        bands=bands,
        reads=np.array(reads, np.int64),
        choices=None if allowed is None else _choices(allowed, markers),
    )


def filler(markers: Markers, whole_vocabulary: bool = False) -> Row:
    """A row for a rank that has no work but must keep in step with the others."""
    return pack([Piece([0], [0])], [0], None if whole_vocabulary else [[0]], markers)
