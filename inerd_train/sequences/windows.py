"""Cutting a sentence that is too long for the model."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from inerd_train.runtime.errors import InerdError
from inerd_train.sequences.format import Mention, Tokens
from inerd_train.sequences.grammar import Grammar

# Models learn from sentences, so a longer context does not make a longer window read better.
MAX_WINDOW_TOKENS = 384
MIN_WINDOW_TOKENS = 8


class Window(NamedTuple):
    """Words `start` to `end` are read. Mentions count if they start from `own_start` to `own_end`."""

    start: int
    end: int
    own_start: int
    own_end: int


def window_tokens(grammar: Grammar, context: int) -> int:
    """The longest sentence that leaves room for one entity, however long."""
    limit = (context - len(grammar.prefix) - grammar.entity_overhead - 2) // 2
    if limit < MIN_WINDOW_TOKENS:
        raise InerdError(
            f"The list of {len(grammar.type_names)} types takes {len(grammar.prefix)} of the model's {context} tokens, "
            "which leaves no room for text. Use fewer types, shorter names or a model with a longer context."
        )
    return min(limit, MAX_WINDOW_TOKENS)


def shown(sentence: Tokens, start: int, end: int, limit: int) -> Tokens:
    """A window's tokens. One word that fills more than a window, such as a data URL, is shown by its beginning."""
    part = sentence if (start, end) == (0, sentence.words) else sentence.part(start, end)
    return Tokens(part.ids[:limit], [0, limit]) if part.words == 1 and len(part.ids) > limit else part


def _furthest_end(sentence: Tokens, start: int, limit: int) -> int:
    return max(start + 1, bisect_right(sentence.bounds, sentence.bounds[start] + limit) - 1)


def reading_windows(sentence: Tokens, limit: int) -> Iterator[Window]:
    """Overlapping windows, so that an entity cut by the edge of one is whole in the next."""
    start = own_start = 0
    while start < sentence.words:
        end = _furthest_end(sentence, start, limit)
        margin = 0 if end == sentence.words else (end - start) // 8
        if margin and _furthest_end(sentence, end - 2 * margin, limit) <= end:
            margin = 0  # The next word is too long to share a window.
        yield Window(start, end, own_start, end - margin)
        start, own_start = end - 2 * margin, end - margin


def training_windows(
    sentence: Tokens, mentions: Sequence[Mention], grammar: Grammar, context: int
) -> Iterator[tuple[int, int, int]]:
    """Runs of words, cut between entities, that fit the context with their answers: start, end and most tokens."""
    limit = window_tokens(grammar, context)
    room = context - len(grammar.prefix) - 2
    blocks = _blocks(sentence, mentions, grammar.entity_overhead, limit)
    start = word = read = used = 0
    while word < sentence.words:
        end, answer = blocks.get(word, (word + 1, 0))
        length = sentence.bounds[end] - sentence.bounds[word]
        length = min(length, limit) if end == word + 1 else length
        if word > start and (read + length >= limit or used + length + answer > room):
            yield start, word, used + 1
            start, read, used = word, 0, 0
        if end > word + 1 and length + answer > room:
            raise InerdError(f"an entity of {end - word} words is too long for the model's {context} tokens")
        read, used, word = read + length, used + length + answer, end
    yield start, word, used + 1


def _blocks(sentence: Tokens, mentions: Sequence[Mention], overhead: int, limit: int) -> dict[int, tuple[int, int]]:
    """The runs of words that entities hold together, by their first word: their end, and their answers' tokens."""
    blocks: dict[int, tuple[int, int]] = {}
    start = end = answer = 0
    for mention in mentions:
        if mention.start >= end:
            start, answer = mention.start, 0
        length = sentence.bounds[mention.end] - sentence.bounds[mention.start]
        answer += (min(length, limit) if mention.end == mention.start + 1 else length) + overhead
        end = max(end, mention.end)
        blocks[start] = end, answer
    return blocks
