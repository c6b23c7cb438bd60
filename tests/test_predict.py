import csv
import datetime
import fcntl
import gzip
import io
import json
import os
import pty
import shutil
import signal
import subprocess
import sys
import termios
from html.parser import HTMLParser
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from tagging import save_tagging_model

from inerd_train import Tagger
from inerd_train.cli import main
from inerd_train.serving import tagging as job
from inerd_train.text.words import LONGEST_PASSAGE

TEXTS = [
    "Ada moved to Paris.",
    "",
    'Smith\'s firm, "Acme";\r\nleft New\u00a0York 😀 for 北京.\u2028Zoe\u0308 stayed.',
    "<script>alert(1)</script> & <b>Rome</b>",
    "None",
]
ROWS = [{"id": str(number), "body": text} for number, text in enumerate(TEXTS)]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return save_tagging_model(tmp_path_factory.mktemp("model"))


@pytest.fixture(scope="module")
def tagger(model):
    return Tagger.from_pretrained(model, precision="float32")  # In bf16, a close call can depend on the batch.


@pytest.fixture
def predict(model, capfd, tmp_path, monkeypatch):
    """Run the command in a folder that holds rows.jsonl, and return what it prints."""
    monkeypatch.chdir(tmp_path)
    write_rows("rows.jsonl", [{"text": text} for text in TEXTS])

    def run(*arguments, stdin=b"", model=model):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BufferedReader(io.BytesIO(stdin))))
        capfd.readouterr()
        main(["predict", "--model", str(model), "--precision=float32", *arguments])
        return capfd.readouterr().out

    return run


def write_rows(name, rows):
    Path(name).write_text("".join(json.dumps(row) + "\n" for row in rows))


def records(output):
    """Without the scores, whose last digit depends on the batch."""
    rows = [json.loads(line) for line in output.splitlines()]
    for entity in (entity for row in rows for entity in row["entities"]):
        assert 0 <= entity.pop("score") <= 1
    return rows


def expected(tagger, texts, **options):
    keys = ("start", "end", "text", "type")
    return [
        {"text": text, "entities": [dict(zip(keys, entity, strict=False)) for entity in entities]}
        for text, entities in zip(texts, tagger.tag(texts, **options), strict=True)
    ]


@pytest.mark.parametrize("name", ["a.jsonl", "a.jsonl.gz", "a.csv", "a.tsv", "a.parquet"])
def test_tables_keep_their_order_and_other_columns(predict, tagger, name):
    if "jsonl" in name:
        write_rows(name, ROWS)
        if name.endswith(".gz"):
            Path(name).write_bytes(gzip.compress(Path(name).read_bytes()))
    elif name == "a.parquet":
        pq.write_table(pa.Table.from_pylist(ROWS), name)
    else:
        with Path(name).open("w", encoding="utf-8-sig", newline="") as file:
            file.write("Exported on Monday\r\n\r\n")
            writer = csv.writer(file, delimiter=";" if name == "a.csv" else "\t")
            writer.writerows([["id", "Body"], *(row.values() for row in ROWS), []])
    wanted = [{"id": str(number), **row} for number, row in enumerate(expected(tagger, TEXTS))]
    assert sum(len(row["entities"]) for row in wanted) > 3
    assert records(predict(name, "--text-column", "body")) == wanted


def test_text_files_and_standard_input(predict, tagger):
    Path("a.txt").write_bytes(TEXTS[2].encode("utf-8-sig"))
    Path("empty.txt").touch()
    first, second, third = expected(tagger, [TEXTS[2], TEXTS[0], ""])
    assert records(predict("a.txt", "-", "empty.txt", stdin=TEXTS[0].encode())) == [
        {"file": "a.txt", **first},
        second,
        {"file": "empty.txt", **third},
    ]
    assert records(predict(stdin=Path("rows.jsonl").read_bytes())) == expected(tagger, TEXTS)
    assert records(predict("--input-format", "lines", stdin=b"Ada left\r\n\r\nParis")) == expected(
        tagger, ["Ada left", "", "Paris"]
    )


def test_no_column_is_lost_and_all_are_valid_json(predict):
    columns = {"body": [None], "text": ["other"], "entities": [["gold"]], "input_entities": [1]}
    columns |= {"day": [datetime.date(2020, 1, 2)], "raw": [b"\xff"], "nested": [{"x": float("nan")}]}
    pq.write_table(pa.table(columns), "a.parquet")
    Path("a.csv").write_text("x,x,body,\n1,2, ,\n")
    write_rows("a.jsonl", [{"body": "", "half": "\ud83d"}])
    assert records(predict("a.parquet", "a.csv", "a.jsonl", "--text-column", "body")) == [
        {"text": "", "entities": [], "input_text": "other", "input_entities": 1, "input_input_entities": ["gold"]}
        | {"day": "2020-01-02", "raw": "/w==", "nested": {"x": None}},
        {"text": " ", "entities": [], "x": "1", "x (2)": "2"},
        {"text": "", "entities": [], "half": "\ud83d"},
    ]


@pytest.mark.parametrize(
    "arguments",
    [
        ["--types", "Person", "LOC", "rows.jsonl"],
        ["--types", "Person, LOC", "rows.jsonl"],
        ["rows.jsonl", "--types", "Person", "--types", "LOC"],
        ["--types=Person,LOC", "rows.jsonl"],
    ],
)
def test_types_and_threshold(predict, tagger, arguments):
    wanted = expected(tagger, TEXTS, types=["Person", "LOC"], threshold=0.05)
    assert any(row["entities"] for row in wanted)
    assert records(predict("--threshold", "0.05", *arguments)) == wanted


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.open, self.seen, self.texts, self.marks = [], set(), [], []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.open.append(tag)
        self.seen.add(tag)
        if tag == "p":
            self.texts.append("")

    def handle_endtag(self, tag):
        self.open.pop()

    def handle_data(self, data):
        if "p" in self.open:
            self.texts[-1] += data
        if "mark" in self.open:
            self.marks.append(data)


def test_in_the_page_text_stays_text(predict, tagger):
    write_rows("a.jsonl", [{"<img>": "<iframe>\n", "text": text} for text in TEXTS])
    predict("a.jsonl", "--output", "a.html")
    page = Page(Path("a.html").read_text())
    assert page.texts == TEXTS
    assert page.marks == [entity.text for entities in tagger.tag(TEXTS) for entity in entities]
    assert not page.seen & {"script", "b", "img", "iframe"}


@pytest.mark.parametrize("name", ["out.jsonl", "out.html"])
def test_a_job_killed_at_any_byte_resumes(predict, tagger, name, monkeypatch):
    monkeypatch.setattr(job, "CHARACTERS_PER_ROUND", 1)
    monkeypatch.setattr(job.TaggingJob, "_load_tagger", lambda _: tagger)
    assert predict("rows.jsonl", "--output", name) == ""
    whole = Path(name).read_bytes()
    line_ends = [number + 1 for number, byte in enumerate(whole) if byte == ord("\n")][-7:]
    for length in sorted({0, 5, *(end + step for end in line_ends for step in (-20, -1, 0, 3))}):
        Path(name).write_bytes(whole[:length])
        predict("rows.jsonl", "--output", name)
        assert Path(name).read_bytes() == whole


def test_finished_documents_are_not_tagged_again(predict, monkeypatch):
    predict("rows.jsonl", "--output", "out.jsonl")
    before = Path("out.jsonl").read_bytes()
    monkeypatch.delattr(Tagger, "tag")
    predict("rows.jsonl", "--output", "out.jsonl")
    assert Path("out.jsonl").read_bytes() == before


def test_slurms_warning_stops_the_job_after_a_round(predict, tagger, monkeypatch):
    def load_and_warn(_):
        os.kill(os.getpid(), signal.SIGUSR1)
        return tagger

    with monkeypatch.context() as patch:
        patch.setenv("INERD_REQUEUE_MARKER", "marker")
        patch.setattr(job, "CHARACTERS_PER_ROUND", 1)
        patch.setattr(job.TaggingJob, "_load_tagger", load_and_warn)
        predict("rows.jsonl", "--output", "out.jsonl")
    signal.signal(signal.SIGUSR1, signal.SIG_DFL)
    assert Path("marker").exists()
    assert len(records(Path("out.jsonl").read_text())) == 1
    predict("rows.jsonl", "--output", "out.jsonl")
    assert records(Path("out.jsonl").read_text()) == expected(tagger, TEXTS)


@pytest.mark.parametrize("name", ["out.jsonl", "out.html"])
def test_the_output_of_another_job_is_left_alone(predict, model, name):
    predict("rows.jsonl", "--output", name)
    before = Path(name).read_bytes()
    write_rows("changed.jsonl", [{"text": text.replace("Acme", "Apex")} for text in TEXTS])
    write_rows("shorter.jsonl", [{"text": text} for text in TEXTS[:2]])
    weights = shutil.copytree(model, Path("retrained")) / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:-4] + bytes(4))
    for arguments, other_model, message in [
        (["changed.jsonl"], model, "other documents than the input, from number 3"),
        (["shorter.jsonl"], model, "other documents than the input, from number 3"),
        (["rows.jsonl", "--types", "PER", "--threshold", "0.5"], model, r"\(--types, --threshold\)"),
        (["rows.jsonl"], "retrained", r"\(--model\)"),
    ]:
        with pytest.raises(SystemExit, match=message):
            predict(*arguments, "--output", name, model=other_model)
        assert Path(name).read_bytes() == before

    with Path(name).open() as held, pytest.raises(SystemExit, match="another job is writing"):
        fcntl.flock(held, fcntl.LOCK_EX)
        predict("rows.jsonl", "--output", name)

    Path(name).write_text("my notes")
    with pytest.raises(SystemExit, match="other documents"):
        predict("rows.jsonl", "--output", name)
    assert Path(name).read_text() == "my notes"


@pytest.mark.parametrize(
    ("arguments", "content", "message"),
    [
        ("a.txt", b"Ada\ncaf\xe9", "a.txt, line 2: this is not UTF-8"),
        ("a.jsonl", b'{"text": "a"}\n\n{"text": ', "a.jsonl, line 3: this is not valid JSON"),
        ("a.json", b'[{"text": "a"}, 1]', "record 2: this is not a JSON object"),
        ("a.jsonl", b'{"text": "a"}\n{"body": "a"}', "line 2: there is no 'text', only 'body'.*--text-column"),
        ("a.jsonl", b'{"text": ["a"]}', "line 1: 'text' holds .* not a text"),
        ("a.csv", b"id,body\n1,a", "no header with a column 'text'"),
        ("a.csv", b"id,text\n1,Paris, France", "line 2: 3 cells"),
        ("a.parquet", b"text", "cannot be read as Parquet"),
        ("a.dat --text-column body", b"id,body", "--input-format"),
        ("a.txt --output a.txt", b"Ada", "both an input and the output"),
        ("a.txt --output rows.jsonl", b"Ada", "rows.jsonl exists, and is not the output of a job"),
        ("a.txt --output out.csv --format jsonl", b"Ada", "out.csv would be misnamed"),
        ("a.txt --output out.csv.gz", b"Ada", "not packed"),
        ("a.jsonl --output out.csv", b'{"text": 1}', "not a text"),
        ("a.txt --output rows.jsonl --format doccano", b"Ada", "rows.jsonl exists, and is not the output of a job"),
        ("a.txt --types PER typo.txt", b"Ada", "typo.txt does not exist"),
        ("a.txt .", b"Ada", "is a folder"),
    ],
)
def test_faults_are_named_before_the_model_loads(predict, monkeypatch, arguments, content, message):
    monkeypatch.delattr(Tagger, "from_source")
    Path(arguments.split()[0]).write_bytes(content)
    before = {path: path.read_bytes() for path in Path().iterdir()}
    with pytest.raises(SystemExit, match=message):
        predict(*arguments.split())
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_a_pipeline_gets_only_results_and_needs_no_training_library(model, tagger):
    command = [
        sys.executable,
        "-X",
        "importtime",
        "-m",
        "inerd_train",
        "predict",
        "--precision=float32",
        "--model",
        model,
    ]
    run = subprocess.run(command, input=TEXTS[0], capture_output=True, text=True, check=True)
    assert records(run.stdout) == expected(tagger, TEXTS[:1])
    assert not {line.split("|")[-1].strip() for line in run.stderr.splitlines()} & {"deepspeed", "wandb"}


def test_two_ranks_share_documents_and_the_parts_of_a_long_one(model, tagger, tmp_path, free_port):
    padded = [f"Ada left Paris in {year}." + " " * 500 for year in range(3 * LONGEST_PASSAGE // 500)]
    texts = [*TEXTS, "".join(padded), *TEXTS]
    write_rows(tmp_path / "a.jsonl", [{"text": text} for text in texts])
    launcher = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", f"--master-port={free_port}"]
    command = [*launcher, "-m", "inerd_train", "predict", "--precision=float32", "--model", model, tmp_path / "a.jsonl"]
    run = subprocess.run(command, stdout=subprocess.PIPE, check=True, timeout=300)
    assert records(run.stdout) == expected(tagger, texts)


@pytest.mark.parametrize(
    ("name", "content", "texts"),
    [
        (
            "a.tsv",
            'id\ttext\n1\t"Ada left\n2\tTom came\n3\tEve said "no"\n4\tBye\n',
            ['"Ada left', "Tom came", 'Eve said "no"', "Bye"],
        ),
        ("a.tsv", 'text\n"Help", a song\n', ['"Help", a song']),
        ("a.tsv", 'id\ttext\n1\t"Ada said ""no""\nand left"\n', ['Ada said "no"\nand left']),
        ("a.tsv", 'text\n"Ada\nleft"\nBye\n', ["Ada\nleft", "Bye"]),
        ("a.json", '[\n {"text": "Ada left"}\n]', ["Ada left"]),
    ],
)
def test_quotes_and_arrays_lose_no_document(predict, name, content, texts):
    Path(name).write_text(content)
    assert [json.loads(line)["text"] for line in predict(name).splitlines()] == texts


def test_a_data_row_is_never_taken_for_the_header(predict, capfd):
    Path("chat.csv").write_text("Ada left for Paris today\nTom came\n")
    with pytest.raises(SystemExit) as refusal:
        predict("chat.csv")
    assert "text" in str(refusal.value) + capfd.readouterr().err


def test_an_older_encoding_can_be_named(predict):
    Path("old.txt").write_bytes("Zoë left Málaga.".encode("latin-1"))
    assert json.loads(predict("old.txt", "--encoding", "latin-1"))["text"] == "Zoë left Málaga."


def test_on_a_terminal_no_progress_bar_is_left_beside_the_results(model):
    screen, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, 80))
    command = [sys.executable, "-m", "inerd_train", "predict", f"--model={model}"]
    subprocess.run(command, input=b"Ada left.", stdout=terminal, stderr=terminal, check=True)
    lines = os.read(screen, 2**16).decode().split("\r\n")
    shown = [line.rpartition("\r")[2].strip() for line in lines]
    assert [json.loads(line)["text"] for line in shown if line] == ["Ada left."]
