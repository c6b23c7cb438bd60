"""Text with its spans beside it: brat's pairs of files, PubTator, and spaCy's DocBin. Each gives rows with offsets."""

import re
from collections import Counter
from itertools import chain
from pathlib import Path
from typing import Any

from inerd_train.runtime.errors import InerdError
from inerd_train.text.lines import Lines, fault, numbered_lines
from inerd_train.text.rows import Rows

PUBTATOR_TEXT = re.compile(r"(?P<document>[^|\t\s]+)\|[ta]\|(?P<text>.*)")
_BRAT_SPAN = re.compile(r"T\S*\t(?P<label>\S+) (?P<offsets>\d+ \d+(;\d+ \d+)*)\t(?P<text>.*)")


def brat_rows(annotations: Path, encoding: str, notes: Counter[str]) -> Rows:
    """One document. Relations, events and attributes are passed over."""
    if not (text_file := annotations.with_suffix(".txt")).is_file():
        raise InerdError(f"{annotations} is a brat file, but its text {text_file.name} is not beside it.")
    spans = []
    for number, line in numbered_lines(annotations, encoding):
        if not line.startswith("T"):
            continue
        if not (found := _BRAT_SPAN.fullmatch(line.rstrip("\r\n"))):
            raise fault(annotations, number, "this is not a brat span, such as T1<tab>PER 0 3<tab>Ada.")
        offsets = [int(offset) for offset in re.split("[ ;]", found["offsets"])]
        notes["spans in several parts read as one, from the first to the last"] += len(offsets) > 2
        quoted = {"text": found["text"]} if len(offsets) == 2 else {}
        spans.append({"start": min(offsets), "end": max(offsets), "label": found["label"], **quoted})
    yield 1, {"text": "".join(line for _, line in numbered_lines(text_file, encoding)), "spans": spans}


def pubtator_rows(path: Path, lines: Lines) -> Rows:
    """A title and an abstract, then a line for each span. Relations are passed over."""
    document, first, texts, spans = "", 0, list[str](), list[dict[str, Any]]()
    for number, line in chain(lines, [(0, "\0|t|")]):
        cells = line.rstrip("\r\n").split("\t")
        if found := PUBTATOR_TEXT.fullmatch(line.rstrip("\r\n")):
            if found["document"] != document:
                if texts:  # A tab counts as one character, like the space that PubTator assumes, and ends the title.
                    yield first, {"text": "\t".join(texts), "spans": spans}
                document, first, texts, spans = found["document"], number, [], []
            texts.append(found["text"])
        elif line.strip() and cells[0] != document:
            raise fault(path, number, f"expected a PubTator line of document {document}, with tabs between its fields.")
        elif len(cells) > 4 and cells[1].isdecimal():
            spans.append({"start": cells[1], "end": cells[2], "text": cells[3], "label": cells[4]})


def docbin_rows(path: Path) -> Rows:
    try:
        from spacy.tokens import DocBin
        from spacy.vocab import Vocab
    except ImportError:
        raise InerdError(f"{path} is spaCy's DocBin, which needs spaCy to be read: pip install spacy.") from None
    try:
        documents = DocBin().from_disk(path).get_docs(Vocab())
    except ValueError as error:
        raise InerdError(f"{path} cannot be read as spaCy's DocBin ({error}). Copy or export it again.") from None
    for number, document in enumerate(documents, 1):
        spans = [
            [span.start_char, span.end_char, span.label_] for span in document.ents or document.spans.get("sc", ())
        ]
        yield f"document {number}", {"text": document.text, "spans": spans}
