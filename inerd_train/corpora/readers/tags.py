"""From a tag for each word to spans, in any of the usual schemes: IOB1, IOB2, IO, BIOES, BILOU."""

import re
from collections.abc import Hashable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from inerd_train.corpora.corpus import Span
from inerd_train.text.lines import fault
from inerd_train.text.words import Cuts

_POSITION_FIRST = re.compile(r"(?P<position>[BIESLUM])[-_](?P<label>.+)", re.IGNORECASE)
_POSITION_LAST = re.compile(r"(?P<label>.+)-(?P<position>[BI])")
_POSITION_ONLY = re.compile(r"(?P<position>[BIESLU])(?P<label>)", re.IGNORECASE)
_SECOND_TAG = re.compile(r"[,|;+\s]([BIESLU]-|O\b)|^O[,|;+\s]|^[\[{]|^\d+[,\s]+\d")
_NUMBER = re.compile(r"-?\d{1,18}(\.0)?")
_CAPITALS = {"per", "org", "loc", "misc", "gpe", "norp", "fac"}


class Rules(NamedTuple):
    """How a file is to be read."""

    tag_names: Sequence[str] = ()
    """The tag of each integer, unless the file names them itself."""
    tag_field: str | None = None
    """The field to prefer where rows have several kinds of tags."""
    overlaps: str = "keep"
    encoding: str = "utf-8"
    cuts: Cuts = ()
    first_rules: bool = False
    """Cut raw text as `corpora.first_rules` does."""


class OffWords(NamedTuple):
    """A span of raw text that is not whole words of one sentence."""

    text: str
    type: str
    cuts: Cuts
    """Those that would make it whole words, or "sentences" if it crosses a sentence's end."""


class Record(NamedTuple):
    """A sentence as a reader finds it."""

    words: list[str]
    spans: list[Span]
    line: int | str
    document: Hashable = None
    off_words: Sequence[OffWords] | None = None
    """None unless the sentence was cut from raw text."""


class _Tag(NamedTuple):
    label: str
    key: str
    opens: bool
    closes: bool


def _match(tag: str) -> re.Match[str] | None:
    return _POSITION_FIRST.fullmatch(tag) or _POSITION_LAST.fullmatch(tag) or _POSITION_ONLY.fullmatch(tag)


def looks_like_tag(cell: str) -> bool:
    return cell in ("O", "o") or _match(cell) is not None


class TagReader:
    """Reads the tags of one file. `names` gives the tag that each integer stands for."""

    def __init__(self, path: Path, names: Sequence[str] = ()) -> None:
        self.path = path
        self.names = names
        self._known: dict[Any, _Tag | None] = {}
        self._first_of_style: dict[bool, str] = {}

    def spans(self, tags: Sequence[Any], lines: Sequence[int | str]) -> list[Span]:
        spans: list[Span] = []
        open_key = None
        for index, written in enumerate(tags):
            if written == "O":
                open_key = None
                continue
            try:
                tag = self._known[written]
            except (KeyError, TypeError):
                tag = self._known[written] = self._parse(written, lines[index])
            if tag is None:
                open_key = None
                continue
            if tag.opens or tag.key != open_key:
                spans.append(Span(index, index + 1, tag.label))
            else:
                spans[-1] = Span(spans[-1].start, index + 1, spans[-1].type)
            open_key = None if tag.closes else tag.key
        return spans

    def _parse(self, written: Any, line: int | str) -> _Tag | None:
        tag = str(written).strip() if isinstance(written, str | int | float) else ""
        if _NUMBER.fullmatch(tag):
            tag = self._name(int(float(tag)), line)
        if tag in ("O", "o"):
            return None
        if not any(map(str.isalnum, tag)) or not tag.isprintable() or tag.startswith('"'):
            raise fault(self.path, line, f"{written!r} is not a tag. Words outside entities need the tag O.")
        if _SECOND_TAG.search(tag):
            cause = f"{tag[:80]!r} holds several tags. Give each word one tag; for a sentence a line, use JSON Lines."
            raise fault(self.path, line, cause)
        match = _match(tag)
        self._first_of_style.setdefault(match is None, f"{tag!r} ({'line ' * isinstance(line, int)}{line})")
        if len(self._first_of_style) == 2:
            cause = (
                f"the tag {self._first_of_style[True]} has no prefix such as B- or I-, "
                f"but {self._first_of_style[False]} has one. Give every tag but O a prefix."
            )
            raise fault(self.path, line, cause)
        position, label = (match["position"].upper(), match["label"].strip() or "entity") if match else ("I", tag)
        if match and tag.islower() and label in _CAPITALS:
            label = label.upper()
        return _Tag(label, label.casefold(), opens=position in "BSU", closes=position in "ELSU")

    def _name(self, number: int, line: int | str) -> str:
        if "O" not in self.names and "o" not in self.names:
            cause = (
                f"the tag {number} is a number with no name. Write tags such as O and B-PER, "
                f"or list all tags, O included, one a line from number 0, in {self.path.with_name('labels.txt')}."
            )
            raise fault(self.path, line, cause)
        if not 0 <= number < len(self.names):
            raise fault(self.path, line, f"the tag {number} has no name: the names cover 0 to {len(self.names) - 1}.")
        return self.names[number]
