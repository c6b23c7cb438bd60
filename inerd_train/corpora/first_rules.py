"""How version 0.1.0 cut and split users' data. Runs and models that began under it keep their sentences and splits."""

from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from itertools import pairwise

import regex

from inerd_train.text.words import Cuts, Place, split_text

_LAST_LINE = regex.compile(
    r"""
      \n(?=[^\S\n]*\n) | [\f\u2029] | \n(?=[^\S\n]*(?:[-*\u2022]|\#+|\d\d?[.)])[ ])
    | \n(?<=^(?:(?!\b\p{Ll})[^\n]){1,40}\n)(?![^\S\n]*\p{Ll}) | \n(?<=[^\n]{200}\n)
    """,
    regex.VERBOSE | regex.MULTILINE,
)


def sentences_around(text: str, spans: Sequence[Place], cuts: Cuts) -> Iterator[list[Place]]:
    """Sentences are joined where a span crosses their end, and words are cut at the spans' edges."""
    edges, waiting = sorted({edge for span in spans for edge in span}), sorted(spans, reverse=True)
    words: list[Place] = []
    held_until = 0
    for sentence in split_text(text, cuts, lambda lines: (found.end() for found in _LAST_LINE.finditer(lines))):
        if words and held_until <= sentence[0][0]:
            yield words
            words = []
        for start, end in sentence:
            words += pairwise([start, *edges[bisect_right(edges, start) : bisect_left(edges, end)], end])
        while waiting and waiting[-1][0] < sentence[-1][1]:
            held_until = max(held_until, waiting.pop()[1])
    if words:
        yield words


def divide(documents: Sequence[int], hashes: Sequence[int], splits: tuple[str, ...]) -> dict[str, bytes]:
    """A tenth of the documents, by the rank of their hash, for each split but the first."""
    sums = array("Q", [0]) * (max(documents) + 1)
    for document, word_hash in zip(documents, hashes, strict=True):
        sums[document] = (sums[document] + word_hash) % 2**64
    by_document = len(sums) < len(documents) and len(set(sums)) >= len(splits)
    keys = array("Q", (sums[document] for document in documents)) if by_document else hashes
    ranked = sorted(set(keys))
    size = max(1, round(len(ranked) / 10))
    edges = [0, *(ranked[min(size * place, len(ranked) - 1)] for place in range(1, len(splits))), 2**64]
    ranges = {split: range(edges[place], edges[place + 1]) for place, split in enumerate(reversed(splits))}
    return {split: bytes(key in ranges[split] for key in keys) for split in splits}
