from functools import cache
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st
from strategies import FORMATS, NESTED, SKIPPING, TYPES, formats, type_lists, words
from tiny import DIGITS, TOKENIZERS, tiny_tokenizer
from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import PreTrainedTokenizerFast

from inerd_train.runtime.errors import InerdError
from inerd_train.sequences.format import MARKERS, Format, InOrder, Mention
from inerd_train.sequences.grammar import FreeWalk, Grammar, Walk
from inerd_train.sequences.vocabulary import Vocabulary


@cache
def vocabulary(style="byte-level"):
    return Vocabulary(tiny_tokenizer(style))


def write_and_read(text, gold, format, style):
    grammar = Grammar(vocabulary(style), format, TYPES)
    sentence = grammar.vocabulary.sentence(text.split())
    walk = Walk(grammar, sentence)
    for token in grammar.answer(sentence, gold):
        assert token in walk.allowed
        walk.advance(token)
    assert walk.allowed == []
    return walk.mentions


@given(words, type_lists, formats, st.sampled_from(TOKENIZERS), st.randoms(use_true_random=False), st.booleans())
def test_any_choices_end_and_give_ordered_whole_words_of_listed_types(words, types, format, style, random, stubborn):
    grammar = Grammar(vocabulary(style), format, types)
    sentence = grammar.vocabulary.sentence(words)
    walk, answer, end = Walk(grammar, sentence), [], grammar.vocabulary.end
    while walk.allowed:
        assert format.skips or len(set(walk.allowed)) == len(walk.allowed)
        assert len(walk.terms(range(len(words) + 1))) == len(walk.allowed)
        # A stubborn model never ends while it has a choice.
        answer.append(random.choice([token for token in walk.allowed if not stubborn or token != end] or [end]))
        walk.advance(answer[-1])
        assert len(answer) <= grammar.longest_answer(sentence)
    assert format.skips or answer == grammar.answer(sentence, walk.mentions)
    assert all(0 <= m.start < m.end <= len(words) and 0 <= m.type < len(types) for m in walk.mentions)
    if format.nested:
        assert all(first.order() < second.order() for first, second in pairwise(walk.mentions))
    else:
        assert all(first.end <= second.start for first, second in pairwise(sorted(walk.mentions)))


@given(words, st.sampled_from([*TOKENIZERS, DIGITS]), st.booleans(), st.data())
def test_with_skips_any_gold_reads_back_at_its_own_places_whatever_the_decoys(words, style, nested, data):
    grammar = Grammar(vocabulary(style), NESTED if nested else SKIPPING, TYPES)
    sentence, places = grammar.vocabulary.sentence(words), st.integers(0, len(words))
    drawn = {(min(pair), max(pair)) for pair in data.draw(st.lists(st.tuples(places, places))) if pair[0] != pair[1]}
    gold = []
    for mention in sorted((Mention(start, end, start % 3) for start, end in drawn), key=Mention.order):
        gold += [mention] * (nested or not gold or gold[-1].end <= mention.start)
    decoys = data.draw(st.sets(places)) - {word for mention in gold for word in range(mention.start, mention.end)}
    walk = Walk(grammar, sentence)
    for token in grammar.answer(sentence, gold, decoys):
        if isinstance(walk.allowed, InOrder):  # The scan aims at the next entity, or the end.
            following = [*(mention.start for mention in gold), len(words)][len(walk.mentions)]
            assert walk.cursor + walk.target(token, gold) == following
        assert token in walk.allowed
        walk.advance(token)
    assert (walk.allowed, walk.mentions) == ([], gold)


def walk_after(format, text, *written, style="byte-level"):
    """`written` holds words and markers."""
    grammar = Grammar(vocabulary(style), format, ["person"])
    walk, markers = (
        Walk(grammar, grammar.vocabulary.sentence(text.split())),
        dict(zip(MARKERS, grammar.markers, strict=True)),
    )
    for each in written:
        for token in [markers[each]] if each in markers else grammar.vocabulary.word(each):
            assert token in walk.allowed
            walk.advance(token)
    return walk


def first_token(word, style="byte-level"):
    return vocabulary(style).word(word)[0]


@pytest.mark.parametrize("format", [Format(), SKIPPING])
def test_a_scans_first_word_binds_its_place_and_only_a_model_that_learnt_to_may_skip(format):
    walk = walk_after(format, "the man met a man in the city", "the")
    markers = vocabulary().markers
    assert walk.allowed == [first_token("man"), markers.type_content, *[markers.entity] * format.skips]


@pytest.mark.parametrize("format", [Format("type-first", False, "full"), Format(loss="full")])
def test_under_a_softmax_the_words_that_a_mention_passes_stay_open(format):
    def entity(*words):
        parts = [words, ["person"]][:: -1 if format.order == "type-first" else 1]
        return [*parts[0], "<TCS>", *parts[1], "<ES>"]

    walk = walk_after(format, "the man met Ada in the city", *entity("the", "city"), *entity("Ada"), *entity("the"))
    assert [mention[:2] for mention in walk.mentions] == [(5, 7), (3, 4), (0, 1)]


def test_numbers_that_begin_with_a_bare_space_cost_no_entity():
    text, known = "5 men met Ada in 1996", vocabulary(DIGITS)
    assert first_token("5", DIGITS) == first_token("1996", DIGITS) == known.bare_space
    grammar = Grammar(known, SKIPPING, ["person"])
    answer = grammar.answer(known.sentence(text.split()), [Mention(5, 6, 0)])
    assert known.text(answer) == "1996<TCS> person<ES></s>"

    stored = walk_after(
        Format(), text, "1996", "<TCS>", "person", "<ES>", "Ada", "<TCS>", "person", "<ES>", style=DIGITS
    )
    assert [mention[:2] for mention in stored.mentions] == [(5, 6), (3, 4)]


@pytest.mark.parametrize("style", TOKENIZERS)
@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize(
    ("text", "gold"),
    [
        ("a b c d e f g h", [Mention(index, index + 1, index) for index in range(len(TYPES))]),
        ("Paris Hilton visits Paris", [Mention(0, 2, 5), Mention(3, 4, 0)]),
        ("Parisian Par", [Mention(1, 2, 0)]),
        ("see 北京 🙂 café <CT> </s>", [Mention(1, 2, 0), Mention(2, 4, 1), Mention(4, 6, 6)]),
        ("nothing here", []),
    ],
)
def test_gold_reads_back(text, gold, format, style):
    assert write_and_read(text, gold, format, style) == gold


@pytest.mark.parametrize("style", TOKENIZERS)
def test_the_sequence_is_the_documented_one(style):
    def shown(format):
        grammar = Grammar(vocabulary(style), format, ["person", "place"])
        sentence = grammar.vocabulary.sentence(["Ada", "left"])
        ids = grammar.prefix + grammar.prompt(sentence) + grammar.answer(sentence, [Mention(0, 1, 0)])
        return grammar.vocabulary.text(ids).replace("<0x0A>", "\n")

    assert shown(Format()) == "<s> person<ES> place<ES>\n Ada left<CT> Ada<TCS> person<ES></s>"
    assert shown(Format("type-first", False, "full").for_training()) == "<s> Ada left<CT> person<TCS> Ada<ES></s>"


@pytest.mark.parametrize("format", [format for format in FORMATS if format.skips or not format.scans_for_mentions])
def test_a_later_place_of_a_first_word_is_reached(format):
    assert write_and_read("New rules apply in New York", [Mention(4, 6, 0)], format, "byte-level") == [Mention(4, 6, 0)]


@given(words, st.sampled_from(TOKENIZERS))
def test_text_never_becomes_a_marker(words, style):
    known = vocabulary(style)
    assert all(known.word(word) for word in words)
    assert not {*known.markers, known.start, known.end} & set(known.sentence(words).ids)


def test_a_unigram_tokenizer_does_not_find_its_end_token_in_text():
    pieces = ["<unk>", "</s>", "▁", "<", "/", "s", ">", "a", "b", "?", ":", ";", "\n"]
    backend = Tokenizer(models.Unigram([(piece, -1.0) for piece in pieces], unk_id=0))
    backend.pre_tokenizer = pre_tokenizers.Metaspace()
    known = Vocabulary(PreTrainedTokenizerFast(tokenizer_object=backend, eos_token="</s>"))
    assert known.end not in known.word("</s>")
    assert known.word("\ud83d")


@pytest.mark.parametrize(
    ("types", "message"),
    [([], "between 1 and"), (["a b", "a  b"], "read the same"), ([" "], "empty name"), (["a"] * 1001, "not 1001")],
)
def test_unusable_type_lists_are_refused(types, message):
    with pytest.raises(InerdError, match=message):
        Grammar(vocabulary(), Format(), types)


def test_free_text_keeps_what_is_real_and_reports_the_rest():
    known = vocabulary()
    grammar = Grammar(known, Format(), ["person", "place"])
    _, colon, semicolon = known.markers

    def entry(mention, name):
        return [*known.sentence(mention.split()).ids, colon, *known.word(name), semicolon]

    walk = FreeWalk(grammar, known.sentence(["Ada", "left", "Paris", "for", *["good"] * 8]), room=500)
    answer = entry("Paris", "place") + entry("Ada", "person")  # Out of order, but both are there.
    answer += entry("Ada", "person") + entry("Rome", "place") + entry("left", "verb") + list(known.word("for"))
    for token in [*answer, known.end]:
        assert walk.allowed is None
        walk.advance(token)
    assert walk.allowed == []
    assert walk.mentions == [Mention(2, 3, 1), Mention(0, 1, 0)]
    assert walk.inventions == [("Ada", 0), ("Rome", 1), ("left<TCS> verb", None), ("for", None)]
