"""Documents from text files, JSON Lines, CSV and Parquet, one at a time."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from inerd_train.runtime.errors import InerdError
from inerd_train.runtime.settings import InputFormat
from inerd_train.text.lines import STDIN, fault, format_suffix, lines_of, open_bytes
from inerd_train.text.rows import Rows, distinct, json_rows_of, parquet_rows, read_csv

_SUFFIXES: dict[str, InputFormat] = {
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".json": "jsonl",
    ".csv": "csv",
    ".tsv": "csv",
    ".parquet": "parquet",
    ".pq": "parquet",
}

_JSON_START = re.compile(rb'(\xef\xbb\xbf)?\{"')


class Document(NamedTuple):
    text: str
    columns: dict[str, Any]
    """The rest of its row."""


def is_stream(path: Path) -> bool:
    """Standard input or a pipe, which can be read only once."""
    return path == STDIN or not path.is_file()


def input_format(path: Path, format: InputFormat | None) -> InputFormat | None:
    return format or _SUFFIXES.get(format_suffix(path))


def read_documents(
    path: Path, format: InputFormat | None, text_column: str | None, encoding: str
) -> Iterator[Document]:
    format = input_format(path, format)
    column = text_column or "text"
    if format == "parquet" and is_stream(path):
        raise InerdError("Parquet cannot be read from a pipe, because its index is at the end. Pass the file's path.")
    if format in ("csv", "parquet"):
        yield from _documents(
            path, _csv_rows(path, column, encoding) if format == "csv" else parquet_rows(path)[1], column
        )
        return
    with open_bytes(path, encoding) as stream:
        # A stream has no name to go by.
        if format == "jsonl" or (not format and is_stream(path) and _JSON_START.match(stream.peek(8))):
            yield from _documents(path, json_rows_of(path, stream), column)
        elif not format and text_column:
            name = "standard input" if path == STDIN else path
            raise InerdError(
                f"--text-column needs a table. Say what {name} holds with --input-format csv, jsonl or text."
            )
        elif format == "lines":
            yield from (Document(line.rstrip("\r\n"), {}) for _, line in lines_of(path, stream))
        else:
            text = "".join(line for _, line in lines_of(path, stream))
            yield Document(text, {} if is_stream(path) else {"file": str(path)})


def _documents(path: Path, rows: Rows, column: str) -> Iterator[Document]:
    for place, row in rows:
        if not isinstance(row, dict):
            raise fault(path, place, 'this is not a JSON object, such as {"text": "Ada left."}.')
        if (name := find_column(row, column)) is None:
            cause = f"there is no {column!r}, only {', '.join(map(repr, row)):.300}. Name the text with --text-column."
            raise fault(path, place, cause)
        text = row.pop(name)
        if not isinstance(text, str | None):
            raise fault(path, place, f"{name!r} holds {text!r:.60}, not a text. Name the text with --text-column.")
        yield Document(text or "", row)


def find_column(names: Iterable[str], wanted: str) -> str | None:
    return wanted if wanted in names else next((name for name in names if name.casefold() == wanted.casefold()), None)


def _csv_rows(path: Path, column: str, encoding: str) -> Rows:
    names, rows = read_csv(
        path,
        lambda names: find_column(names, column) is not None,
        f"a column {column!r} (see --text-column)",
        encoding,
    )
    keys = distinct(names)
    for number, cells in rows:
        if any(map(str.strip, cells)):
            yield number, {key: cell for key, name, cell in zip(keys, names, cells, strict=True) if name or cell}
