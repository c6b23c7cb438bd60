"""Results as JSON Lines or as a page. Either way a document takes one line, so a job can tell where it stopped."""

import base64
import hashlib
import json
import math
from collections.abc import Callable, Iterator
from html import escape
from typing import Any, NamedTuple

from inerd_train.decoding.tagger import Entity
from inerd_train.documents.options import OutputFormat
from inerd_train.documents.reading import Document
from inerd_train.results.highlight import PAGE_END, Mark, highlight, page_start


class Format(NamedTuple):
    head: str
    opening: Callable[[Document], str]
    """The start of a document's line, which tells it from other documents."""
    closing: Callable[[Document, list[Entity]], Iterator[str]]
    """The rest of the line."""
    foot: str


def encoded(text: str) -> bytes:
    # Half of a surrogate pair, which JSON input can hold, comes out as the escape that it went in as.
    return text.encode("utf-8", "backslashreplace")


def _json_opening(document: Document) -> str:
    record = dict(document.columns)
    for own in ("text", "entities"):
        if own in record:
            name = f"input_{own}"
            while name in record:
                name = f"input_{name}"
            record[name] = record.pop(own)
    return _json(record | {"text": document.text, "entities": []}).removesuffix("]}")


def _json_closing(document: Document, entities: list[Entity]) -> Iterator[str]:
    for number, entity in enumerate(entities):
        yield (", " if number else "") + _json(entity._asdict() | {"score": round(entity.score, 4)})
    yield "]}\n"


def _json(value: Any) -> str:
    text = json.dumps(_plain(value), ensure_ascii=False)
    # JSON allows these three as they are, but many readers take them for the end of a line.
    return text.replace("\x85", r"\u0085").replace("\u2028", r"\u2028").replace("\u2029", r"\u2029")


def _plain(value: Any) -> Any:
    """A value of any Parquet column, as JSON can hold it."""
    match value:
        case str() | int() | None:
            return value
        case float():
            return value if math.isfinite(value) else None
        case dict():
            return {key: _plain(item) for key, item in value.items()}
        case list() | tuple():
            return [_plain(item) for item in value]
        case bytes():
            return base64.b64encode(value).decode()
        case _:
            return value.isoformat() if hasattr(value, "isoformat") else str(value)


def _html_opening(document: Document) -> str:
    digest = hashlib.sha256(encoded(_json_opening(document))).hexdigest()[:16]
    return f'<section data-digest="{digest}">'


def _html_closing(document: Document, entities: list[Entity]) -> Iterator[str]:
    columns = (
        f"{name}: {value:.80}"
        for name, column in document.columns.items()
        if (value := str(column) if column is not None else "")
    )
    marks = (Mark(entity.start, entity.end, entity.type, f"score {entity.score:.2f}") for entity in entities)
    heading = escape(" \u00b7 ".join(columns))
    for part in (f"<h2>{heading}</h2>" if heading else "", highlight(document.text, marks).rstrip()):
        yield part.replace("\n", "&#10;")
    yield "</section>\n"


_STYLE = """
section { padding: .25rem 0; border-top: 1px solid var(--rule); content-visibility: auto;
  contain-intrinsic-size: auto 6rem; }
h2 { margin: .75em 0 -.5em; color: var(--faint); font-size: .8rem; font-weight: 400; overflow-wrap: anywhere; }
"""

FORMATS: dict[OutputFormat, Format] = {
    "jsonl": Format("", _json_opening, _json_closing, ""),
    "html": Format(page_start("Entities", _STYLE) + "<h1>Entities</h1>\n", _html_opening, _html_closing, PAGE_END),
}
