"""Exports of annotation tools and corpora, as they really come. All are made up and model-labelled."""

import json

import pytest
from corpus_files import json_lines, open_one, save

from inerd_train.runtime.errors import InerdError

PAIR = [("Mira", "PER"), ("Oslo", "LOC")]


def read(folder, **options):
    sentences = list(open_one(folder, **options).splits["test"].read())
    return len(sentences), [(" ".join(words[s.start : s.end]), s.type) for words, spans in sentences for s in spans]


def marked(start, end, label, **more):
    return {"start": start, "end": end, "labels": [label], **more}


SHORT_TASK = {"id": 1, "text": "Mira left Oslo", "who": [marked(0, 4, "PER")], "where": [marked(10, 14, "LOC")]}
CONLLU = (
    "# sent_id = 1\n1\tMira{0}Tag=B-PER\n2-3\tzum{0}_\n2\tzu{0}Tag=O\n3\tdem{0}_\n4\tOslo{0}SpaceAfter=No|Tag=B-LOC\n"
)
READABLE = {
    "utf-16 offsets": (
        "jsonl",
        json.dumps({"text": "😀 so Mira left Oslo now", "label": [[6, 10, "PER"], [16, 20, "LOC"]]}),
    ),
    "character offsets": (
        "jsonl",
        json.dumps({"text": "😀 so Mira left Oslo", "label": [[5, 9, "PER"], [15, 19, "LOC"]]}),
    ),
    "tag holds parts of speech": ("csv", "word,tag,label\nMira,PROPN,B-PER\nleft,VERB,O\nOslo,PROPN,B-LOC\n"),
    "positions and labels apart": ("csv", "token,iob,entity\nMira,B,PER\nleft,O,\nOslo,B,LOC\n"),
    "a rejected span": (
        "jsonl",
        json.dumps({"text": "Mira left Oslo", "answer": "accept", "_task_hash": 1, "spans": [
            marked(0, 4, "PER", answer="accept"), marked(5, 9, "LOC", answer="reject"), marked(10, 14, "LOC")]}),
    ),
    "label studio, short": (
        "json",
        json.dumps([{"id": 7, "text": "Kofi stayed"}, *(SHORT_TASK | {"annotation_id": n} for n in (0, 5))], indent=1),
    ),
    "a blank word": ("tsv", "Mira\tB-PER\n \tO\nleft\tO\nOslo\tB-LOC\n"),
    "conll-u": ("conllu", CONLLU.format("\t_" * 7 + "\t")),
    "conll-u with CR": ("conllu", CONLLU.format("\t_" * 7 + "\t").replace("\n", "\r")),
    "gliner": (
        "json",
        json.dumps([{"tokenized_text": ["Mira", "left", "Oslo"], "ner": [[0, 0, "PER"], [2, 2, "LOC"]]}]),
    ),
    "spacy json": (
        "jsonl",
        json.dumps({"text": "Mira left Oslo", "tokens": [{"id": 0, "start": 0, "end": 4}], "ents": [
            {"start": 0, "end": 4, "label": "PER"}, {"start": 10, "end": 14, "label": "LOC"}]}),
    ),
}  # fmt: skip


@pytest.mark.parametrize(("suffix", "content"), READABLE.values(), ids=READABLE)
def test_an_export_gives_its_entities(tmp_path, suffix, content):
    save(tmp_path / f"test.{suffix}", content)
    assert read(tmp_path) == (1, PAIR)


def test_an_id_column_of_any_name_ends_sentences(tmp_path):
    save(
        tmp_path / "test.csv",
        "row_id,tweet_id,token,tag\n0,7,Mira,PER\n1,7,met,O\n2,7,Tomas,PER\n3,9,Ines,PER\n4,9,left,O\n",
    )
    assert read(tmp_path) == (2, [("Mira", "PER"), ("Tomas", "PER"), ("Ines", "PER")])


def test_a_label_may_hold_a_space(tmp_path):
    save(
        tmp_path / "test.conll",
        "-DOCSTART- -X- O\nMira -X- _ B-Full Name\nleft -X- _ O\nfor -X- _ O\nOslo -X- _ B-City\n",
    )
    assert read(tmp_path) == (1, [("Mira", "Full Name"), ("Oslo", "City")])


@pytest.mark.parametrize("top", ["#\tsource\t[2020]\t\n", "number\ttoken\ttag\tinner\n"])
def test_two_levels_are_nested_entities(tmp_path, top):
    save(tmp_path / "test.tsv", top + "1\tMira\tB-PER\tO\n2\tsah\tO\tO\n3\tUni\tB-ORG\tO\n4\tOslo\tI-ORG\tB-LOC\n")
    assert read(tmp_path) == (1, [("Mira", "PER"), ("Uni Oslo", "ORG"), ("Oslo", "LOC")])


def test_brat_folders_with_and_without_splits(tmp_path):
    for number in range(9):
        save(tmp_path / f"test/{number}.txt", f"Mira left Oslo on day {number}.\n")
        save(tmp_path / f"test/{number}.ann", "T1\tPER 0 4\tMira\nR1\tIn Arg1:T1 Arg2:T2\nT2\tLOC 10 14\tOslo\n")
    assert read(tmp_path) == (9, PAIR * 9)
    assert sum(len(list(split.read())) for split in open_one(tmp_path / "test").splits.values()) == 9
    (tmp_path / "test/3.txt").unlink()
    with pytest.raises(InerdError, match=r"3\.txt is not beside it"):
        open_one(tmp_path)


def test_pubtator(tmp_path):
    document = "{0}|t|Notes on Mira\n{0}|a|She left Oslo.\n"
    document += "{0}\t9\t13\tMira\tPER\tD1\n{0}\t23\t27\tOslo\tLOC\t-1\n{0}\tCID\tD1\tD2\n\n"
    save(tmp_path / "test.txt", document.format(11) + document.format(12))
    assert read(tmp_path) == (4, PAIR * 2)


def test_a_docbin_is_read_through_spacy(tmp_path):
    try:
        from spacy.tokens import Doc, DocBin
        from spacy.vocab import Vocab
    except ImportError:
        save(tmp_path / "test.spacy", b"x\x9c")
        with pytest.raises(InerdError, match="pip install spacy"):
            open_one(tmp_path)
    else:
        document = Doc(Vocab(), ["Mira", "left", "Oslo"], ents=["B-PER", "O", "B-LOC"])
        DocBin(docs=[document]).to_disk(tmp_path / "test.spacy")
        assert read(tmp_path) == (1, PAIR)


@pytest.mark.parametrize("encoding", ["latin-1", "utf-16", "utf-16-le"])
@pytest.mark.parametrize(
    ("suffix", "content"), [("txt", "José B-PER\nvino O\n"), ("jsonl", '{"tokens": ["José"], "tags": ["B-PER"]}\n')]
)
def test_another_encoding_is_refused_until_it_is_named(tmp_path, suffix, content, encoding):
    save(tmp_path / f"test.{suffix}", content.replace("José", "Jose" if "le" in encoding else "José").encode(encoding))
    with pytest.raises(InerdError, match="--encoding"):
        open_one(tmp_path)
    save(tmp_path / f"test.{suffix}", content.encode(encoding))
    assert read(tmp_path, encoding=encoding) == (1, [("José", "PER")])


def task(text, value):
    return {"data": {"text": text}, "annotations": [{"result": [{"type": "labels", "value": value}]}]}


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"text": "Notes\r\nDay one\r\nToday Mira flew", "label": [[20, 24, "PER"]]}, "reads 'y Mi'.*CRLF"),
        ({"text": "Mira flew to Oslo", "label": [[0, 1, "PER"], [3, 4, "LOC"]]}, "reads 'M'.*count words"),
        (task("/data/upload/1/note.txt", marked(0, 4, "PER")), "holds the address"),
        (
            task("<p>Mira</p>", marked("/p[1]/text()[1]", "/p[1]/text()[1]", "PER", startOffset=0, endOffset=4)),
            "HTML page",
        ),
        ({"id": 1, "text": "Mira left"}, "found the fields"),
    ],
)
def test_offsets_that_cannot_be_right_are_refused_with_their_cause(tmp_path, row, message):
    save(tmp_path / "test.jsonl", json_lines([row]))
    with pytest.raises(InerdError, match=message):
        open_one(tmp_path)


def test_texts_that_nobody_has_labelled_yet_are_not_learnt_as_empty(tmp_path):
    done = [{"id": day, "text": f"Mira left on day {day}", "label": [[0, 4, "PER"]]} for day in range(30)]
    waiting = [{"id": 30 + day, "text": f"Kofi left on day {day}", "label": []} for day in range(30)]
    save(tmp_path / "test.jsonl", json_lines(done + waiting))
    with pytest.raises(InerdError, match="the last 30 texts have no span"):
        open_one(tmp_path)
    save(tmp_path / "test.jsonl", json_lines([row for pair in zip(done, waiting, strict=True) for row in pair]))
    assert read(tmp_path) == (60, [("Mira", "PER")] * 30)
