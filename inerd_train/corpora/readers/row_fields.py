"""Rows of JSON or Parquet as sentences, whichever tool's fields they have."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from inerd_train.corpora.corpus import Sentence, Span
from inerd_train.corpora.readers import fields, marked_text, mentions
from inerd_train.corpora.readers.marked_text import Mark, RowError, first_field
from inerd_train.corpora.readers.tags import OffWords, Record, Rules, TagReader
from inerd_train.runtime.errors import InerdError
from inerd_train.text.lines import fault
from inerd_train.text.rows import Rows

# More spans than this that cut words at arbitrary letters show that the offsets count something else.
STRAY_SHARE = 0.1
# A last run of texts without spans is taken for unfinished work if its chance is less than this.
UNFINISHED_CHANCE = 1e-9
_ADDRESS = re.compile(r"(/data/|(https?|s3|gs|azure-blob)://)\S+")


class RowReader:
    """Makes sentences of the rows of JSON or Parquet, whichever fields they have."""

    def __init__(self, path: Path, rules: Rules, notes: Counter[str]) -> None:
        self.path, self.rules, self.notes = path, rules, notes
        self.tag_readers: dict[str, TagReader] = {}
        self.class_labels: dict[str, list[str]] = {}
        self.tasks: dict[str, int] = {}
        """For each task of Label Studio's short export, a hash of its spans."""
        self.bare: list[tuple[int | str, list[str]]] = []
        """The place and fields of rows that have an id and a text, and no sign of spans."""
        self.spans = self.stray_spans = 0
        self.first_stray: tuple[int | str, str] = (0, "")
        self.texts = self.marked_texts = self.last_marked = 0
        """Counts of rows as doccano writes them, and the number of the last that has a span."""

    def read(self, class_labels: dict[str, list[str]], rows: Rows) -> Iterator[Record]:
        self.class_labels = class_labels
        for number, (line, row) in enumerate(rows):
            try:
                row = _as_fields(row)
                named = first_field(row, fields.DOCUMENT_ID, str | int)
                words = first_field(row, f"{fields.WORD} tokenizedtext sentence", list)
                # Prodigy lists tokens as objects, but its spans count characters.
                if words is not None and not (words and isinstance(words[0], dict)):
                    yield Record(*self._split_sentence(row, words, line), line, None if named is None else str(named))
                else:
                    for sentence, off_words in self._text_sentences(row, line):
                        yield Record(*sentence, line, number if named is None else str(named), off_words)
            except RowError as error:
                raise fault(self.path, line, str(error)) from None
        if self.bare and not self.tasks:
            raise fault(self.path, self.bare[0][0], _unknown_fields(self.bare[0][1]))
        if self.stray_spans > STRAY_SHARE * self.spans:
            cause = f"{self.first_stray[1]} Of {self.spans:,} spans, {self.stray_spans:,} cut words like that."
            raise fault(self.path, self.first_stray[0], cause)
        self._refuse_unfinished()

    def _refuse_unfinished(self) -> None:
        """doccano exports a text that nobody has read yet as one with no entity."""
        empty, earlier_share = self.texts - self.last_marked, 1 - self.marked_texts / (self.last_marked + 1)
        if empty >= 20 and earlier_share**empty < UNFINISHED_CHANCE and not self.rules.first_rules:
            raise InerdError(
                f"{self.path}: the last {empty:,} texts have no span, and seem not to be labelled yet. Export only "
                "finished texts. If these truly have no entity, mix them among the others."
            )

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
        # Tools disagree on whether such offsets count words and include the end, so only known layouts are trusted.
        is_gliner = "tokenized_text" in row
        if items and not is_gliner and items is not row.get("gold"):
            raise RowError("spans beside tokens could count words or characters. Give tags, or text without tokens.")
        marks = [mark._replace(end=mark.end + is_gliner) for mark in marked_text.parse_marks(items)]
        marked_text.check_bounds(marks, len(words), "words")
        return [Span(*mark[:3]) for mark in marked_text.in_order(marks, self.rules.overlaps, self.notes)]

    def _text_sentences(self, row: dict[str, Any], line: int | str) -> Iterable[tuple[Sentence, list[OffWords]]]:
        is_task = isinstance(row.get("data"), dict)
        text, marks = marked_text.label_studio_task(row) if is_task else self._marked_text(row, line)
        if marks is None:
            self.notes[
                "malformed rows left out" if mentions.quotes_mentions(row) else "unlabelled or rejected tasks left out"
            ] += 1
            return ()
        is_stamped = marked_text.DOCCANO_STAMP.items() <= row.items()
        if marked_text.is_pre_annotation(row) or (is_stamped and "id" not in row):
            self.notes["texts carry a model's predictions, which nobody has reviewed"] += 1
        elif is_stamped:
            self.notes["texts began as a model's predictions: export only those approved in doccano"] += 1
        elif _ADDRESS.fullmatch(text) and (is_task or "annotation_id" in row):
            raise RowError(f"the task holds the address {text!r:.80}, not its text. Put each file's text in its place.")
        if "annotation_id" in row and self._is_repeat(row, text, marks):
            self.notes["equal annotations of one task read once"] += 1
            return ()
        marks = marked_text.checked_marks(text, marks, self.rules.overlaps, self.notes, is_stamped)
        if "id" in row and "annotation_id" not in row and not is_task:
            self.texts, self.marked_texts = self.texts + 1, self.marked_texts + bool(marks)
            self.last_marked = self.texts if marks else self.last_marked
        strays = [mark for mark in marks if marked_text.is_stray(text, mark)]
        if strays and not self.stray_spans:
            self.first_stray = line, marked_text.about_stray(text, strays[0], marks)
        self.spans, self.stray_spans = self.spans + len(marks), self.stray_spans + len(strays)
        return marked_text.marked_sentences(text, marks, self.rules, self.notes)

    def _is_repeat(self, row: dict[str, Any], text: str, marks: list[Mark]) -> bool:
        """Label Studio's short export has a row for each annotation of a task."""
        task, spans = f"{row.get('id')} {hash(text)}", hash(frozenset(marks))
        is_repeat = task in self.tasks and "id" in row
        if self.tasks.setdefault(task, spans) != spans and is_repeat:
            raise RowError(f"task {row['id']} has annotations that differ. Keep one.")
        return is_repeat

    def _marked_text(self, row: dict[str, Any], line: int | str) -> tuple[str, list[Mark] | None]:
        text, names = first_field(row, fields.TEXT, str), fields.matching(row, fields.SPANS)
        if not names and mentions.quotes_mentions(row):
            return mentions.mention_marks(row, self.notes)
        lists = [row[name] for name in names if isinstance(row[name], list)]
        # Label Studio's short export and Prodigy leave out the spans of a text that has none.
        was_labelled = "annotation_id" in row or "answer" in row or any(row[name] is None for name in names)
        if text is not None and not (lists or was_labelled) and "id" in row:
            self.bare.append((line, list(row) if not self.bare else []))  # Unlabelled, if the file is such an export.
            return text, None
        if text is None or not (lists or was_labelled):
            raise RowError(_unknown_fields(list(row)))
        if row.get("answer", "accept") != "accept" and "_task_hash" in row:
            return text, None
        # The short export names a list after each of the project's controls.
        items = [item for value in row.values() if _holds_spans(value) for item in value] or next(
            filter(None, lists), []
        )
        return text, marked_text.parse_marks(
            [i for i in items if not isinstance(i, dict) or i.get("answer", "accept") == "accept"]
        )


def _as_fields(row: Any) -> dict[str, Any]:
    match row:
        case dict():
            return row
        case [str(text), dict(annotations)]:
            return {**annotations, "text": text}
    raise RowError(f'{str(row)[:80]} is not a row such as {{"tokens": [...], "tags": [...]}}.')


def _unknown_fields(names: list[str]) -> str:
    return (
        f"found the fields {names}. A row needs lists named 'tokens' and 'tags', "
        "or 'text' with a list named 'spans', 'entities' or 'label' (empty if it has no entity)."
    )


def _holds_spans(value: Any) -> bool:
    return isinstance(value, list) and any(isinstance(item, dict) and "labels" in item for item in value)
