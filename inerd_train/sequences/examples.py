"""Sentences with their gold entities, as a packed row with the places that carry loss."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from inerd_train.sequences.format import Mention, Tokens
from inerd_train.sequences.grammar import Grammar, Walk
from inerd_train.sequences.packing import Indices, Piece, Row, pack
from inerd_train.settings import Loss


class Example(NamedTuple):
    sentence: Tokens
    mentions: list[Mention]


@dataclass
class TrainingRow:
    row: Row
    targets: Indices
    """For each read, the right one among its choices, or the right token id under the whole-vocabulary loss."""
    sentence_tokens: int
    """Prompts and answers, with neither type lists nor padding."""


def training_row(groups: Sequence[tuple[Grammar, Sequence[Example]]], loss: Loss) -> TrainingRow:
    """Loss is chosen by position: every answer token, or only those where the grammar leaves a choice."""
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
