import pytest
from hypothesis import given
from hypothesis import strategies as st
from tiny import tiny_tokenizer

from inerd_train.runtime.errors import InerdError
from inerd_train.sequences.format import Format, Mention, Tokens
from inerd_train.sequences.grammar import Grammar
from inerd_train.sequences.vocabulary import Vocabulary
from inerd_train.sequences.windows import reading_windows, shown, training_windows, window_tokens

GRAMMAR = Grammar(Vocabulary(tiny_tokenizer()), Format(), ["person"])
CONTEXT = 96


def sentence_of(lengths):
    return Tokens.of_words([(7,) * length for length in lengths])


@given(st.lists(st.integers(1, 4) | st.just(300), min_size=1, max_size=200), st.integers(8, 60))
def test_each_word_is_owned_by_one_window_that_fits(lengths, limit):
    sentence = sentence_of(lengths)
    windows = list(reading_windows(sentence, limit))
    assert [word for w in windows for word in range(w.own_start, w.own_end)] == list(range(len(lengths)))
    assert all(w.start <= w.own_start and w.own_end <= w.end for w in windows)
    assert all(len(shown(sentence, w.start, w.end, limit).ids) <= limit for w in windows)


@given(
    st.lists(st.tuples(st.lists(st.integers(1, 4), min_size=1, max_size=5) | st.just([300]), st.booleans()), min_size=1)
)
def test_training_windows_fit_and_cut_no_entity(runs):
    lengths, mentions = [], []
    for run, is_entity in runs:
        mentions += [Mention(len(lengths), len(lengths) + len(run), 0)] * is_entity
        lengths += run
    sentence = sentence_of(lengths)
    windows = list(training_windows(sentence, mentions, GRAMMAR, CONTEXT))
    assert [word for start, end, _ in windows for word in range(start, end)] == list(range(len(lengths)))
    kept = 0
    for start, end, most in windows:
        part = shown(sentence, start, end, window_tokens(GRAMMAR, CONTEXT))
        inside = [Mention(m.start - start, m.end - start, 0) for m in mentions if start <= m.start and m.end <= end]
        kept += len(inside)
        length = len(GRAMMAR.prompt(part) + GRAMMAR.answer(part, inside)) - 1
        assert length <= most <= CONTEXT - len(GRAMMAR.prefix)
    assert kept == len(mentions)


def test_what_cannot_fit_is_refused():
    with pytest.raises(InerdError, match="entity of 60 words"):
        list(training_windows(sentence_of([1] * 60), [Mention(0, 60, 0)], GRAMMAR, CONTEXT))
    with pytest.raises(InerdError, match="leaves no room"):
        window_tokens(GRAMMAR, 20)
