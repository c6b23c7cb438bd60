"""Documents from text files, JSON Lines, CSV and Parquet, one at a time."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

from inerd_train.corpora.text_files import STDIN, Lines, fault, format_suffix, numbered_lines, read_csv
from inerd_train.documents.options import InputFormat
from inerd_train.errors import InerdError

_SUFFIXES: dict[str, InputFormat] = {
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".json": "jsonl",
    ".csv": "csv",
    ".tsv": "csv",
    ".parquet": "parquet",
    ".pq": "parquet",
}

Rows = Iterator[tuple[int, dict[str, Any]]]


class Document(NamedTuple):
    text: str
    columns: dict[str, Any]
    """The rest of its row."""


def is_stream(path: Path) -> bool:
    """Standard input or a pipe, which can be read only once."""
    return path == STDIN or not path.is_file()


def read_documents(path: Path, format: InputFormat | None, text_column: str | None) -> Iterator[Document]:
    format = format or _SUFFIXES.get(format_suffix(path))
    column = text_column or "text"
    if format == "csv":
        return _documents(path, _csv_rows(path, column), column)
    if format == "parquet":
        return _documents(path, _parquet_rows(path), column)
    lines = numbered_lines(path)
    if format is None and is_stream(path):  # It has no name to go by.
        head = list(islice(lines, 1))
        format = "jsonl" if head and head[0][1].startswith('{"') else None
        lines = chain(head, lines)
    if format == "jsonl":
        return _documents(path, _json_rows(path, lines), column)
    if format is None and text_column:
        name = "standard input" if path == STDIN else path
        raise InerdError(f"--text-column needs a table. Say what {name} holds with --input-format csv, jsonl or text.")
    if format == "lines":
        return (Document(line.rstrip("\r\n"), {}) for _, line in lines)
    return iter([Document("".join(line for _, line in lines), {} if is_stream(path) else {"file": str(path)})])


def _documents(path: Path, rows: Rows, column: str) -> Iterator[Document]:
    for number, row in rows:
        name = _find_column(row, column)
        if name is None:
            cause = f"there is no {column!r}, only {', '.join(map(repr, row)):.300}. Name the text with --text-column."
            raise fault(path, number, cause)
        text = row.pop(name)
        if not isinstance(text, str | None):
            raise fault(path, number, f"{name!r} holds {text!r:.60}, not a text. Name the text with --text-column.")
        yield Document(text or "", row)


def _find_column(names: Iterable[str], wanted: str) -> str | None:
    return wanted if wanted in names else next((name for name in names if name.casefold() == wanted.casefold()), None)


def _json_rows(path: Path, lines: Lines) -> Rows:
    advice = "JSON Lines has one object on each line. `jq -c '.[]'` makes that from an array."
    for number, line in lines:
        if line.strip():
            try:
                row = json.loads(line)
            except (ValueError, RecursionError) as error:
                raise fault(path, number, f"this is not JSON ({getattr(error, 'msg', error)}). {advice}") from None
            if not isinstance(row, dict):
                raise fault(path, number, f"this is not a JSON object. {advice}")
            yield number, row


def _csv_rows(path: Path, column: str) -> Rows:
    names, rows = read_csv(
        path, lambda names: _find_column(names, column) is not None, f"a column {column!r} (see --text-column)"
    )
    keys = _distinct(names)
    for number, cells in rows:
        if any(map(str.strip, cells)):
            yield number, {key: cell for key, name, cell in zip(keys, names, cells, strict=True) if name or cell}


def _parquet_rows(path: Path) -> Rows:
    import pyarrow as pa
    import pyarrow.parquet as pq

    if is_stream(path):
        raise InerdError("Parquet cannot be read from a pipe, because its index is at the end. Pass the file's path.")
    try:
        # With a buffer and no pre-buffering, a file that is one large row group is not read whole.
        with pq.ParquetFile(path, buffer_size=2**20, pre_buffer=False) as file:
            keys = _distinct(file.schema_arrow.names)
            batches = (batch.rename_columns(keys) for batch in file.iter_batches(batch_size=256, use_threads=False))
            yield from enumerate((row for batch in batches for row in batch.to_pylist()), 1)
    except (pa.ArrowException, OSError, ValueError) as error:
        raise InerdError(f"{path} cannot be read as Parquet: {error}") from None


def _distinct(names: list[str]) -> list[str]:
    """A repeated column name gets a number, so that its column is kept."""
    seen: Counter[str] = Counter()
    keys = []
    for name in names:
        seen[name] += 1
        keys.append(name if seen[name] == 1 else f"{name} ({seen[name]})")
    return keys
