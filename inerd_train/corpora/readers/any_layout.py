"""One way in for every labelled file, built in or the user's own."""

from collections import Counter
from collections.abc import Iterator
from itertools import accumulate, pairwise
from pathlib import Path

from inerd_train.corpora.corpus import Span
from inerd_train.corpora.readers import marked_text
from inerd_train.corpora.readers.conll_u import TAG_IN_MISC, read_conllu
from inerd_train.corpora.readers.marked_text import Mark, RowError
from inerd_train.corpora.readers.row_fields import RowReader
from inerd_train.corpora.readers.standoff import PUBTATOR_TEXT, brat_rows, docbin_rows, pubtator_rows
from inerd_train.corpora.readers.tags import Record, Rules, TagReader
from inerd_train.corpora.readers.token_lines import read_token_lines
from inerd_train.runtime.errors import InerdError
from inerd_train.text.lines import fault, format_suffix, numbered_lines, open_bytes
from inerd_train.text.rows import json_rows, parquet_rows


def read_records(path: Path, rules: Rules, notes: Counter[str] | None = None) -> Iterator[Record]:
    """The sentences of a file. `notes` counts whatever is left out, for the caller to report."""
    notes = Counter() if notes is None else notes
    for record in _records(path, rules, notes):
        if not all(record.words):
            record = _without_blank_words(path, record, notes)
        if record.words:
            yield record


def _records(path: Path, rules: Rules, notes: Counter[str]) -> Iterator[Record]:
    rows, suffix = RowReader(path, rules, notes), format_suffix(path)
    with open_bytes(path) as stream:
        magic = stream.read(5)
    if magic.startswith(b"PK\x03\x04"):
        raise InerdError(f"{path} is a zip archive or a workbook. Unpack it, or save the sheet as CSV.")
    if suffix == ".parquet" or magic == b"PAR1\x15":
        return rows.read(*parquet_rows(path))
    if suffix in (".ann", ".spacy"):
        return rows.read({}, brat_rows(path, rules.encoding, notes) if suffix == ".ann" else docbin_rows(path))
    with open_bytes(path, rules.encoding) as stream:
        start = stream.read(2**14).decode("utf-8-sig", "replace").replace("\r", "\n").lstrip()
    if suffix in (".json", ".jsonl", ".ndjson") or start.startswith(('{"', '[{"')):
        return rows.read({}, json_rows(path, rules.encoding))
    lines, tag_reader = numbered_lines(path, rules.encoding), TagReader(path, rules.tag_names)
    if PUBTATOR_TEXT.match(start):
        return rows.read({}, pubtator_rows(path, lines))
    if found := TAG_IN_MISC.search(start):
        return read_conllu(path, lines, found[1], tag_reader)
    return (_with_ordered_spans(path, record, rules, notes) for record in read_token_lines(path, lines, tag_reader))


def _with_ordered_spans(path: Path, record: Record, rules: Rules, notes: Counter[str]) -> Record:
    """Several columns of tags give spans that overlap."""
    if all(first.end <= second.start for first, second in pairwise(record.spans)):
        return record
    try:
        marks = marked_text.in_order((Mark(*span) for span in record.spans), rules.overlaps, notes)
    except RowError as error:
        raise fault(path, record.line, str(error)) from None
    return record._replace(spans=[Span(*mark[:3]) for mark in marks])


def _without_blank_words(path: Path, record: Record, notes: Counter[str]) -> Record:
    place = list(accumulate(map(bool, record.words), initial=0))
    spans = [Span(place[start], place[end], label) for start, end, label in record.spans]
    if blank := next((span for span in spans if span.start == span.end), None):
        raise fault(path, record.line, f"this sentence has an entity ({blank.type}) whose word is empty.")
    notes["blank tokens left out"] += len(record.words) - place[-1]
    return record._replace(words=[word for word in record.words if word], spans=spans)
