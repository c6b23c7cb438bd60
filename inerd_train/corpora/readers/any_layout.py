"""One way in for every labelled file, built in or the user's own."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any, NamedTuple

from inerd_train.corpora.corpus import Sentence, Span
from inerd_train.corpora.readers import fields, marked_text
from inerd_train.corpora.readers.marked_text import Mark, RowError, first_field
from inerd_train.corpora.readers.tags import Record, TagReader
from inerd_train.corpora.readers.token_lines import read_token_lines
from inerd_train.runtime.errors import InerdError
from inerd_train.text.lines import fault, format_suffix, numbered_lines, open_bytes
from inerd_train.text.rows import Rows, json_rows, parquet_rows


class Rules(NamedTuple):
    tag_names: Sequence[str] = ()
    """The tag of each integer, unless the file names them itself."""
    tag_field: str | None = None
    """The field to prefer where rows have several kinds of tags."""
    overlaps: str = "keep"
    split_hyphens: bool = False


def read_records(path: Path, rules: Rules, notes: Counter[str] | None = None) -> Iterator[Record]:
    """The sentences of a file. `notes` counts whatever is left out, for the caller to report."""
    notes = Counter() if notes is None else notes
    for record in _records(path, rules, notes):
        if not all(record.words):
            record = _without_blank_words(path, record, notes)
        if record.words:
            yield record


def _records(path: Path, rules: Rules, notes: Counter[str]) -> Iterator[Record]:
    with open_bytes(path) as stream:
        start = stream.read(256).removeprefix(b"\xef\xbb\xbf")
    if start.startswith(b"PK\x03\x04"):
        raise InerdError(f"{path} is a zip archive or a workbook. Unpack it, or save the sheet as CSV.")
    if format_suffix(path) == ".parquet" or start.startswith(b"PAR1\x15"):
        return _RowReader(path, rules, notes).read(*parquet_rows(path))
    if format_suffix(path) in (".json", ".jsonl", ".ndjson") or start.lstrip().startswith((b'{"', b'[{"')):
        return _RowReader(path, rules, notes).read({}, json_rows(path))
    records = read_token_lines(path, numbered_lines(path), TagReader(path, rules.tag_names))
    return (_with_ordered_spans(path, record, rules, notes) for record in records)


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


class _RowReader:
    """Makes sentences of the rows of JSON or Parquet, whichever fields they have."""

    def __init__(self, path: Path, rules: Rules, notes: Counter[str]) -> None:
        self.path, self.rules, self.notes = path, rules, notes
        self.tag_readers: dict[str, TagReader] = {}
        self.class_labels: dict[str, list[str]] = {}

    def read(self, class_labels: dict[str, list[str]], rows: Rows) -> Iterator[Record]:
        self.class_labels = class_labels
        for number, (line, row) in enumerate(rows):
            try:
                row = _as_fields(row)
                named = first_field(row, fields.DOCUMENT_ID, str | int)
                words = first_field(row, f"{fields.WORD} sentence", list)
                # Prodigy lists tokens as objects, but its spans count characters.
                if words is not None and not (words and isinstance(words[0], dict)):
                    yield Record(*self._split_sentence(row, words, line), line, None if named is None else str(named))
                else:
                    for sentence in self._text_sentences(row):
                        yield Record(*sentence, line, number if named is None else str(named))
            except RowError as error:
                raise fault(self.path, line, str(error)) from None

    def _split_sentence(self, row: dict[str, Any], tokens: list[Any], line: int | str) -> Sentence:
        try:
            words = [token.strip() for token in tokens]
        except AttributeError:
            odd = next(token for token in tokens if not isinstance(token, str))
            raise RowError(f"the token {odd!r} is not text. Write every token as a string.") from None
        candidates = (self.rules.tag_field, *fields.matching(row, f"{fields.TAG} {fields.SPANS}"))
        field = next((name for name in candidates if name and isinstance(row.get(name), list)), None)
        if field is None:
            raise RowError(f"found tokens but no list of tags among {list(row)}. Name it 'tags' or 'ner_tags'.")
        tags = row[field]
        if isinstance(tags[0], list | dict) if tags else not fields.matching([field], fields.TAG):
            return Sentence(words, self._word_spans(row, words, tags))
        if len(tags) != len(words):
            raise RowError(f"{len(words)} tokens but {len(tags)} tags. Give each token one tag.")
        if field not in self.tag_readers:
            self.tag_readers[field] = TagReader(self.path, self.class_labels.get(field, self.rules.tag_names))
        return Sentence(words, self.tag_readers[field].spans(tags, [line] * len(tags)))

    def _word_spans(self, row: dict[str, Any], words: list[str], items: list[Any]) -> list[Span]:
        # Tools disagree on whether such offsets count words and include the end, so only our own layout is trusted.
        if items and ("gold" not in row or items is not row["gold"]):
            raise RowError("spans beside tokens could count words or characters. Give tags, or text without tokens.")
        marks = marked_text.parse_marks(items)
        marked_text.check_bounds(marks, len(words), "words")
        return [Span(*mark[:3]) for mark in marked_text.in_order(marks, self.rules.overlaps, self.notes)]

    def _text_sentences(self, row: dict[str, Any]) -> Iterator[Sentence]:
        text, marks = marked_text.label_studio_task(row) if isinstance(row.get("data"), dict) else _marked_text(row)
        if marks is None:
            self.notes["unlabelled or rejected tasks left out"] += 1
            return iter(())
        return marked_text.marked_sentences(text, marks, self.rules.overlaps, self.rules.split_hyphens, self.notes)


def _as_fields(row: Any) -> dict[str, Any]:
    match row:
        case dict():
            return row
        case [str(text), dict(annotations)]:
            return {**annotations, "text": text}
    raise RowError(f'{str(row)[:80]} is not a row such as {{"tokens": [...], "tags": [...]}}.')


def _marked_text(row: dict[str, Any]) -> tuple[str, list[Mark] | None]:
    text = first_field(row, fields.TEXT, str)
    lists = [row[name] for name in fields.matching(row, fields.SPANS) if isinstance(row[name], list)]
    # Label Studio's short export and Prodigy leave out the spans of a text that has none.
    was_labelled = row.get("annotation_id") or "answer" in row
    if text is None or not (lists or was_labelled or _has_null_spans(row)):
        raise RowError(
            f"found the fields {list(row)}. A row needs lists named 'tokens' and 'tags', "
            "or 'text' with a list named 'spans', 'entities' or 'label' (empty if it has no entity)."
        )
    if not lists and (unknown := next((name for name, value in row.items() if _holds_spans(value)), None)):
        lists = [row[unknown]]
    if row.get("answer", "accept") != "accept" and "_task_hash" in row:
        return text, None
    return text, marked_text.parse_marks(next(filter(None, lists), []))


def _has_null_spans(row: dict[str, Any]) -> bool:
    return any(row[name] is None for name in fields.matching(row, fields.SPANS))


def _holds_spans(value: Any) -> bool:
    """Label Studio's short export names the spans after the project's own control."""
    return isinstance(value, list) and any(isinstance(item, dict) and "labels" in item for item in value)
