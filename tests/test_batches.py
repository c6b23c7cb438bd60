from collections import Counter
from dataclasses import replace
from functools import cache

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tiny import sample_sentences, tiny_tokenizer

from inerd_train.corpora.opening import open_corpora
from inerd_train.runtime.settings import TrainSettings
from inerd_train.sequences.cache import prepare_split
from inerd_train.sequences.format import Format
from inerd_train.sequences.grammar import Grammar
from inerd_train.sequences.vocabulary import Vocabulary
from inerd_train.training.batches import Batches, cut
from inerd_train.training.plan import make_schedule


@cache
def batches(batch_size=16, context=512, vary_lists=True, seed=0):
    vocabulary = Vocabulary(tiny_tokenizer())
    corpus = replace(open_corpora(["sample"])[0], absent_types=("protein", "cell line"))
    splits = [prepare_split(corpus, split, "batches", lambda: vocabulary) for split in ("train", "test")]
    return Batches(
        splits,
        vocabulary,
        Format().for_training(),
        context=context,
        batch_size=batch_size,
        seed=seed,
        vary_lists=vary_lists,
    )


def epoch(of, number=0):
    return [item for step in range(of.steps_per_epoch) for item in of.items(number * of.steps_per_epoch + step + 1)]


def names(items):
    return [(item.group.examples.split.split, item.index_in_set) for item in items]


def test_an_epoch_holds_each_sentence_once_in_an_order_set_by_the_seed():
    first, second = names(epoch(batches())), names(epoch(batches(), 1))
    assert len(set(first)) == len(first) == len(sample_sentences()) + len(sample_sentences("test"))
    assert sorted(first) == sorted(second)
    assert first != second
    assert first == names(epoch(batches())) != names(epoch(batches(seed=1)))


def test_a_short_context_splits_sentences_and_loses_no_word_or_entity():
    short = batches(context=80, vary_lists=False)
    examples = [i.group.examples.examples([i], i.group.grammar, 0.0)[0] for i in epoch(short)]
    sentences = sample_sentences() + sample_sentences("test")
    assert len(examples) > len(sentences)
    assert sum(example.sentence.words for example in examples) == sum(len(each.words) for each in sentences)
    assert sum(len(example.mentions) for example in examples) == sum(len(each.spans) for each in sentences)
    steps = range(1, short.steps_per_epoch + 1)
    assert max(row.row.positions.max() for rows in short.ahead(steps, 512, 0, 1) for row in rows) < 80


def test_varied_lists_drop_types_with_their_entities_and_add_absent_ones():
    seen = Counter()
    for item in epoch(batches()):
        examples, listed = item.group.examples, item.group.grammar.type_names
        own = list(examples.split.corpus.types.values())
        grammars = Grammar(item.group.grammar.vocabulary, Format(), own), item.group.grammar
        (whole,), (varied,) = (examples.examples([item], grammar, 0.0) for grammar in grammars)
        expected = [(m.start, own[m.type]) for m in whole.mentions if own[m.type] in listed]
        assert [(m.start, listed[m.type]) for m in varied.mentions] == expected
        seen.update(dropped=not set(own) <= set(listed), added="protein" in listed, moved=listed[0] != own[0])
    assert all(seen[change] for change in ("dropped", "added", "moved"))


@settings(max_examples=30)
@given(st.integers(1, 20), st.integers(1, 2000), st.integers(1, 24))
def test_ranks_get_equally_many_rows_within_the_budget_and_the_same_targets(step, budget, world_size):
    shares = [batches().rows(step, budget, rank, world_size) for rank in range(world_size)]
    (whole,) = batches().rows(step, 10**6, 0, 1)
    rows = [row for share in shares for row in share if row]
    assert len({len(share) for share in shares}) == 1
    assert sum(len(row.targets) for row in rows) == len(whole.targets)
    assert all(len(row.row.ids) <= budget or (row.row.ids == 0).sum() == 1 for row in rows)


def test_ranks_are_balanced_by_tokens():
    sizes = [sum(item.length for item in part) for part in cut(batches(batch_size=256).items(1), 8192, 4)]
    assert max(sizes) < 1.1 * min(sizes)


def test_the_rate_rises_then_falls_and_is_never_zero():
    def schedule(step, steps, warmup):
        return make_schedule("finetune", TrainSettings(epochs=1, warmup=warmup), steps).rate_share(step)

    assert [schedule(step, 10, 0.2) for step in (1, 2, 3, 10)] == pytest.approx([0.5, 1, 8 / 9, 1 / 9])
    assert schedule(1, 1, 0.1) == schedule(1, 5, 0) == 1
