"""What each optimizer step trains on: planned from the seed and the step alone, and only then cut for the ranks."""

import math
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from itertools import groupby
from random import Random
from typing import NamedTuple

import numpy as np

from inerd_train.runtime.errors import InerdError
from inerd_train.runtime.settings import LONG_LIST_SHARE
from inerd_train.sequences.cache import PreparedSplit
from inerd_train.sequences.format import Format, Mention, Tokens
from inerd_train.sequences.grammar import Grammar
from inerd_train.sequences.packing import Example, Indices, TrainingRow, training_row
from inerd_train.sequences.vocabulary import Vocabulary
from inerd_train.sequences.windows import shown, training_windows, window_tokens
from inerd_train.training.lists import MOST_LIST_TOKENS, GroupLists, longest_list, varied_list

# Sentences that share a type list: enough to pay for the list, few enough that a step mixes corpora.
MIN_GROUP, MAX_GROUP = 8, 64
WHOLE = -1
DECOY_CHANCE = {True: 0.5, False: 0.005}  # By whether the word is capitalised.
CASES: dict[Callable[[str], str], float] = {str.lower: 0.75, str.upper: 0.25}


class TrainingSet:
    """One corpus's training sentences, with the long ones cut into windows."""

    def __init__(self, split: PreparedSplit, rows: Indices, longest: Grammar, context: int) -> None:
        """`longest` has the longest type list that these sentences will be put behind."""
        # A sentence with an entity that the model cannot write would teach it that there is none.
        self.split, self.left_out = split, int((lost := split.column("lost")[rows] > 0).sum())
        rows = rows[~lost]
        self.keys = split.keys(rows)
        self._names = list(split.corpus.types.values())
        self._limit = window_tokens(longest, context)
        tokens, mention_tokens, entities = (
            split.column(name)[rows] for name in ("tokens", "mention_tokens", "entities")
        )
        lengths = tokens + 1 + mention_tokens + entities * longest.entity_overhead
        fits = (tokens <= self._limit) & (len(longest.prefix) + lengths < context)

        windows = []
        long_rows = rows[~fits].tolist()
        for row, (sentence, mentions) in zip(long_rows, split.tokenised(long_rows), strict=True):
            try:
                for start, end, length in training_windows(sentence, mentions, longest, context):
                    windows.append((row, start, end, length))
            except InerdError as error:
                raise InerdError(f"{split.corpus.name}, training sentence {row + 1}: {error}.") from error
        whole = np.stack(np.broadcast_arrays(rows, 0, WHOLE, lengths), 1)[fits]
        items = np.concatenate([whole, np.array(windows, np.int64).reshape(-1, 4)])
        self._places = items[:, :3]
        self.lengths = items[:, 3]
        """For each example, the most tokens that it puts in a row, but for skips and a change of case."""

    def __len__(self) -> int:
        return len(self._places)

    def rows(self, indices: Sequence[int]) -> list[int]:
        return self._places[list(indices), 0].tolist()

    def examples(self, items: Sequence["Item"], grammar: Grammar, recase: float) -> list[Example]:
        """Entities of unlisted types are rejected or left out. A share of the sentences change their case."""
        place_in_list = {name: place for place, name in enumerate(grammar.type_names)}
        windows = self._places[[item.index_in_set for item in items]]
        tokenised, examples = self.split.tokenised(windows[:, 0].tolist()), []
        for item, (row, start, end), (sentence, gold) in zip(items, windows.tolist(), tokenised, strict=True):
            random = Random(item.seed)
            if end == WHOLE and random.random() < recase:
                words = map(random.choices(*zip(*CASES.items(), strict=True))[0], self.split.dataset[row]["words"])
                recased = grammar.vocabulary.sentence(words)
                sentence = recased if len(recased.ids) <= self._limit else sentence
            end = sentence.words if end == WHOLE else end
            places: Iterable[int | None] = item.answers or (place_in_list.get(self._names[each.type]) for each in gold)
            mentions = [
                Mention(mention.start - start, mention.end - start, place)
                for mention, place in zip(gold, places, strict=True)
                if start <= mention.start < end and place is not None
            ]
            sentence = shown(sentence, start, end, self._limit)
            examples.append(Example(sentence, mentions, _decoys(sentence, mentions, grammar, random)))
        return examples


def _decoys(sentence: Tokens, mentions: Sequence[Mention], grammar: Grammar, random: Random) -> set[int]:
    """Wrong first words to follow and skip, since real skips are too rare to learn from."""
    inside = {word for mention in mentions for word in range(mention.start, mention.end)}
    return {
        word
        for word, opening in enumerate(grammar.openings(sentence) if grammar.skips else ())
        if word not in inside
        and random.random() < DECOY_CHANCE[grammar.vocabulary.is_capitalised(sentence.ids[opening])]
    }


class Group(NamedTuple):
    examples: TrainingSet
    grammar: Grammar


class Item(NamedTuple):
    group: Group
    index_in_set: int
    length: int
    seed: int
    """For its case and decoys, which so do not depend on the rank that builds it."""
    answers: Sequence[int] = ()
    """Under a list that was drawn for its group, the type of each of its sentence's mentions."""


class Batches:
    def __init__(
        self,
        splits: Sequence[PreparedSplit],
        vocabulary: Vocabulary,
        format: Format,
        *,
        context: int,
        batch_size: int,
        seed: int,
        vary_lists: bool,
        max_sentences: int | None = None,
        sample_sizes: Mapping[str, int] = {},
        recase: float = 0.0,
        long_list_share: float = LONG_LIST_SHARE,
    ) -> None:
        self._vocabulary = vocabulary
        self._format = format
        self.batch_size = batch_size
        self._seed = seed
        self._context = context
        self.recase = recase
        self._vary_lists = vary_lists
        draws = vary_lists and format.rejects
        self._grammars = [
            # A drawn list sheds the descriptions that do not fit.
            Grammar(vocabulary, format, longest_list(c, vary_lists), {} if draws else c.descriptions)
            for c in (split.corpus for split in splits)
        ]
        room = min(context // 4, MOST_LIST_TOKENS)
        self._lists = [
            GroupLists(split, vocabulary, format, max(len(grammar.prefix), room), long_list_share)
            for split, grammar in zip(splits, self._grammars, strict=True)
            if draws
        ]
        self.sets = [
            TrainingSet(split, _sample(split, max_sentences, sample_sizes, seed), grammar, context)
            for split, grammar in zip(splits, self._grammars, strict=True)
        ]
        self._group_size = batch_size if len(splits) == 1 else min(max(batch_size // 2, MIN_GROUP), MAX_GROUP)
        if draws:
            self._group_size = MIN_GROUP
        self.sentences = sum(map(len, self.sets))
        self.tokens_per_epoch = sum(int(each.lengths.sum()) for each in self.sets)
        """Counted as `Item.length` is."""
        self.steps_per_epoch = math.ceil(self.sentences / batch_size)
        self._epoch = lru_cache(1)(self._shuffle)

    def _shuffle(self, epoch: int) -> Indices:
        """An epoch's examples in order, each as (group, training set, index)."""
        random = np.random.default_rng([self._seed, epoch])
        full: list[tuple[int, Indices]] = []
        short: list[tuple[int, Indices]] = []
        for number, examples in enumerate(self.sets):
            order = random.permutation(len(examples))
            for start in range(0, len(order), self._group_size):
                indices = order[start : start + self._group_size]
                (full if len(indices) == self._group_size else short).append((number, indices))
        # Short groups go last. Anywhere else, they would make all later groups straddle steps and repeat their lists.
        groups = [full[index] for index in random.permutation(len(full))] + short
        return np.concatenate([np.stack(np.broadcast_arrays(place, *group), 1) for place, group in enumerate(groups)])

    def items(self, step: int) -> list[Item]:
        """A step's sentences, for all ranks. Steps count from 1."""
        epoch, place = divmod(step - 1, self.steps_per_epoch)
        chosen = self._epoch(epoch)[place * self.batch_size : (place + 1) * self.batch_size].tolist()
        random = Random(f"{self._seed} {step}")
        items: list[Item] = []
        for (_, number), members in groupby(chosen, key=lambda member: member[:2]):
            examples, grammar = self.sets[number], self._grammars[number]
            corpus, indices = examples.split.corpus, [index for _, _, index in members]
            answers: list[list[int]] = [[]] * len(indices)
            if self._lists:
                grammar, answers = self._lists[number].draw(examples.rows(indices), random)
            elif self._vary_lists:
                grammar = Grammar(self._vocabulary, self._format, varied_list(corpus, random), corpus.descriptions)
            group = Group(examples, grammar)
            for index, types in zip(indices, answers, strict=True):
                seed = hash((self._seed, step, len(items)))
                items.append(Item(group, index, int(examples.lengths[index]), seed, types))
        return items

    def rows(self, step: int, budget: int, rank: int, world_size: int) -> list[TrainingRow | None]:
        """One rank's micro-batches. All ranks get the same number, and None stands for a weightless one."""
        parts = cut(self.items(step), budget, world_size)
        return [self._row(part) if part else None for part in parts[rank::world_size]]

    def ahead(self, steps: range, budget: int, rank: int, world_size: int) -> Iterator[list[TrainingRow | None]]:
        """Each step's rows, built while the step before it runs."""
        with ThreadPoolExecutor(1) as builder:
            ready = builder.submit(self.rows, steps.start, budget, rank, world_size)
            for step in steps:
                rows, ready = ready.result(), builder.submit(self.rows, step + 1, budget, rank, world_size)
                yield rows

    def _row(self, items: list[Item]) -> TrainingRow:
        groups = [
            (grammar, examples.examples(list(members), grammar, self.recase))
            for (examples, grammar), members in groupby(items, key=lambda item: item.group)
        ]
        return training_row(groups, self._format.loss, self._context)


def _sample(split: PreparedSplit, most: int | None, sizes: Mapping[str, int], seed: int) -> Indices:
    if (size := sizes.get(split.corpus.name)) is None or not split.sentences:
        return split.sample(most, seed)
    passes, rest = divmod(size, split.sentences)
    return np.concatenate([np.tile(np.arange(split.sentences), passes), split.sample(rest, seed)])


def _fill(items: Sequence[Item], capacity: int) -> list[list[Item]]:
    """Rows of at most `capacity` tokens, or of one item. A group that is cut repeats its type list."""
    parts: list[list[Item]] = []
    used = 0
    for item in items:
        with_list = item.length + len(item.group.grammar.prefix)
        needed = item.length if parts and parts[-1][-1].group == item.group else with_list
        if parts and used + needed <= capacity:
            parts[-1].append(item)
            used += needed
        else:
            parts.append([item])
            used = with_list
    return parts


def cut(items: Sequence[Item], budget: int, world_size: int) -> list[list[Item]]:
    """The fewest rows that the budget allows, in a multiple of the ranks, with the longest as short as can be."""
    count = math.ceil(len(_fill(items, budget)) / world_size) * world_size
    capacity = bisect_left(range(budget), True, key=lambda capacity: len(_fill(items, capacity)) <= count)
    parts = _fill(items, capacity)
    return parts + [[]] * (count - len(parts))
