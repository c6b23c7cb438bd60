"""Results as JSON Lines or a page, in a stream or a file. A document takes one line, so a stopped job can go on."""

import base64
import fcntl
import hashlib
import json
import math
import os
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from html import escape
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from inerd_train.decoding.search import Entity
from inerd_train.runs.highlight import PAGE_END, Highlight, highlight, page_start
from inerd_train.runtime.errors import InerdError
from inerd_train.runtime.files import write_text
from inerd_train.runtime.settings import OutputFormat
from inerd_train.serving.documents import Document

FORMAT_VERSION = 1
ADVICE = "Delete it, or choose another --output."


class LineStyle(NamedTuple):
    """How documents are written in one output format."""

    head: str
    opening: Callable[[Document], str]
    """The start of a document's line, which tells it from other documents."""
    closing: Callable[[Document, list[Entity]], Iterator[str]]
    """The rest of the line."""
    foot: str


def encoded(text: str) -> bytes:
    # Half of a surrogate pair, which JSON input can hold, comes out as the escape that it went in as.
    return text.encode("utf-8", "backslashreplace")


def apart_from(own: Collection[str], names: Iterable[str]) -> list[str]:
    """The input's column names, with `input_` before those that the output has a use for."""
    names = list(names)
    for index in [names.index(name) for name in own if name in names]:
        name = names[index]
        while name in names:
            name = f"input_{name}"
        names[index] = name
    return names


def _json_opening(document: Document) -> str:
    record = dict(document.columns)
    if own := [name for name in ("text", "entities") if name in record]:
        renamed = dict(zip(record, apart_from(own, record), strict=True))
        record |= {renamed[name]: record.pop(name) for name in own}
    return to_json(record | {"text": document.text, "entities": []}).removesuffix("]}")


def _json_closing(document: Document, entities: list[Entity]) -> Iterator[str]:
    for number, entity in enumerate(entities):
        yield (", " if number else "") + to_json(entity._asdict() | {"score": round(entity.score, 4)})
    yield "]}\n"


def to_json(value: Any) -> str:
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
    marks = (Highlight(entity.start, entity.end, entity.type, f"score {entity.score:.2f}") for entity in entities)
    heading = escape(" \u00b7 ".join(columns))
    for part in (f"<h2>{heading}</h2>" if heading else "", highlight(document.text, marks).rstrip()):
        yield part.replace("\n", "&#10;")
    yield "</section>\n"


_STYLE = """
section { padding: .25rem 0; border-top: 1px solid var(--rule); content-visibility: auto;
  contain-intrinsic-size: auto 6rem; }
h2 { margin: .75em 0 -.5em; color: var(--faint); font-size: .8rem; font-weight: 400; overflow-wrap: anywhere; }
"""

FORMATS: dict[OutputFormat, LineStyle] = {
    "jsonl": LineStyle("", _json_opening, _json_closing, ""),
    "html": LineStyle(page_start("Entities", _STYLE) + "<h1>Entities</h1>\n", _html_opening, _html_closing, PAGE_END),
}


class Output:
    def __init__(self, stream: BinaryIO, format: LineStyle) -> None:
        self._stream = stream
        self._format = format
        self._head = format.head
        self.documents = self.characters = 0

    def write(self, document: Document, entities: list[Entity]) -> None:
        parts = chain([self._head, self._format.opening(document)], self._format.closing(document, entities))
        self._stream.writelines(map(encoded, parts))
        self._count(document)

    def flush(self) -> None:
        self._stream.flush()

    def finish(self) -> None:
        self._stream.write(encoded(self._head + self._format.foot))
        self.flush()

    def _count(self, document: Document) -> None:
        self._head = ""
        self.documents += 1
        self.characters += len(document.text)


def record_path(path: Path) -> Path:
    return path.with_name(f".{path.name}.inerd")


def write_record(path: Path, job: dict[str, Any]) -> None:
    write_text(record_path(path), json.dumps({"format_version": FORMAT_VERSION, **job}))


def check_record(path: Path, job: dict[str, Any]) -> dict[str, Any]:
    """Refuse a file that was written with other settings, and return its record."""
    try:
        earlier = dict(json.loads(record_path(path).read_bytes()))
    except (FileNotFoundError, ValueError, TypeError):
        raise InerdError(f"{path} exists, and is not the output of a job that can resume. {ADVICE}") from None
    job = {"format_version": FORMAT_VERSION, **job}
    if changed := [name for name in job if earlier.get(name) != job[name]]:
        raise InerdError(f"{path} was written with other settings ({', '.join(changed)}). {ADVICE}")
    return earlier


class OutputFile(Output):
    """The lines themselves show which documents are done. A hidden file beside them records the model and options."""

    def __init__(self, stream: BinaryIO, format: LineStyle, path: Path, job: dict[str, Any]) -> None:
        """`stream` is `path`, open to read and append."""
        super().__init__(stream, format)
        self._path = path
        with suppress(OSError):  # Some cluster file systems have no locks.
            try:
                fcntl.flock(stream, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise InerdError(f"another job is writing {path}. Wait for it, or choose another --output.") from None
        if path.stat().st_size == 0:
            write_record(path, job)
        else:
            check_record(path, job)

    def skip_done(self, documents: Iterator[Document]) -> Iterator[Document]:
        """Keep the whole lines, drop one that was cut short, and return the documents that are left."""
        self._stream.seek(0)
        head, foot = encoded(self._format.head), encoded(self._format.foot)
        if not head.startswith(self._stream.read(len(head))):
            raise self._other_input()
        done_bytes = 0
        for document in documents:
            opening, line = encoded(self._format.opening(document)), self._stream.readline()
            if not (line.startswith(opening) and line.endswith(b"\n")):
                cut_short = opening.startswith(line[: len(opening)])
                documents = chain([document], documents)
                break
            self._count(document)
            done_bytes = self._stream.tell()
        else:
            line, cut_short = b"", False
        if not cut_short and not foot.startswith(line + self._stream.read(len(foot) + 1)):
            raise self._other_input()
        self._stream.truncate(done_bytes)
        self._stream.seek(done_bytes)
        return documents

    def flush(self) -> None:
        super().flush()
        os.fsync(self._stream.fileno())

    def _other_input(self) -> InerdError:
        return InerdError(
            f"{self._path} holds other documents than the input, from number {self.documents + 1} on. {ADVICE}"
        )
