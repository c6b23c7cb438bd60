"""Rows that give entities as offsets: exports of doccano, Label Studio, Prodigy and spaCy, and our own output."""

import re
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import accumulate, chain, pairwise
from types import UnionType
from typing import Any, NamedTuple

from inerd_train.corpora.corpus import Sentence, Span
from inerd_train.corpora.first_rules import sentences_around
from inerd_train.corpora.readers import fields
from inerd_train.corpora.readers.tags import OffWords, Rules
from inerd_train.text.words import cut_needed, split_text

_INNER_HYPHEN = re.compile(r"(?<=\w)[-\u2010\u2011]\w")

# What marks the pre-annotations of `inerd predict`. doccano keeps the stamp, and exports it again.
MODEL_VERSION = "inerd"
DOCCANO_STAMP = {"pre_annotated_by": "inerd, with offsets in UTF-16"}


class RowError(Exception):
    """A fault in one row. The caller knows the file and the line."""


class Mark(NamedTuple):
    start: int
    end: int
    label: str
    mention: str | None = None

    def __str__(self) -> str:
        return f"{self.label} {self.start}-{self.end}"


def first_field(row: dict[str, Any], wanted: str, kind: type | UnionType) -> Any:
    return next((row[name] for name in fields.matching(row, wanted) if isinstance(row[name], kind)), None)


def parse_marks(items: list[Any]) -> list[Mark]:
    return [_mark(item) for item in items]


def _mark(item: Any) -> Mark:
    start = end = label = mention = None
    if isinstance(item, list) and len(item) >= 3:
        start, end, label = item[:3]
    elif isinstance(item, dict):
        start, end, label = (first_field(item, names, object) for names in (fields.START, fields.END, fields.LABEL))
        mention = first_field(item, "text", str)
    if isinstance(item, dict) and str(item.get("start")).startswith("/"):
        raise RowError("the spans are places in an HTML page. Label the plain text, with Label Studio's Text tag.")
    if isinstance(label, list) and len(label) == 1:
        label = label[0]
    if isinstance(label, list) and label:
        raise RowError(f"the span {start}-{end} has several labels, {label}. Keep one.")
    if not (_is_offset(start) and _is_offset(end) and isinstance(label, str) and label.strip()):
        raise RowError(f'{str(item)[:120]} is not a span. Write it as [0, 3, "PER"]: start, end and the label\'s name.')
    return Mark(int(float(start)), int(float(end)), label.strip(), mention)  # type: ignore[arg-type]


def _is_offset(value: Any) -> bool:
    return str(value).removeprefix("-").removesuffix(".0").isdecimal()


def is_pre_annotation(task: dict[str, Any]) -> bool:
    """A task as `inerd predict` wrote it. One that Label Studio exports has an id and a list of annotations."""
    match task:
        case {"predictions": [{"model_version": version}]}:
            return version == MODEL_VERSION and task.keys() == {"data", "predictions"}
    return False


def label_studio_task(task: dict[str, Any]) -> tuple[str, list[Mark] | None]:
    """A task's text and marks. A task that was skipped or never labelled has none, which is not the same as []."""
    texts = [value for value in task["data"].values() if isinstance(value, str)]
    text = texts[0] if len(texts) == 1 else first_field(task["data"], fields.TEXT, str)
    if text is None:
        raise RowError(f"cannot tell which of the task's data {list(task['data'])} is the text. Name it 'text'.")
    try:
        given = task["predictions"] if is_pre_annotation(task) else task.get("annotations")
        done = [each for each in given or [] if not each.get("was_cancelled")]
        done = [each for each in done if each.get("ground_truth")] or done
        results = [[item["value"] for item in each["result"] if _marks_text(item)] for each in done]
    except (AttributeError, KeyError, TypeError):
        raise RowError("the annotations are not as Label Studio writes them. Export the project as JSON.") from None
    versions = {frozenset(parse_marks(result)) for result in results}
    if len(versions) > 1:
        raise RowError(f"the task has {len(done)} annotations that differ. Keep one, or mark one as ground truth.")
    return text, list(versions.pop()) if versions else None


def _marks_text(item: dict[str, Any]) -> bool:
    """Not a relation, a class of the whole text, or a remark on a span."""
    return "start" in item.get("value", {}) and item.get("type") not in ("choices", "textarea", "rating", "number")


def check_bounds(marks: list[Mark], length: int, unit: str) -> None:
    for mark in marks:
        if mark.start >= mark.end:
            raise RowError(f"the span {mark} is empty. Its end is exclusive and must come after its start.")
        if mark.start < 0 or mark.end > length:
            raise RowError(f"the span {mark} lies outside the text, which has {length} {unit}.")


def in_order(marks: Iterable[Mark], overlaps: str, notes: Counter[str]) -> list[Mark]:
    """By start, and outer before inner, under the rule of `--overlaps`. The same span given twice is one span."""
    marks = sorted({Mark(*mark[:3]) for mark in marks}, key=lambda mark: (mark.start, -mark.end, mark.label))
    clashes = [(one, other) for one, other in pairwise(marks) if other.start < one.end]
    if not clashes:
        return marks
    if overlaps != "longest":
        for one, other in clashes:
            if overlaps == "error" or one[:2] == other[:2]:
                cause = "overlap" if overlaps == "error" else "give the same words two labels"
                raise RowError(f"the spans {one} and {other} {cause}. Keep one, or pass --overlaps longest.")
        notes["entities start inside the one before, and are kept"] += len(clashes)
        return marks
    taken = bytearray(max(mark.end for mark in marks))
    kept = []
    for mark in sorted(marks, key=lambda mark: mark.start - mark.end):
        if taken.find(1, mark.start, mark.end) < 0:
            taken[mark.start : mark.end] = b"\1" * (mark.end - mark.start)
            kept.append(mark)
    notes["overlapping spans dropped"] += len(marks) - len(kept)
    return sorted(kept)


def _from_utf16(text: str, marks: list[Mark]) -> list[Mark]:
    if text.isascii():
        return marks
    units = list(accumulate((1 + (character > "\uffff") for character in text), initial=0))
    return [mark._replace(start=bisect_left(units, mark.start), end=bisect_left(units, mark.end)) for mark in marks]


def _in_characters(text: str, marks: list[Mark]) -> list[Mark]:
    """Tools in a browser count an emoji as two. Marks show that by what they quote, or by cutting words."""

    def misquoted(marks: list[Mark]) -> list[Mark]:
        # Label Studio quotes a line break as a backslash and an n.
        def plain(mention: str) -> list[str]:
            return mention.replace("\\n", " ").split()

        return [m for m in marks if m.mention is not None and plain(m.mention) != plain(text[m.start : m.end])]

    def misfits(marks: list[Mark]) -> int:
        """Edges that lie in a word or take in a space."""
        wrong = (m.end > len(text) or text[m.start : m.end] != text[m.start : m.end].strip() for m in marks)
        return sum(wrong) + sum(_in_word(text, edge) for mark in marks for edge in mark[:2])

    wrong, has_emoji = misquoted(marks), not text.isascii() and max(text) > "\uffff"
    if not wrong and not has_emoji:
        return marks
    moved = _from_utf16(text, marks)
    if not wrong:
        is_possible = not misquoted(moved) and all(text[mark.start : mark.end].strip() for mark in moved)
        return moved if is_possible and misfits(moved) < misfits(marks) else marks
    if misquoted(moved):
        mark = wrong[0]
        found = text[mark.start : mark.end][:80]
        raise RowError(f"the span {mark} quotes {mark.mention!r}, but the text there is {found!r}. Mend the offsets.")
    return moved


def _in_word(text: str, edge: int) -> bool:
    """Between two letters of a script that has capitals, and so spaces. "anIL2" may be parted at its capital."""
    return 0 < edge < len(text) and (text[edge - 1].islower() or text[edge - 1].isupper()) and text[edge].islower()


def checked_marks(text: str, marks: list[Mark], overlaps: str, notes: Counter[str], is_utf16: bool) -> list[Mark]:
    marks = _from_utf16(text, marks) if is_utf16 else _in_characters(text, marks)
    check_bounds(marks, len(text), "characters")
    return in_order([_trimmed(text, mark) for mark in marks], overlaps, notes)


def is_stray(text: str, mark: Mark) -> bool:
    """Whether a span cuts words as no stem, affix or part of a compound would."""
    starts_in, ends_in, mention = _in_word(text, mark.start), _in_word(text, mark.end), text[mark.start : mark.end]
    return (starts_in and (ends_in or len(mention.split()) > 1)) or ((starts_in or ends_in) and len(mention) == 1)


def about_stray(text: str, stray: Mark, marks: list[Mark]) -> str:
    cause = "The text may have changed since it was labelled."
    if max(mark.end for mark in marks) <= len(text.split()) + 1:
        cause = "The offsets seem to count words, and must count characters."
    elif "\r\n" in text[: stray.end]:
        cause = "The offsets seem to count a line end (CRLF) as one character: save the texts with LF."
    elif not text.isascii():
        cause = "The offsets may count bytes, and must count characters."
    return f"the span {stray} reads {text[stray.start : stray.end]!r:.60}. {cause}"


def marked_sentences(
    text: str, marks: list[Mark], rules: Rules, notes: Counter[str]
) -> Iterator[tuple[Sentence, list[OffWords]]]:
    """The text is cut as tagging cuts it. Marks have no say in that, so some may not be whole words."""
    sentences = split_text(text, rules.cuts)
    if rules.first_rules:
        notes["hyphens"] += any(_INNER_HYPHEN.match(text, at) for mark in marks for at in (mark.end, mark.start - 1))
        sentences = sentences_around(text, [mark[:2] for mark in marks], rules.cuts)
    waiting = marks[::-1]
    for places, following in pairwise(chain(sentences, [[(len(text), len(text))]])):
        starts, ends = zip(*places, strict=True)
        spans, off_words = dict[Span, None](), []
        while waiting and waiting[-1].start < ends[-1]:
            start, end, label, _ = mark = waiting.pop()
            first, last = bisect_right(ends, start), bisect_left(starts, end)
            if first >= last:
                raise _no_word(mark)
            inside = [
                edge for edge, cuts_word in ((start, starts[first] < start), (end, end < ends[last - 1])) if cuts_word
            ]
            if cuts := ("sentences",) if end > following[0][0] else tuple(cut_needed(text, edge) for edge in inside):
                off_words.append(OffWords(text[start:end], label, cuts))
            else:
                spans[Span(first, last, label)] = None
        yield Sentence([text[start:end] for start, end in places], list(spans)), off_words
    if waiting:
        raise _no_word(waiting[-1])


def _trimmed(text: str, mark: Mark) -> Mark:
    """A double click often takes the space beside a word along."""
    mention = text[mark.start : mark.end]
    if mention.isspace():
        raise _no_word(mark)
    return Mark(mark.end - len(mention.lstrip()), mark.start + len(mention.rstrip()), mark.label)


def _no_word(mark: Mark) -> RowError:
    return RowError(f"the span {mark} covers no word. Remove it or mend its offsets.")
