from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cache
from itertools import cycle
from operator import eq

import pytest
from commands import run
from tiny import TOKENIZERS, tiny_tokenizer

from inerd_train.corpora.catalogue import NAMES
from inerd_train.corpora.corpus import Corpus, CorpusSplit, Sentence, Span
from inerd_train.corpora.opening import open_corpora
from inerd_train.sequences.cache import prepare_split
from inerd_train.sequences.format import Format, Mention
from inerd_train.sequences.grammar import Grammar
from inerd_train.sequences.vocabulary import Vocabulary

SENTENCES = [
    Sentence(["Ada", "left", "Paris"], [Span(0, 1, "PER"), Span(2, 3, "LOC")]),
    Sentence(["Nice", "is", "Nice"], [Span(2, 3, "LOC")]),
]


@cache
def vocabulary(style="byte-level"):
    return Vocabulary(tiny_tokenizer(style))


def counted_corpus(fingerprint, reads, published=None):
    def read():
        reads.append(fingerprint)
        return iter(SENTENCES)

    return Corpus("two", {"PER": "person", "LOC": "place"}, {"test": CorpusSplit(fingerprint, read, published)})


def test_the_cache_holds_ids_and_spans_and_counts_what_is_misplaced():
    prepared = prepare_split(counted_corpus("content", [], published=3), "test", "tokenizer", vocabulary)
    assert (prepared.sentences, prepared.entities, prepared.misplaced, prepared.partial) == (2, 3, 0, True)
    assert prepared.tokenised([1]) == [(vocabulary().sentence(SENTENCES[1].words), [Mention(2, 3, 1)])]
    assert prepared.dataset.cache_files  # Memory-mapped.


def test_many_askers_tokenise_once_and_the_key_covers_data_labels_and_tokenizer():
    reads = []
    corpus = counted_corpus("first", reads)
    with ThreadPoolExecutor(4) as pool:
        folders = set(pool.map(lambda _: prepare_split(corpus, "test", "a", vocabulary).folder, range(8)))
    assert reads == ["first"]
    reordered = replace(corpus, types={"LOC": "place", "PER": "person"})
    for changed, tokenizer in [(counted_corpus("second", reads), "a"), (corpus, "b"), (reordered, "a")]:
        folders.add(prepare_split(changed, "test", tokenizer, vocabulary).folder)
    assert len(folders) == 4


def test_prepare_prints_the_counts(tiny_model, capsys):
    run("prepare", dataset="sample", model=tiny_model)
    sentences = list(open_corpora(["sample"])[0].splits["test"].read())
    row = next(line for line in capsys.readouterr().out.splitlines() if " test " in line).split()
    assert row[:4] == ["sample", "test", str(len(sentences)), str(sum(len(each.spans) for each in sentences))]


@pytest.mark.parametrize("name", NAMES)
def test_gold_reads_back_exactly_and_in_the_papers_order_nearly(name, corpora_dir):
    (corpus,) = open_corpora([name], data_dir=corpora_dir)
    for split, style, order in zip(corpus.splits, cycle(TOKENIZERS), cycle(("mention-first", "type-first"))):
        prepared = prepare_split(corpus, split, style, lambda style=style: vocabulary(style))
        grammar = Grammar(vocabulary(style), Format(order).for_training(), list(corpus.types.values()))
        right = sum(
            sum(map(eq, gold, grammar.read(sentence, grammar.answer(sentence, gold))))
            for sentence, gold in prepared.tokenised(range(prepared.sentences))
        )
        assert prepared.misplaced == 0
        assert right >= prepared.entities * (1 if grammar.skips else 0.99)
