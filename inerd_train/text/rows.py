"""Rows of JSON, CSV and Parquet files, streamed. Labelled data and documents to tag are both read through here."""

import codecs
import csv
import json
import re
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import chain, islice, pairwise
from pathlib import Path
from typing import Any, NamedTuple

import ijson

from inerd_train.runtime.errors import InerdError
from inerd_train.text.lines import Lines, fault, format_suffix, lines_of, numbered_lines, open_bytes

DELIMITERS = ",;\t|"
MAX_TITLE_LINES = 50

Rows = Iterator[tuple[int | str, Any]]
"""Each row with its place, as `fault` takes it."""

_ARRAY_OF_ROWS = re.compile(rb"\s*\[\s*[\[\]{]")
# An opening bracket alone on its line starts an indented value.
_INDENTED = re.compile(rb"\s*[\[{][ \t]*[\r\n]")
_CELL = r'(?:"(?:[^"]|"")*+"|(?!")[^\t\r\n]*+)'
_WHOLE_ROW = re.compile(rf"(?:{_CELL}\t)*+{_CELL}[\r\n]*")
_OPEN_ROW = re.compile(rf'(?:{_CELL}\t)*+"(?:[^"]|"")*+')


def json_rows(path: Path, encoding: str) -> Rows:
    """The lines of JSON Lines, the items of a JSON array, or indented values one after another."""
    with open_bytes(path, encoding) as stream:
        yield from json_rows_of(path, stream)


def json_rows_of(path: Path, stream: Any) -> Rows:
    """The same for a file that is open already."""
    if stream.peek(3).startswith(codecs.BOM_UTF8):
        stream.read(3)
    if (in_array := _ARRAY_OF_ROWS.match(stream.peek(256))) or _INDENTED.match(stream.peek(256)):
        done = 0
        try:
            values = ijson.items(stream, "item" if in_array else "", multiple_values=True, use_float=True)
            for done, row in enumerate(values, 1):
                yield f"record {done}", row
        except (ijson.JSONError, UnicodeDecodeError) as error:
            cause = re.sub(r"^b.|(\\n|\n).*", "", str(error), flags=re.DOTALL)
            raise fault(
                path, f"record {done + 1}", f"this is not valid JSON ({cause}). Export the file again."
            ) from None
        return
    for number, line in lines_of(path, stream):
        if line := line.strip().lstrip("\ufeff"):  # Files that were joined keep their BOMs.
            try:
                yield number, json.loads(line)
            except (ValueError, RecursionError) as error:
                raise fault(path, number, f"this is not valid JSON ({getattr(error, 'msg', error)}).") from None


def parquet_rows(path: Path) -> tuple[dict[str, list[str]], Rows]:
    """The `ClassLabel` names of each column that has them, and the rows."""
    import pyarrow.parquet

    def read() -> Iterator[Any]:
        try:
            # With a buffer and no pre-buffering, a file that is one large row group is not read whole.
            with open_bytes(path) as stream:
                file = pyarrow.parquet.ParquetFile(stream, buffer_size=2**20, pre_buffer=False)
                yield file.schema_arrow.metadata or {}
                names = distinct(file.schema_arrow.names)
                batches = (batch.rename_columns(names) for batch in file.iter_batches(256, use_threads=False))
                yield from enumerate((row for batch in batches for row in batch.to_pylist()), 1)
        except (pyarrow.ArrowException, OSError, ValueError) as error:
            raise InerdError(f"{path} cannot be read as Parquet ({error}). Copy or export it again.") from None

    rows = read()
    features = json.loads(next(rows).get(b"huggingface", "{}")).get("info", {}).get("features", {})
    items = {name: kind[0] if isinstance(kind, list) else kind.get("feature", {}) for name, kind in features.items()}
    return {name: item["names"] for name, item in items.items() if "names" in item}, rows


def distinct(names: list[str]) -> list[str]:
    """A repeated column name gets a number, so that its column is kept."""
    seen: Counter[str] = Counter()
    keys = []
    for name in names:
        seen[name] += 1
        keys.append(name if seen[name] == 1 else f"{name} ({seen[name]})")
    return keys


class Header(NamedTuple):
    names: list[str]
    delimiter: str
    line: int


def find_header(
    head: list[tuple[int, str]], is_header: Callable[[list[str]], bool], delimiters: str = DELIMITERS
) -> Header | None:
    """The first line whose cells pass `is_header`, under the delimiter that gives it the most cells."""
    for number, line in head:
        rows = [(next(csv.reader([line[:100_000]], delimiter=mark), []), mark) for mark in delimiters]
        for cells, delimiter in sorted(rows, key=lambda row: -len(row[0])):
            names = [cell.strip() for cell in cells]
            if is_header(names):
                return Header(names, delimiter, number)
    return None


def csv_rows(path: Path, header: Header, lines: Lines) -> Iterator[tuple[int, list[str]]]:
    """The rows in `lines`, which follow the header, each with its first line and as many cells as the header."""
    csv.field_size_limit(2**31 - 1)
    width, texts = len(header.names), (line for _, line in lines)
    quoted = _with_literal_quotes(texts, width) if header.delimiter == "\t" else texts
    reader = csv.reader(quoted, delimiter=header.delimiter, strict=True)
    number = header.line + 1
    try:
        for cells in reader:
            if len(cells) != width:
                if "".join(cells[width:]).strip():
                    cause = f"{len(cells)} cells under a header of {width}. Quote cells that hold {header.delimiter!r}."
                    raise fault(path, number, cause)
                cells = (cells + [""] * width)[:width]
            yield number, cells
            number = header.line + reader.line_num + 1
    except csv.Error as error:
        cause = f'a quoted cell is not closed properly ({error}). Inside quotes, write " as "".'
        raise fault(path, number, cause) from None


def _fills(line: str, header: Header) -> bool:
    """Whether a line has a cell under each of several names. It is then no title, and the "header" is a row."""
    cells = next(csv.reader([line[:100_000]], delimiter=header.delimiter), [])
    return len(cells) == len(header.names) > 1 and all(map(str.strip, cells))


def _with_literal_quotes(lines: Iterator[str], width: int) -> Iterator[str]:
    """Between tabs, most programs write quote marks as they are. Quote such rows, and leave a spreadsheet's alone."""
    in_cell = False
    for line, following in pairwise(chain(lines, [""])):
        cells = line.rstrip("\r\n").split("\t")
        if not in_cell and '"' in line and not _WHOLE_ROW.fullmatch(line):
            may_go_on = _OPEN_ROW.fullmatch(line) and (width == 1 or following.count("\t") != width - 1)
            in_cell = bool(following and (may_go_on or len(cells) != width))
            line = line if in_cell else "\t".join('"{}"'.format(cell.replace('"', '""')) for cell in cells) + "\n"
        elif in_cell:
            in_cell = not _WHOLE_ROW.fullmatch(f'"{line}')
        yield line


def read_csv(
    path: Path, is_header: Callable[[list[str]], bool], wanted: str, encoding: str
) -> tuple[list[str], Iterator[tuple[int, list[str]]]]:
    """A table's column names and its numbered rows, empty ones included. `wanted` describes the header for errors."""
    lines = numbered_lines(path, encoding)
    head = list(islice(lines, MAX_TITLE_LINES))
    # A header of one column shows no delimiter, and the first counts.
    header = find_header(head, is_header, "\t" * (format_suffix(path) == ".tsv") + DELIMITERS)
    if header is None or any(_fills(line, header) for _, line in head[: header.line - 1]):
        first = head[0][1].strip()[:200] if head else ""
        raise fault(path, 1, f"found no header with {wanted}. The file starts with {first!r}.")
    return header.names, csv_rows(path, header, chain(head[header.line :], lines))
