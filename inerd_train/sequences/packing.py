"""Many sentences end to end in one row, behind one copy of each type list, for training and for decoding."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from inerd_train.runtime.settings import Loss
from inerd_train.sequences.format import InOrder, Markers, Mention, Tokens
from inerd_train.sequences.grammar import Grammar, Walk

Indices = NDArray[np.int64]

NO_CHOICE = 0


class Piece(NamedTuple):
    """Tokens of one sequence that are fed now. A slot is where a token's key and value are found."""

    ids: Sequence[int]
    slots: Sequence[int]
    """Those of the sequence so far. The last `len(ids)` belong to `ids`."""
    shared: Sequence[int] = ()
    """The slots of the type list before the sequence."""


@dataclass
class Choices:
    """The tokens allowed at some places. `picks` index: no token, the three markers, then `words`."""

    words: Indices
    picks: Indices
    in_order: NDArray[np.bool_]


@dataclass
class Row:
    """What one forward pass reads."""

    pieces: Sequence[Piece]
    ids: Indices
    positions: Indices
    slots: Indices
    reads: Indices
    """The tokens whose successor is scored."""
    choices: Choices | None
    """None scores the whole vocabulary."""


def flat(lists: Iterable[Sequence[int]]) -> Indices:
    return np.fromiter(chain.from_iterable(lists), np.int64)


def lengths(lists: Sequence[Sequence[int]]) -> Indices:
    return np.fromiter(map(len, lists), np.int64, len(lists))


def ranges(starts: Indices, sizes: Indices) -> Indices:
    """`arange(start, start + size)` for each pair, end to end."""
    return np.arange(sizes.sum()) + np.repeat(starts - (sizes.cumsum() - sizes), sizes)


def _choices(allowed: Sequence[Sequence[int]], markers: Markers) -> Choices:
    counts = lengths(allowed)
    words, columns = np.unique(flat(allowed), return_inverse=True)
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
    fed = lengths([piece.ids for piece in pieces])
    ends = np.array([len(piece.shared) + len(piece.slots) for piece in pieces])
    return Row(
        pieces=pieces,
        ids=flat([piece.ids for piece in pieces]),
        positions=ranges(ends - fed, fed),
        slots=flat([piece.slots[-len(piece.ids) :] for piece in pieces]),
        reads=np.array(reads, np.int64),
        choices=None if allowed is None else _choices(allowed, markers),
    )


def filler(markers: Markers, whole_vocabulary: bool = False) -> Row:
    """A row for a rank that has no work but must keep in step with the others."""
    return pack([Piece([0], [0])], [0], None if whole_vocabulary else [[0]], markers)


class Example(NamedTuple):
    """A sentence with its gold entities."""

    sentence: Tokens
    mentions: list[Mention]


@dataclass
class TrainingRow:
    """A row whose reads carry loss."""

    row: Row
    targets: Indices
    """For each read, the right one among its choices, or the right token id under the whole-vocabulary loss."""
    sentence_tokens: int
    """Prompts and answers, with neither type lists nor padding."""


def training_row(groups: Sequence[tuple[Grammar, Sequence[Example]]], loss: Loss) -> TrainingRow:
    """Pack examples. The loss is on every answer token, or only on those where the grammar leaves a choice."""
    pieces: list[Piece] = []
    reads: list[int] = []
    targets: list[int] = []
    allowed: list[list[int]] = []
    length = sentence_tokens = 0
    for grammar, examples in groups:
        shared = range(length, length + len(grammar.prefix))
        pieces.append(Piece(grammar.prefix, shared))
        length = shared.stop
        for sentence, mentions in examples:
            prompt, answer = grammar.prompt(sentence), grammar.answer(sentence, mentions)
            first_read = length + len(prompt) - 1
            if loss == "full":
                reads += range(first_read, first_read + len(answer))
                targets += answer
            else:
                walk = Walk(grammar, sentence)
                for read, token in enumerate(answer, first_read):
                    if len(walk.allowed) > 1:
                        reads.append(read)
                        targets.append(walk.allowed.index(token))
                        allowed.append(walk.allowed)
                    walk.advance(token)
            # Nothing after the last read can change the loss.
            slots = range(length, reads[-1] + 1)
            pieces.append(Piece((prompt + answer)[: len(slots)], slots, shared))
            length = slots.stop
            sentence_tokens += len(prompt) + len(answer)
    row = pack(pieces, reads, None if loss == "full" else allowed, groups[0][0].markers)
    return TrainingRow(row, np.array(targets, np.int64), sentence_tokens)
