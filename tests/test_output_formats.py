"""The formats that `inerd predict` converts its results to, and their way back in through our readers."""

import csv
import datetime
import decimal
import io
import json
import os
import signal
from collections import Counter
from itertools import pairwise
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from corpus_files import open_one
from hypothesis import given, settings
from hypothesis import strategies as st
from tagging import save_tagging_model

from inerd_train import Entity, InerdError, Tagger
from inerd_train.cli import main
from inerd_train.corpora.readers.any_layout import read_records
from inerd_train.corpora.readers.tags import Rules
from inerd_train.sequences.format import Format
from inerd_train.serving import annotations, destination, tables
from inerd_train.serving import tagging as job
from inerd_train.serving.documents import Document
from inerd_train.text.words import split_text

TEXTS = [
    "Ada moved to New York. She stayed there.",
    "",
    '😀😀 北京和上海 "Acme";\r\nleft New\u00a0York 👩\u200d🚒 for Rome.\u2028Zoe\u0308 stayed.\n\n# 1\tby @ada',
    "https://example.org/a",
    " \n",
    "=1+1 and -2",
]
TYPES = ["Person", "Organisation", "place name"]
NAMES = ["out.csv", "out.parquet", "out.conll", "out.label-studio.json", "out.doccano.jsonl"]
HEADER = ["document", "start", "end", "text", "type", "score"]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    types = {name: name.lower() for name in TYPES}
    return save_tagging_model(tmp_path_factory.mktemp("model"), types=types, format=Format(nested=True))


@pytest.fixture(scope="module")
def tagger(model):
    return Tagger.from_pretrained(model, precision="float32")


@pytest.fixture
def predict(model, tagger, capfdbinary, tmp_path, monkeypatch):
    """Run the command in a folder that holds rows.jsonl, and return what it prints."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(job.TaggingJob, "_load_tagger", lambda _: tagger)
    write_rows("rows.jsonl", [{"id": number, "text": text} for number, text in enumerate(TEXTS)])

    def run(*arguments):
        capfdbinary.readouterr()
        main(["predict", "--model", str(model), *arguments])
        return capfdbinary.readouterr().out

    return run


def write_rows(name, rows):
    Path(name).write_text("".join(json.dumps(row) + "\n" for row in rows))


def csv_rows(name, **options):
    with Path(name).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file, **options))


def table_rows(tagger, texts):
    """Without the scores."""
    return [
        [number, *entity[:4]]
        for number, entities in enumerate(tagger.tag(texts), 1)
        for entity in entities or [[None] * 4]
    ]


def read_back(path, notes=None):
    records = list(read_records(Path(path), Rules(), notes))
    assert not any(record.off_words for record in records)
    return [(record.words, sorted(map(tuple, record.spans))) for record in records]


def in_words(texts, found):
    sentences = []
    for text, entities in zip(texts, found, strict=True):
        for places in split_text(text):
            starts, ends = zip(*places, strict=True)
            spans = [(starts.index(e.start), ends.index(e.end) + 1, e.type) for e in entities if e.start in starts]
            sentences.append(([text[start:end] for start, end in places], sorted(spans)))
    return sentences


@pytest.mark.parametrize("name", ["out.csv", "out.tsv"])
def test_csv_has_a_row_for_each_entity_and_for_each_document_without_one(predict, tagger, name):
    predict("rows.jsonl", "--output", name)
    header, *rows = csv_rows(name, delimiter="\t" if name == "out.tsv" else ",")
    assert header == [*HEADER, "id"]
    assert {row[0] for row in rows} == set("123456")
    assert [[cell.removeprefix("'") for cell in row[:5] + row[6:]] for row in rows] == [
        ["" if cell is None else str(cell) for cell in (*row, row[0] - 1)] for row in table_rows(tagger, TEXTS)
    ]
    assert Path(name).read_bytes().startswith(b"\xef\xbb\xbf")


def test_in_a_spreadsheet_text_stays_text(predict):
    formulas = ["=A1", "+A1", "-A1", "@SUM(A1)", "\t=A1", "\rA1", " =A1", "-1+A1", "-1\n=A1"]
    write_rows("a.jsonl", [{"text": "Ada", "=name": cell} for cell in [*formulas, "-1.5", -2, "a=b"]])
    predict("a.jsonl", "--output", "out.csv")
    header, *rows = csv_rows("out.csv")
    assert header[-1] == "'=name"
    assert list(dict.fromkeys(row[-1] for row in rows)) == [*(f"'{cell}" for cell in formulas), "-1.5", "-2", "a=b"]
    tables.write_csv([(Document("@ada", {}), [Entity(0, 4, "@ada", "=PER", 0.5)])], table := io.BytesIO(), ",", "utf-8")
    assert table.getvalue().splitlines()[1] == b"""1,0,4,"'@ada","'=PER",0.5"""


def test_columns_that_come_late_or_clash_or_change_their_type_are_kept(predict):
    first = {"body": "", "type": "memo", "input_type": 1, "text": "x", "mixed": 1, "real": 1, "long": 2**60 + 1}
    second = {"body": "", "mixed": "\ud83d", "real": 0.5, "long": 0.5, "late": {"a": []}, "flag": True, "none": None}
    write_rows("a.jsonl", [first, second])
    for name in ("out.csv", "out.parquet"):
        predict("a.jsonl", "--text-column", "body", "--output", name)
    columns = pq.read_table("out.parquet").to_pydict()
    assert list(columns) == csv_rows("out.csv")[0]
    assert {name: values for name, values in columns.items() if name not in HEADER} == {
        "input_input_type": ["memo", None],
        "input_type": [1, None],
        "input_text": ["x", None],
        "mixed": ["1", r"\ud83d"],
        "real": [1.0, 0.5],
        "long": [str(2**60 + 1), "0.5"],
        "late": [None, '{"a": []}'],
        "flag": [None, True],
        "none": [None, None],
    }
    assert csv_rows("out.csv")[2][-3:] == ['{"a": []}', "true", ""]


@pytest.mark.parametrize("source", ["rows.jsonl", "a.parquet"])
def test_parquet_has_the_same_rows_over_many_row_groups(predict, tagger, monkeypatch, source):
    monkeypatch.setattr(tables, "ROW_GROUP_BYTES", 500)
    pq.write_table(pa.table({"id": range(len(TEXTS)), "text": TEXTS}), "a.parquet")
    predict(source, source, "--output", "out.parquet")
    rows = pq.read_table("out.parquet").drop_columns("score").to_pylist()
    assert [list(row.values()) for row in rows] == [[*row, (row[0] - 1) % 6] for row in table_rows(tagger, TEXTS * 2)]
    assert pq.ParquetFile("out.parquet").num_row_groups > 1


def test_parquet_columns_keep_their_types(predict):
    others = pa.table(
        {
            "day": [datetime.date(2020, 1, 2), None],
            "time": pa.array([1, 2], pa.timestamp("ns", "UTC")),
            "price": [decimal.Decimal("1.10"), None],
            "raw": [b"\xff", b""],
            "nested": [{"x": [1]}, None],
            "kind": pa.array(["a", "b"]).dictionary_encode(),
            "view": pa.array(["a", "b"], pa.string_view()),
        }
    )
    pq.write_table(others.append_column("Text", pa.array([None, ""])), "a.parquet")
    predict("a.parquet", "--output", "out.parquet")
    assert pq.read_table("out.parquet").drop_columns(HEADER).equals(others)


@pytest.mark.parametrize("name", NAMES[2:])
def test_our_readers_take_the_annotations_back(predict, tagger, name):
    columns = {"id": 1, "label": "spam", "tokens": ["a"], "Text": "other", "data": {"a": "b"}, "answer": "reject"}
    texts = TEXTS * 5 + [""] * 40
    write_rows("a.jsonl", [columns | {"text": text} for text in texts])
    predict("a.jsonl", "--output", name)
    wanted = in_words(texts, tagger.tag(texts))
    assert any(one[1] > other[0] for _, spans in wanted for one, other in pairwise(spans))
    assert "place name" in {span[2] for _, spans in wanted for span in spans}
    assert read_back(name) == wanted
    assert set(open_one(Path(name)).types) == {span[2] for _, spans in wanted for span in spans}


@st.composite
def tagged_documents(draw):
    words = ["Ada", "text", "tag", "O", "#", "😀", "北京", "👩\u200d🚒", '"', ",", "1", ". ", " ", "\r\n", "\n\n", "\t"]
    text, entities = " ".join(draw(st.lists(st.sampled_from(words), max_size=12))), []

    def mark(places, depth):
        while places and draw(st.integers(0, 3)):
            first = draw(st.integers(0, len(places) - 1))
            last = draw(st.integers(first, len(places) - 1))
            start, end = places[first][0], places[last][1]
            if (start, end) not in [entity[:2] for entity in entities]:
                entities.append(Entity(start, end, text[start:end], draw(st.sampled_from(TYPES)), 0.5))
                mark(places[first : last + 1] * (depth < 3), depth + 1)
            places = places[last + 1 :]

    for places in split_text(text):
        mark(places, 0)
    return Document(text, {}), entities


@settings(max_examples=100)
@given(st.lists(tagged_documents(), max_size=3))
def test_any_nested_entities_come_back_unchanged(tmp_path_factory, tagged):
    path = tmp_path_factory.getbasetemp() / "annotations"
    wanted = in_words([document.text for document, _ in tagged], [entities for _, entities in tagged])
    for suffix, write in [
        (".conll", lambda *given: annotations.write_conll(*given, cuts=())),
        (".json", annotations.write_label_studio),
        (".jsonl", annotations.write_doccano),
    ]:
        with path.with_suffix(suffix).open("wb") as stream:
            write(tagged, stream)
        assert read_back(path.with_suffix(suffix)) == wanted


def test_each_tool_gets_offsets_as_it_counts_them():
    tagged = [(Document("😀\r\nAda", {"id": 7}), [Entity(3, 6, "Ada", "PER", 0.5)])]
    annotations.write_label_studio(tagged, tasks := io.BytesIO())
    annotations.write_doccano(tagged, rows := io.BytesIO())
    value = {"start": 3, "end": 6, "text": "Ada", "labels": ["PER"]}
    result = [{"from_name": "label", "to_name": "text", "type": "labels", "value": value, "score": 0.5}]
    predicted = {"model_version": "inerd", "result": result, "score": 0.5}
    assert json.loads(tasks.getvalue()) == [{"data": {"id": 7, "text": "😀\r\nAda"}, "predictions": [predicted]}]
    row = json.loads(rows.getvalue())
    assert (row["label"], row["meta"]) == ([[4, 7, "PER"]], {"id": 7})


def test_unreviewed_tasks_of_an_exported_project_are_still_left_out(predict, tagger):
    predict("rows.jsonl", "--format", "label-studio", "--output", "tasks.json")
    read_back("tasks.json", notes := Counter())
    assert notes["texts carry a model's predictions, which nobody has reviewed"] == len(TEXTS)
    tasks = [task | {"id": n, "annotations": []} for n, task in enumerate(json.loads(Path("tasks.json").read_text()))]
    tasks[0]["annotations"] = tasks[0]["predictions"]
    Path("export.json").write_text(json.dumps(tasks))
    assert read_back("export.json", notes := Counter()) == in_words(TEXTS[:1], tagger.tag(TEXTS[:1]))
    assert notes["unlabelled or rejected tasks left out"] == len(TEXTS) - 1


def test_an_export_from_doccano_is_not_trained_on_in_silence(predict, tagger):
    predict("rows.jsonl", "--format", "doccano", "--output", "a.jsonl")
    rows = [json.loads(line) | {"id": 1} for line in Path("a.jsonl").read_text().splitlines()]
    write_rows("export.jsonl", rows)
    assert read_back("export.jsonl", notes := Counter()) == in_words(TEXTS, tagger.tag(TEXTS))
    assert notes["texts began as a model's predictions: export only those approved in doccano"] == len(TEXTS)
    write_rows("export.jsonl", rows[:1] * 20 + [rows[0] | {"label": []}] * 20)
    with pytest.raises(InerdError, match="seem not to be labelled yet"):
        read_back("export.jsonl")


@pytest.mark.parametrize("name", NAMES)
def test_standard_output_and_an_empty_input(predict, name):
    predict("rows.jsonl", "--output", name)
    format = name.split(".")[1]
    assert predict("rows.jsonl", "--format", format) == Path(name).read_bytes().removeprefix(b"\xef\xbb\xbf")
    Path("none.jsonl").touch()
    nothing = predict("none.jsonl", "--format", format)
    if format == "parquet":
        assert pq.read_table(io.BytesIO(nothing)).to_pydict() == {column: [] for column in HEADER}
    else:
        assert nothing.count(b"\n") == {"csv": 1, "label-studio": 2}.get(format, 0)


@pytest.mark.parametrize("name", NAMES)
def test_a_stopped_job_leaves_no_half_file_and_resumes(predict, name, monkeypatch):
    monkeypatch.setattr(job, "CHARACTERS_PER_ROUND", 1)
    predict("rows.jsonl", "--output", f"whole/{name}")
    tagged, tag = [], Tagger.tag
    monkeypatch.setattr(Tagger, "tag", lambda self, texts, *more: tagged.extend(texts) or tag(self, texts, *more))

    with monkeypatch.context() as patch:
        load = job.TaggingJob._load_tagger
        patch.setenv("INERD_REQUEUE_MARKER", "marker")
        patch.setattr(job.TaggingJob, "_load_tagger", lambda self: os.kill(os.getpid(), signal.SIGUSR1) or load(self))
        predict("rows.jsonl", "--output", f"out/{name}")
    signal.signal(signal.SIGUSR1, signal.SIG_DFL)
    assert Path("marker").exists()
    assert sorted(path.name for path in Path("out").iterdir()) == [f".{name}.partial.inerd", f"{name}.partial"]
    with Path(f"out/{name}.partial").open("a") as cut_short:
        cut_short.write('{"id": 1, "te')

    def full_disk(tagged, stream, **options):
        stream.write(b"half")
        raise OSError("No space left on device")

    with monkeypatch.context() as patch, pytest.raises(SystemExit, match="No space"):
        patch.setattr(destination, "write_" + name.split(".")[1].replace("-", "_"), full_disk)
        predict("rows.jsonl", "--output", f"out/{name}")
    assert not Path("out", name).exists()

    for _ in range(2):
        predict("rows.jsonl", "--output", f"out/{name}")
        assert Path("out", name).read_bytes() == Path("whole", name).read_bytes()
        assert sorted(path.name for path in Path("out").iterdir()) == [f".{name}.inerd", name]
    assert tagged == TEXTS


def test_a_finished_file_of_another_job_is_left_alone(predict):
    predict("rows.jsonl", "--output", "out.csv")
    before = Path("out.csv").read_bytes()
    for arguments, message in [(["rows.jsonl"], "other documents"), (["--threshold=0.5"], r"\(--threshold\)")]:
        with pytest.raises(SystemExit, match=message):
            predict("rows.jsonl", *arguments, "--output", "out.csv")
        assert Path("out.csv").read_bytes() == before
    Path("out.csv").write_text("my notes")
    with pytest.raises(SystemExit, match="has changed since it was written"):
        predict("rows.jsonl", "--output", "out.csv")
    assert Path("out.csv").read_text() == "my notes"
