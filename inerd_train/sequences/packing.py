"""Many sentences end to end in one row, behind one copy of each type list, for training and for decoding."""

from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass
from itertools import accumulate, chain, pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from inerd_train.runtime.settings import Loss
from inerd_train.sequences.format import InOrder, Markers, Mention, Naming, Term, Tokens
from inerd_train.sequences.grammar import NO_TERM, Grammar, Walk

Indices = NDArray[np.int64]

NO_CHOICE = 0


class Piece(NamedTuple):
    """Tokens of one sequence that are fed now. A slot is where a token's key and value are found."""

    ids: Sequence[int]
    slots: Sequence[int]
    """Those of the sequence so far. The last `len(ids)` belong to `ids`."""
    shared: Sequence[int] = ()
    """The slots of the type list before the sequence."""
    bounds: Sequence[int] = ()
    """Where `ids` begin with a prompt whose words need terms, its sentence's word bounds."""


class Words(NamedTuple):
    """The words of a row's prompts, each sentence followed by its `<CT>`."""

    ends: Indices
    """The place in the row of each one's last token."""
    slots: Indices
    """Where each one's terms are kept: word `i` at its sequence's slot `i`."""
    opens: NDArray[np.bool_]
    repeats: Indices
    """How many words later the same word comes again in its sentence, or zero."""


@dataclass
class Choices:
    """The tokens allowed at some places. `picks` index: no token, the three markers, `words`, then the blends."""

    words: Indices
    picks: Indices
    in_order: NDArray[np.bool_]
    terms: Indices
    """For each pick, as `Walk.terms` gives them."""
    blends: "Blends | None"


class Blends(NamedTuple):
    """Weighted sums of the logits that `picks` index. Each part has a column, a weight and the sum that it goes to."""

    columns: Indices
    weights: NDArray[np.float32]
    owners: Indices


@dataclass
class Row:
    """What one forward pass reads."""

    pieces: Sequence[Piece]
    ids: Indices
    positions: Indices
    slots: Indices
    words: Words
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


def _choices(allowed: Sequence[Sequence[int]], terms: Sequence[Sequence[int]], markers: Markers) -> Choices:
    counts = lengths(allowed)
    namings = {id(tokens): tokens for tokens in allowed if isinstance(tokens, Naming)}
    words, columns = np.unique(flat([*allowed, *(each.tokens for each in namings.values())]), return_inverse=True)
    column_of = np.arange(len(words)) + 1 + len(markers)
    for index, marker in enumerate(markers):
        column_of[words == marker] = 1 + index
        words[words == marker] = 0  # A marker may have no row in the model's head.
    picks = np.full((len(allowed), counts.max()), NO_CHOICE)
    term_of, is_choice = np.full(picks.shape, NO_TERM), np.arange(counts.max()) < counts[:, None]
    picks[is_choice], term_of[is_choice] = column_of[columns[: counts.sum()]], flat(terms) if terms else NO_TERM
    blends = None
    if namings:
        firsts = dict(zip(namings, accumulate(map(len, namings.values()), initial=0), strict=False))
        weights = np.concatenate([each.weights for each in namings.values()], dtype=np.float32)
        owners = np.concatenate([np.add(each.owners, firsts[key]) for key, each in namings.items()])
        blends = Blends(column_of[columns[counts.sum() :]], weights, owners)
        for read, tokens in enumerate(allowed):
            if (first := firsts.get(id(tokens))) is not None:
                picks[read, : len(tokens)] = np.arange(len(tokens)) + first + 1 + len(markers) + len(words)
    return Choices(words, picks, np.array([isinstance(tokens, InOrder) for tokens in allowed]), term_of, blends)


def _words(pieces: Sequence[Piece], row_starts: Indices) -> Words:
    """A row without prompts gets its first token, since under ZeRO-3 every pass must run the same modules."""
    prompts = [number for number, piece in enumerate(pieces) if piece.bounds]
    if not prompts:
        return Words(
            np.zeros(1, np.int64),
            np.array([pieces[0].slots[-len(pieces[0].ids)]]),
            np.ones(1, bool),
            np.zeros(1, np.int64),
        )
    bounds = [pieces[number].bounds for number in prompts]
    counts = lengths(bounds)
    ends = flat([*each[1:], each[-1] + 1] for each in bounds) - 1 + np.repeat(row_starts[prompts], counts)
    slots = flat(pieces[number].slots[: len(each)] for number, each in zip(prompts, bounds, strict=True))
    return Words(ends, slots, flat(bounds) == 0, flat(_repeats(pieces[number]) for number in prompts))


def _repeats(prompt: Piece) -> list[int]:
    distances, last_place = [0] * len(prompt.bounds), dict[tuple[int, ...], int]()
    for place, (start, end) in enumerate(pairwise(prompt.bounds)):
        earlier = last_place.get(word := tuple(prompt.ids[start:end]), place)
        distances[earlier], last_place[word] = place - earlier, place
    return distances


def pack(
    pieces: Sequence[Piece],
    reads: Sequence[int],
    allowed: Sequence[Sequence[int]] | None,
    markers: Markers,
    terms: Sequence[Sequence[int]] = (),
) -> Row:
    """Lay out pieces. `reads` are places in the row, and `allowed` the tokens to score there, with their `terms`."""
    fed = lengths([piece.ids for piece in pieces])
    ends = np.array([len(piece.shared) + len(piece.slots) for piece in pieces])
    return Row(
        pieces=pieces,
        ids=flat([piece.ids for piece in pieces]),
        positions=ranges(ends - fed, fed),
        slots=flat([piece.slots[-len(piece.ids) :] for piece in pieces]),
        words=_words(pieces, fed.cumsum() - fed),
        reads=np.array(reads, np.int64),
        choices=None if allowed is None else _choices(allowed, terms, markers),
    )


def filler(markers: Markers, whole_vocabulary: bool = False) -> Row:
    """A row for a rank that has no work but must keep in step with the others."""
    return pack([Piece([0], [0])], [0], None if whole_vocabulary else [[0]], markers)


class Example(NamedTuple):
    """A sentence with its gold entities."""

    sentence: Tokens
    mentions: list[Mention]
    decoys: Container[int] = ()
    """Words outside entities that the answer writes and skips, to teach skipping."""


@dataclass
class TrainingRow:
    """A row whose reads carry loss."""

    row: Row
    targets: Indices
    """For each read, the right one among its choices, or the right token id under the whole-vocabulary loss."""
    word_targets: NDArray[np.float32]
    """For each of the row's words and each `Term`: 1 or 0, or NaN where nothing is taught."""
    sentence_tokens: int
    """Prompts and answers, with neither type lists nor padding."""


def _word_targets(sentence: Tokens, mentions: Iterable[Mention], nested: bool) -> NDArray[np.float32]:
    counts = np.zeros((sentence.words + 1, 2), np.float32)
    for start, end, *_ in mentions:
        counts[start, Term.STARTS] += 1
        counts[start + 1 : end, Term.GOES_ON] += 1
    targets = np.hstack([counts > 0, counts > 1 if nested else counts * np.nan]).astype(np.float32)
    targets[-1] = np.nan
    return targets


def training_row(groups: Sequence[tuple[Grammar, Sequence[Example]]], loss: Loss, context: int = 2**62) -> TrainingRow:
    """Pack examples. The loss is on every answer token, or only on those where the grammar leaves a choice."""
    pieces: list[Piece] = []
    reads: list[int] = []
    targets: list[int] = []
    allowed: list[list[int]] = []
    terms: list[list[int]] = []
    word_targets = []
    length = sentence_tokens = 0
    for grammar, examples in groups:
        shared = range(length, length + len(grammar.prefix))
        pieces.append(Piece(grammar.prefix, shared))
        length = shared.stop
        for sentence, mentions, decoys in examples:
            prompt = grammar.prompt(sentence)
            # Windows leave room for the entities, but not always for skips too.
            answer = grammar.answer(sentence, mentions, decoys)[: context - len(shared) - len(prompt) + 1]
            first_read = length + len(prompt) - 1
            if loss == "full":
                reads += range(first_read, first_read + len(answer))
                targets += answer
            else:
                walk, prompt_slots = Walk(grammar, sentence, teaching=True), range(length, first_read + 1)
                for read, token in enumerate(answer, first_read):
                    if len(walk.allowed) > 1:
                        reads.append(read)
                        targets.append(walk.target(token, mentions))
                        allowed.append(walk.allowed)
                        terms.append(walk.terms(prompt_slots))
                    walk.advance(token)
            # Nothing after the last read can change the loss.
            slots = range(length, reads[-1] + 1)
            pieces.append(Piece((prompt + answer)[: len(slots)], slots, shared, sentence.bounds * grammar.skips))
            if grammar.skips:
                word_targets.append(_word_targets(sentence, mentions, grammar.nested))
            length = slots.stop
            sentence_tokens += len(prompt) + len(answer)
    row = pack(pieces, reads, None if loss == "full" else allowed, groups[0][0].markers, terms)
    of_words = np.concatenate(word_targets) if word_targets else np.full((1, len(Term)), np.nan, np.float32)
    return TrainingRow(row, np.array(targets, np.int64), of_words, sentence_tokens)
