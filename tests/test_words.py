import re
import textwrap
from unittest.mock import patch

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tiny import sample_sentences

from inerd_train.text.words import LONGEST_PASSAGE, LONGEST_WORD, passages, split_text


def split(text, cuts=()):
    """Words between spaces, sentences between bars."""
    return " | ".join(" ".join(text[start:end] for start, end in words) for words in split_text(text, cuts))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("", ""),
        (" \r\n\t\u00a0", ""),
        ("In Paris, Smith's dog (Rex) didn't bark.", "In Paris , Smith 's dog ( Rex ) did n't bark ."),
        ("O\u2019Neill\u2019s and the Joneses' cars", "O\u2019Neill \u2019s and the Joneses ' cars"),
        ("Dr. J. K. Smith left St. Louis. She ran.", "Dr. J. K. Smith left St. Louis . | She ran ."),
        ("Acme Inc. is in the U.S. It sells.", "Acme Inc. is in the U.S. | It sells ."),
        ('He said: "Go to Paris. Stay there." She went.', 'He said : " Go to Paris . | Stay there . " | She went .'),
        ("we saw paris. then rome.", "we saw paris . | then rome ."),
        ("_Paris_, **Rome**, Oslo\u00b9 and ada_l", "_ Paris _ , * * Rome * * , Oslo \u00b9 and ada_l"),
        ("We saw Paris.Then Rome", "We saw Paris . | Then Rome"),
        ("AT&T paid $1,000.50 at 12:30", "AT&T paid $ 1,000.50 at 12:30"),
        ("Paris/Rome--or Oslo\u2014Bergen", "Paris / Rome -- or Oslo \u2014 Bergen"),
        ("Ask @ada, a@b.org or https://b.org/a?x=1.", "Ask @ada , a@b.org or https://b.org/a?x=1 ."),
        ("New\u00a0York\tCity\u200bHall", "New York | City Hall"),
        ("Zoe\u0308's cafe\u0301,", "Zoe\u0308 's cafe\u0301 ,"),
        (
            "Ada\U0001f469\u200d\U0001f52cin\U0001f1eb\U0001f1f7",
            "Ada \U0001f469\u200d\U0001f52c in \U0001f1eb\U0001f1f7",
        ),
        ("我在北京。Ada也在", "我 在 北 京 。 | Ada 也 在"),
        ("ที่ไทย", "ที่ ไ ท ย"),
        ("दिल्ली में", "दिल्ली में"),
    ],
)
def test_words_and_sentences(text, expected):
    assert split(text) == expected


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("She moved to New\nYork in May.", "She moved to New York in May ."),
        ("It was in Paris\n \nLondon was next", "It was in Paris | London was next"),
        ("Ada Lovelace\nAlan Turing\nThey met.", "Ada Lovelace | Alan Turing | They met ."),
        ("Ada Lovelace\nwrote it.", "Ada Lovelace wrote it ."),
        ("we went to\n- Paris and\n- Rome", "we went to | - Paris and | - Rome"),
        ("so " * 70 + "Paris\nLondon", "so " * 70 + "Paris | London"),
        ("Maria Lopez\tSiemens\tMunich", "Maria Lopez | Siemens | Munich"),
        ("|Maria Lopez|Siemens|\n| Ada | Oslo |", "| Maria Lopez | | Siemens | | | | Ada | | Oslo |"),
        ("Report on Siemens\nMaria Lopez wrote it.", "Report on Siemens | Maria Lopez wrote it ."),
        ("# Meeting with Siemens\nWe met Maria Lopez.", "# Meeting with Siemens | We met Maria Lopez ."),
        (
            "saw Maria Lopez\nSiemens called again\nflying to Munich",
            "saw Maria Lopez | Siemens called again | flying to Munich",
        ),
        (
            "ok\nsaw Maria Lopez at the office\nSiemens called\nsee you.",
            "ok | saw Maria Lopez at the office | Siemens called | see you .",
        ),
        ("he joined the\nBank of\nEngland", "he joined the Bank of England"),
    ],
)
def test_a_line_break_ends_a_sentence_unless_it_wraps_one(text, expected, line_end):
    assert split(text.replace("\n", line_end)) == expected


@pytest.mark.parametrize("width", [40, 50, 72, 120])
def test_wrapped_prose_reads_as_it_does_unwrapped(width):
    sentences = [" ".join(sentence.words).replace(" .", ".") for sentence in sample_sentences()[:200]]
    paragraphs = [" ".join(sentences[start : start + 5]) for start in range(0, 200, 5)]
    wrapped = [textwrap.fill(each, width, break_on_hyphens=False) for each in paragraphs]
    assert sum(split(one) == split(other) for one, other in zip(wrapped, paragraphs, strict=True)) >= 38


@pytest.mark.parametrize(
    ("cut", "text", "expected"),
    [
        ("hyphens", "London-based l'eau", "London - based l'eau"),
        ("apostrophes", "l'Italie Ankara'da 50mg", "l ' Italie Ankara ' da 50mg"),
        ("digits", "50mg IL2R a-b", "50 mg IL 2 R a-b"),
        ("punctuation", "#Paris 1/2", "# Paris 1 / 2"),
        ("characters", "서울에 e\u0301t", "서 울 에 e\u0301 t"),
    ],
)
def test_words_can_be_cut_more_finely(cut, text, expected):
    assert split(text, (cut,)) == expected


PIECES = [
    "Ada",
    "'s",
    "n't",
    ". ",
    "U.S.",
    '"',
    "(",
    "\r\n",
    "\n\n",
    " ",
    "\u00a0",
    "\u0301",
    "😀",
    "北",
    "-",
    "1",
    "\ud83d",
]
texts = st.lists(st.sampled_from(PIECES) | st.characters()).map("".join)


@settings(max_examples=300)
@given(texts, st.lists(st.sampled_from(["hyphens", "apostrophes", "punctuation", "digits", "characters"])))
def test_words_are_in_order_and_hold_every_letter(text, cuts):
    sentences = list(split_text(text, tuple(cuts)))
    assert all(sentences)
    position, between = 0, ""
    for start, end in (word for words in sentences for word in words):
        assert position <= start < end <= len(text)
        between += text[position:start]
        position = end
    assert not any(character.isalnum() for character in between + text[position:])


def test_a_long_text_splits_as_its_paragraphs_do():
    paragraph = 'Dr. Smith left the U.S. for New\nYork. "It is far," he said.\n\n'
    copies = 3 * LONGEST_PASSAGE // len(paragraph)
    assert len(list(passages(paragraph * copies))) > 3
    assert split(paragraph * copies) == " | ".join([split(paragraph)] * copies)


@pytest.mark.parametrize(
    "unit", ["a", "a-", "a.", ".", "(", '"a ', "a\u0301", "\u0301", "北", "www.", "no stop ", "\n."]
)
def test_sentences_and_words_stay_bounded_and_nothing_is_lost(unit):
    text = unit * (2 * LONGEST_PASSAGE // len(unit) + 1)
    sentences = list(split_text(text))
    assert max(words[-1][1] - words[0][0] for words in sentences) <= LONGEST_PASSAGE
    assert max(end - start for words in sentences for start, end in words) <= LONGEST_WORD
    assert "".join(text[start:end] for words in sentences for start, end in words) == "".join(text.split())


@given(st.text("abZ019 \n,;:!?()./", max_size=30))
def test_the_quick_way_cuts_plain_sentences_as_the_full_rules_do(text):
    quick = list(split_text(text))
    with patch("inerd_train.text.words._PLAIN_SENTENCE", re.compile("(?!)")):
        assert quick == list(split_text(text))
