"""Writes sentences in every format that the readers take."""

import csv
import io
import json

from inerd_train.corpora.corpus import Sentence, Span
from inerd_train.corpora.opening import open_corpora

SENTENCES = [
    Sentence(
        ["Ada", "Byron", "met", "Tom", "in", "Paris", "."], [Span(0, 2, "PER"), Span(3, 4, "PER"), Span(5, 6, "LOC")]
    ),
    Sentence(["None", "of", "it", "said", '"', "NA", '"', ",", "or", ";", "."], []),
    Sentence(["We", "saw", "Zoë", "at", "#Acme", "Tools", "Ltd", "😀", "!"], [Span(2, 3, "PER"), Span(4, 7, "ORG")]),
]


def tags_of(sentence, scheme="IOB2"):
    single, first, inside, last = {"IOB2": "BBII", "IOB1": "IIII", "BIOES": "SBIE", "BILOU": "UBIL", "IO": [""] * 4}[
        scheme
    ]
    tags = ["O"] * len(sentence.words)
    before = None
    for start, end, label in sentence.spans:
        positions = [single] if end - start == 1 else [first, *[inside] * (end - start - 2), last]
        if scheme == "IOB1" and before == (start, label):
            positions[0] = "B"
        tags[start:end] = [f"{position}-{label}" if position else label for position in positions]
        before = (end, label)
    return tags


def columns(sentences, scheme="IOB2", line="{word} {tag}"):
    return "".join(
        "".join(
            line.format(word=word, tag=tag, number=number) + "\n"
            for number, (word, tag) in enumerate(zip(sentence.words, tags_of(sentence, scheme), strict=True), 1)
        )
        + "\n"
        for sentence in sentences
    )


def table(sentences, delimiter=","):
    text = io.StringIO()
    writer = csv.writer(text, delimiter=delimiter, lineterminator="\n")
    writer.writerow(["sentence_id", "token", "tag"])
    for number, sentence in enumerate(sentences):
        writer.writerows([number, word, tag] for word, tag in zip(sentence.words, tags_of(sentence), strict=True))
    return text.getvalue()


def json_lines(rows):
    return "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)


def token_rows(sentences):
    return [{"tokens": sentence.words, "ner_tags": tags_of(sentence)} for sentence in sentences]


def marked(sentence):
    """The text, and (start, end, label) in characters."""

    def length(count):
        return len(" ".join(sentence.words[:count]))

    marks = [[length(start) + (start > 0), length(end), label] for start, end, label in sentence.spans]
    return " ".join(sentence.words), marks


def task(text, *annotations):
    """A Label Studio task with a list of (start, end, label) for each annotation."""

    def result(start, end, label):
        return {"type": "labels", "value": {"start": start, "end": end, "text": text[start:end], "labels": [label]}}

    return {"data": {"text": text}, "annotations": [{"result": [result(*m) for m in marks]} for marks in annotations]}


def parquet(rows, class_labels=None):
    import pyarrow
    import pyarrow.parquet

    features = {
        name: {"feature": {"names": names, "_type": "ClassLabel"}, "_type": "List"}
        for name, names in (class_labels or {}).items()
    }
    metadata = {"huggingface": json.dumps({"info": {"features": features}})} if features else None
    stream = io.BytesIO()
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows, metadata=metadata), stream)
    return stream.getvalue()


def numbered_parquet(sentences, others=()):
    names = sorted({"O"} | {tag for sentence in (*sentences, *others) for tag in tags_of(sentence)})
    rows = [{"tokens": each.words, "ner_tags": [names.index(tag) for tag in tags_of(each)]} for each in sentences]
    return parquet(rows, {"ner_tags": names})


def _marked_rows(row):
    return lambda sentences: json_lines(row(*marked(sentence)) for sentence in sentences)


WORD_FORMATS = {
    "iob2.conll": columns,
    "iob1.txt": lambda sentences: columns(sentences, "IOB1", "{word} NN I-NP {tag}"),
    "bioes.tsv": lambda sentences: columns(sentences, "BIOES", "{word}\t{tag}"),
    "bilou.txt": lambda sentences: columns(sentences, "BILOU", "{number}\t{word}\t{tag}\tnote"),
    "header.tsv": lambda sentences: "word\tlabel\n" + columns(sentences, line="{word}\t{tag}"),
    "commas.csv": table,
    "semicolons.csv": lambda sentences: table(sentences, ";"),
    "spreadsheet.tsv": lambda sentences: table(sentences, "\t"),
    "lines.jsonl": lambda sentences: json_lines(token_rows(sentences)),
    "array.json": lambda sentences: json.dumps(token_rows(sentences), indent=2),
    "predictions.jsonl": lambda sentences: json_lines(
        {"tokens": words, "gold": [span._asdict() for span in spans], "predicted": []} for words, spans in sentences
    ),
    "strings.parquet": lambda sentences: parquet(token_rows(sentences)),
    "classes.parquet": numbered_parquet,
}
TEXT_FORMATS = {
    "doccano.jsonl": _marked_rows(lambda text, marks: {"id": 1, "text": text, "label": marks, "Comments": []}),
    "relations.jsonl": _marked_rows(
        lambda text, marks: {
            "text": text,
            "entities": [{"label": label, "start_offset": start, "end_offset": end} for start, end, label in marks],
        }
    ),
    "spacy.jsonl": _marked_rows(lambda text, marks: [text, {"entities": marks}]),
    "short.jsonl": _marked_rows(
        lambda text, marks: (
            {"text": text, "annotation_id": 1}
            | (
                {"names": [{"start": start, "end": end, "labels": [label]} for start, end, label in marks]}
                if marks
                else {}
            )
        )
    ),
    "studio.json": lambda sentences: json.dumps([task(*marked(sentence)) for sentence in sentences]),
}
FORMATS = WORD_FORMATS | TEXT_FORMATS


def save(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def open_one(path, **options):
    return open_corpora([str(path)], **options)[0]


def read_back(folder, name, content, **options):
    """The sentences of a file, read as a folder's test split."""
    save(folder / f"test.{name}", content)
    return list(open_one(folder, **options).splits["test"].read())
