"""Every format gives the same sentences, however the file was saved, or one message with file, line and cause."""

import csv
import gzip
import io
import json
import re
import tracemalloc
from itertools import pairwise

import pytest
from corpus_files import (
    FORMATS,
    SENTENCES,
    WORD_FORMATS,
    columns,
    json_lines,
    open_one,
    parquet,
    read_back,
    save,
    table,
    tags_of,
    task,
)
from hypothesis import given, settings
from hypothesis import strategies as st

from inerd_train.corpora.corpus import Sentence, Span
from inerd_train.corpora.opening import open_corpora
from inerd_train.runtime.errors import InerdError

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=60)


def mentions(sentences):
    return [(" ".join(words[start:end]), label) for words, spans in sentences for start, end, label in spans]


def test_every_format_gives_the_same_corpus(tmp_path):
    sentences = SENTENCES + list(open_corpora(["sample"])[0].splits["test"].read())
    corpora = {name: open_one(save(tmp_path / name, write(sentences))) for name, write in FORMATS.items()}
    first = corpora["iob2.conll"]
    assert sorted(each for split in first.splits.values() for each in split.read()) == sorted(sentences)
    for name, corpus in corpora.items():
        assert list(corpus.types.items()) == list(first.types.items()), name
        for split, expected in first.splits.items():
            assert list(corpus.splits[split].read()) == list(expected.read()), name
            assert corpus.splits[split].fingerprint == expected.fingerprint, name


def pairs(delimiter, **options):
    """Words and tags as a spreadsheet saves them, with no header."""
    text = io.StringIO()
    for sentence in SENTENCES:
        rows = [*zip(sentence.words, tags_of(sentence), strict=True), ("", "")]
        csv.writer(text, delimiter=delimiter, **options).writerows(rows)
    return text.getvalue()


HABITS = {
    "bom": lambda text: "\ufeff" + text,
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "gzip": lambda text: gzip.compress(text.encode()),
    "trailing spaces": lambda text: text.replace("\n", "  \n"),
    "blank lines": lambda text: "\n" + text.replace("\n\n", "\n\t\n\n \n") + "\n\n",
    "no last line end": str.rstrip,
    "lower case": lambda text: re.sub(r"\b([BIESLU]-[A-Z]+|O)\b", lambda tag: tag[0].lower(), text),
    "some lower case": lambda text: text.replace("-PER", "-Per", 1).replace("E-ORG", "e-org"),
}


@pytest.mark.parametrize("habit", HABITS)
def test_files_as_people_save_them(tmp_path, habit):
    for name, write in FORMATS.items():
        if "parquet" not in name:
            assert read_back(tmp_path / name, name, HABITS[habit](write(SENTENCES))) == SENTENCES, name


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("csv", "Labels, March\n\n" + table(SENTENCES)),
        ("csv", "sep=;\nOur data;;\n;;\n" + table(SENTENCES, ";") + ";;\n"),
        ("csv", table(SENTENCES).replace("sentence_id,token,tag", " Sentence # , Word ,NER Tag")),
        ("csv", re.sub(r"\n0,(?!Ada)", "\n,", table(SENTENCES))),
        ("csv", table(SENTENCES).replace("\n1,None", "\nsentence_id,token,tag\n1,None")),
        ("txt", "Our data\ntoken tag\n" + columns(SENTENCES)),
        ("txt", columns(SENTENCES, "IO")),
        ("bio", columns(SENTENCES, line="{tag}\t{word}")),
        ("csv", pairs(";")),
        ("csv", pairs(",", quoting=csv.QUOTE_ALL)),
        ("tsv", pairs("\t")),
        ("tsv", pairs("\t", quoting=csv.QUOTE_ALL)),
        ("txt", "".join("# id 7\n# text = a b\n" + columns([each]) for each in SENTENCES)),
        ("txt", "".join("-DOCSTART- -X- O\n" + columns([each]) for each in SENTENCES)),
        ("txt", re.sub(r"([BI])-([A-Z]+)", r"\2-\1", columns(SENTENCES))),
        ("txt", "word ner nested\n" + columns(SENTENCES, line="{word} {tag} B-other")),
        ("txt", FORMATS["lines.jsonl"](SENTENCES)),
    ],
    ids=range(17),
)
def test_other_layouts(tmp_path, name, content):
    assert read_back(tmp_path, name, content) == SENTENCES


def test_words_that_look_like_something_else(tmp_path):
    words = ["#", "#tag", "10\u00a0000", "New York", "O", "token", "%uh"]
    sentences = [Sentence(words[place:] + words[:place], [Span(1, 2, "LOC")]) for place in range(len(words))]
    assert read_back(tmp_path, "tsv", columns(sentences, line="{word}\t{tag}")) == sentences


def test_an_entity_may_open_with_any_prefix(tmp_path):
    content = "a I-X\nb I-Y\nc B-Y\nd E-Y\ne I-Y\nf O\ng E-X\nh S-X\n"
    assert mentions(read_back(tmp_path, "txt", content)) == [
        ("a", "X"), ("b", "Y"), ("c d", "Y"), ("e", "Y"), ("g", "X"), ("h", "X")
    ]  # fmt: skip


@pytest.mark.parametrize(("name", "names"), [("labels.txt", "O\nB-PER\n"), ("label.json", '{"B-PER": 1, "O": 0}')])
def test_integer_tags_take_their_names_from_a_file(tmp_path, name, names):
    save(tmp_path / name, names)
    assert mentions(read_back(tmp_path, "jsonl", '{"tokens": ["Hi", "Ada"], "tags": [0, 1]}')) == [("Ada", "PER")]


def test_blank_tokens_go_without_shifting_entities(tmp_path, capsys):
    row = {"tokens": ["\n", "Hi", "", "Ada", " ", "Byron"], "tags": ["O", "O", "O", "B-PER", "I-PER", "I-PER"]}
    assert read_back(tmp_path, "jsonl", json.dumps(row)) == [Sentence(["Hi", "Ada", "Byron"], [Span(1, 3, "PER")])]
    assert "3 blank tokens left out" in capsys.readouterr().err


GOOD = '{"tokens": ["Ada"], "tags": ["B-PER"]}\n\n'


def spans_row(*marks):
    return GOOD + json.dumps({"text": "Ada Byron", "label": marks})


FAULTS = [
    ("txt", ("Ada B-PER\n" * 5000 + "Zoë B-PER\n").encode("latin-1"), "line 5001: this is not UTF-8"),
    ("jsonl", (GOOD + '{"text": "Zoë"}').encode("latin-1"), "line 3: this is not UTF-8"),
    ("txt", "Ada B-PER\n".encode("utf-16"), "line 1: this is not UTF-8"),
    ("txt.gz", gzip.compress(b"Ada B-PER\n")[:-6], "damaged gzip"),
    ("xlsx", b"PK\x03\x04rest", "save the sheet as CSV"),
    ("parquet", b"not parquet", "cannot be read as Parquet"),
    ("txt", "", "holds no labelled sentence"),
    ("txt", "Ada moved to Paris.\n", "line 1: found no column of tags"),
    ("txt", "Ada B-PER\nmoved\nto O\n", "line 2: 'moved' has 1 of the file's 2 columns"),
    ("txt", "Ada B-PER\n\n#tag\nto O\n", "line 3: '#tag' has 1 of"),
    ("txt", "Ada B-PER\nin O\nParis LOC\n", "line 3: the tag 'LOC' .* has no prefix"),
    ("txt", "Ada B-PER\nin O\nParis B-LOC,B-ORG\n", "line 3: .* several tags"),
    ("txt", "Ada B-PER B-ORG\nin O O\n", "line 1: columns 2 and 3 both hold tags"),
    ("txt", "Ada 1\nin 0\n", "line 1: the tag 1 is a number with no name.*labels.txt"),
    ("txt", "a O\n" * 100_001, "line 1: a sentence has over 100,000 words"),
    ("csv", "1,Ada,B-PER\n", "line 1: found no header"),
    ("csv", "token,tag\nAda,B-PER\nin,\n", "line 3: '' is not a tag"),
    ("csv", "token,tag\nAda,B-PER\n,,O\n", "line 3: 3 cells under a header of 2"),
    ("csv", 'token,tag\nAda,B-PER\n",O\nin,O\n', "line 3: a quoted cell is not closed"),
    ("csv", 'token,tag\n",O\nAda,B-PER\n",O\n', "line 2: a quoted word runs over several lines"),
    ("csv", "token,tag\nAda,B-PER\n\n,B-PER\n", "line 4: .* whose word is empty"),
    ("csv", "tokens,tags\n\"['Ada']\",\"['B-PER']\"\n", "line 2: .* use JSON Lines"),
    ("jsonl", GOOD + '{"tokens": ["a", "b"], "tags": ["O"]}', "line 3: 2 tokens but 1 tags"),
    ("jsonl", GOOD + '{"tokens": ["a"], "tags": [0]}', "line 3: the tag 0 is a number with no name"),
    ("jsonl", GOOD + '{"tokens": [null], "tags": ["O"]}', "line 3: the token None is not text"),
    ("jsonl", GOOD + '{"tokens": ["a"], "tags": [null]}', "line 3: None is not a tag"),
    ("jsonl", GOOD + '{"tokens": ["\\ud83d"], "tags": ["O"]}', "line 3: .* half of an emoji"),
    ("jsonl", GOOD + '{"tokens": ["a"]}', "line 3: found tokens but no list of tags"),
    ("jsonl", GOOD + '{"tokens": ["a"], "ner": [[0, 0, "X"]]}', "line 3: .* words or characters"),
    ("jsonl", GOOD + '{"text": "Ada"}', r"line 3: found the fields \['text'\]"),
    ("jsonl", GOOD + '{"tokens": ["a"\n' + GOOD, "line 3: .* not valid JSON"),
    ("json", "[" + GOOD, "record 2: this is not valid JSON .*premature EOF"),
    ("jsonl", spans_row([0, 9, "PER"], [0, 9, "ORG"]), "line 3: the spans ORG 0-9 and PER 0-9 give .* two labels"),
    ("jsonl", spans_row([4, 10, "PER"]), "line 3: the span PER 4-10 lies outside the text, which has 9"),
    ("jsonl", spans_row([-1, 3, "PER"]), "line 3: .* outside the text"),
    ("jsonl", spans_row([3, 3, "PER"]), "line 3: .* is empty"),
    ("jsonl", spans_row([3, 4, "PER"]), "line 3: .* covers no word"),
    ("jsonl", spans_row([0, 3, 7]), "line 3: .* is not a span"),
    ("jsonl", spans_row({"start": 0, "end": 2, "label": "PER", "text": "Ada"}), "line 3: .* quotes 'Ada', but .* 'Ad'"),
    ("json", json.dumps([task("Ada", []), task("Ada", [], [(0, 3, "PER")])]), "record 2: .* that differ"),
    ("parquet", parquet([{"tokens": ["a"], "tags": [0]}, {"tokens": ["a"], "tags": [5]}], {"tags": ["O"]}), "row 2: "),
]


@pytest.mark.parametrize(("name", "content", "message"), FAULTS, ids=[fault[2] for fault in FAULTS])
def test_a_fault_names_file_line_and_cause(tmp_path, name, content, message):
    path = save(tmp_path / f"test.{name}", content)
    with pytest.raises(InerdError, match=message) as caught:
        open_one(tmp_path)
    assert str(path) in str(caught.value)


def test_nested_and_crossing_spans_are_kept_outer_first_unless_refused(tmp_path):
    row = json.dumps({"text": "Bank of New York City", "label": [[8, 16, "LOC"], [0, 16, "ORG"], [12, 21, "LOC"]]})
    assert mentions(read_back(tmp_path, "jsonl", row)) == [
        ("Bank of New York", "ORG"),
        ("New York", "LOC"),
        ("York City", "LOC"),
    ]
    with pytest.raises(InerdError, match="ORG 0-16 and LOC 8-16 overlap"):
        read_back(tmp_path, "jsonl", row, overlaps="error")


def test_columns_of_tags_are_levels_of_nesting(tmp_path):
    lines = "Bank B-ORG O O\nof I-ORG O O\nOslo I-ORG B-LOC O\nin O O O\nBergen B-LOC O O\n"
    assert mentions(read_back(tmp_path, "txt", lines)) == [("Bank of Oslo", "ORG"), ("Oslo", "LOC"), ("Bergen", "LOC")]
    assert mentions(read_back(tmp_path, "txt", lines, overlaps="longest")) == [
        ("Bank of Oslo", "ORG"),
        ("Bergen", "LOC"),
    ]


def test_overlaps_longest_keeps_the_longest_and_counts_the_rest(tmp_path, capsys):
    row = {"text": "Bank of New York", "label": [[8, 16, "LOC"], [0, 16, "ORG"], [0, 4, "X"], [0, 16, "ORG"]]}
    assert mentions(read_back(tmp_path, "jsonl", json.dumps(row), overlaps="longest")) == [("Bank of New York", "ORG")]
    assert "2 overlapping spans dropped" in capsys.readouterr().err


def unreachable(sentences):
    return [entity for sentence in sentences for entity in getattr(sentence, "unreachable", [])]


def test_spans_never_decide_where_words_and_sentences_end(tmp_path):
    row = {"text": "The Londoner left.\r\nShe saw Help! Run Away twice.", "label": [[3, 10, "LOC"], [28, 43, "FILM"]]}
    sentences = read_back(tmp_path, "jsonl", json.dumps(row))
    assert [" ".join(each.words) for each in sentences] == ["The Londoner left .", "She saw Help !", "Run Away twice ."]
    assert not mentions(sentences)
    assert unreachable(sentences) == [("London", "LOC"), ("Help! Run Away", "FILM")]


def test_offsets_counted_by_a_browser_are_converted(tmp_path):
    row = {"text": "😀😀 Ada", "label": [{"start": 5, "end": 8, "text": "Ada", "labels": ["PER"]}]}
    assert mentions(read_back(tmp_path, "jsonl", json.dumps(row))) == [("Ada", "PER")]


def test_tasks_nobody_labelled_are_not_taken_for_text_without_entities(tmp_path, capsys):
    skipped, settled = task("Tom left", []), task("Ada left", [], [(0, 3, "PER")])
    skipped["annotations"][0]["was_cancelled"] = settled["annotations"][1]["ground_truth"] = True
    sentences = read_back(tmp_path, "json", json.dumps([task("Eve left"), skipped, settled, task("Rain", [])]))
    assert sentences == [Sentence(["Ada", "left"], [Span(0, 1, "PER")]), Sentence(["Rain"], [])]
    assert "2 unlabelled" in capsys.readouterr().err


@st.composite
def spans_over(draw, length):
    edges = sorted(draw(st.sets(st.integers(0, length), min_size=2, max_size=8)))
    labels = st.sampled_from(["PER", "cell_type", "a-b/c", None])
    spans = [Span(start, end, draw(labels)) for start, end in pairwise(edges)]
    return [span for span in spans if span.type]


@st.composite
def any_sentence(draw):
    word = st.text("aZ09#\"',;|\\-é中😀", min_size=1, max_size=4) | st.sampled_from(["None", "O", "B-PER", "NA"])
    words = draw(st.lists(word, min_size=1, max_size=8))
    return Sentence(words, draw(spans_over(len(words))))


@seeded
@given(st.lists(any_sentence(), max_size=4))
def test_any_sentences_are_read_back_from_every_format(tmp_path_factory, sentences):
    folder = tmp_path_factory.mktemp("formats")
    sentences = SENTENCES[:1] + sentences
    for name, write in WORD_FORMATS.items():
        assert read_back(folder / name, name, write(sentences)) == sentences, name


@settings(seeded, max_examples=300)
@given(st.data(), st.text("aB .!,'\n\r\t\u00a0e\u0301中☃", min_size=1, max_size=40))
def test_no_character_span_is_dropped_or_shifted(tmp_path_factory, data, text):
    def squeezed(text):
        return "".join(text.split())

    marks = [mark for mark in data.draw(spans_over(len(text))) if text[mark.start : mark.end].strip()]
    rows = [{"text": "Ada", "label": [[0, 3, "PER"]]}] * 100 + [{"text": text, "label": marks}]
    sentences = read_back(tmp_path_factory.mktemp("spans"), "jsonl", json_lines(rows))[100:]
    found, before = set(), ""
    for words, spans in sentences:
        found |= {(before + "".join(words[:start]), "".join(words[start:end]), label) for start, end, label in spans}
        before += "".join(words)
    assert squeezed(before) == squeezed(text)
    given = [(squeezed(text[:start]), squeezed(text[start:end]), label) for start, end, label in marks]
    assert found <= set(given)
    assert [(squeezed(mention), label) for mention, label in unreachable(sentences)] == [
        mark[1:] for mark in given if mark not in found
    ]


@settings(seeded, max_examples=400)
@given(st.data(), st.sampled_from(sorted(name for name in FORMATS if "parquet" not in name)))
def test_a_damaged_file_is_read_or_refused_but_never_crashes(tmp_path_factory, data, name):
    text = FORMATS[name](SENTENCES)
    start = data.draw(st.integers(0, len(text)))
    patch = data.draw(st.sampled_from(["", '"', "\n", ",", "\t", "\0", "null", "[]", "{}", "-1", "1e999", " "]))
    damaged = text[:start] + patch + text[start + data.draw(st.integers(0, 6)) :]
    try:
        sentences = read_back(tmp_path_factory.mktemp("damaged"), name, damaged)
    except InerdError:
        return
    for words, spans in sentences:
        edges = [0, *(edge for span in spans for edge in span[:2]), len(words)]
        assert words and all(words) and edges == sorted(edges)


def test_a_json_array_on_one_line_is_streamed(tmp_path):
    row = {"tokens": ["Ada", "x" * 5000], "tags": ["B-PER", "O"]}
    save(tmp_path / "test.json", json.dumps([row] * 2000))
    tracemalloc.start()
    count = sum(1 for _ in open_one(tmp_path).splits["test"].read())
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert count == 2000
    assert peak < 2_000_000
