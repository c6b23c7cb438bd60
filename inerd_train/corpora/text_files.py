"""Text files as people save them: gzipped or not, with a BOM, any line ends, any CSV delimiter, title rows."""

import csv
import gzip
import io
import sys
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

from inerd_train.errors import InerdError

STDIN = Path("-")
DELIMITERS = ",;\t|"
MAX_TITLE_LINES = 50

Lines = Iterator[tuple[int, str]]


def fault(path: Path, line: int | str, cause: str) -> InerdError:
    """The error for a place in a user's file."""
    unit = "row" if format_suffix(path) == ".parquet" else "line"
    return InerdError(f"{'standard input' if path == STDIN else path}, {unit} {line}: {cause}")


def format_suffix(path: Path) -> str:
    """`.csv` for both `a.CSV` and `a.csv.gz`."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


@contextmanager
def open_bytes(path: Path) -> Iterator[Any]:
    """The unpacked bytes of a file, or of standard input for `-`."""
    with ExitStack() as stack:
        stream: Any = sys.stdin.buffer if path == STDIN else stack.enter_context(path.open("rb"))
        try:
            yield stack.enter_context(gzip.open(stream)) if stream.peek(2)[:2] == b"\x1f\x8b" else stream
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise InerdError(f"{path} is a damaged gzip file ({error}). Copy or pack it again.") from None


def numbered_lines(path: Path, longest: int | None = None) -> Lines:
    """Each line with its number, from 1. Line ends are kept as they are, so that offsets stay true.

    With `longest`, a longer line comes in pieces that share its number.
    """
    done = 0
    with open_bytes(path) as stream:
        text = io.TextIOWrapper(stream, encoding="utf-8-sig", newline="")
        try:
            if longest is None:
                for done, line in enumerate(text, 1):
                    yield done, line
            else:
                while piece := text.readline(longest):
                    yield done + 1, piece
                    done += piece.endswith("\n")
        except UnicodeDecodeError as error:
            # Text is decoded a block at a time, and the block starts in the first line not yet done.
            number = done + 1 + error.object.count(b"\n", 0, error.start)
            cause = f"this is not UTF-8 text (byte 0x{error.object[error.start]:02x}). Save the file as UTF-8."
            raise fault(path, number, cause) from None
        finally:
            if not stream.closed:
                text.detach()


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
    reader = csv.reader((line for _, line in lines), delimiter=header.delimiter, strict=True)
    width = len(header.names)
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


def read_csv(
    path: Path, is_header: Callable[[list[str]], bool], wanted: str
) -> tuple[list[str], Iterator[tuple[int, list[str]]]]:
    """A table's column names and its numbered rows, empty ones included. `wanted` describes the header for errors."""
    lines = numbered_lines(path)
    head = list(islice(lines, MAX_TITLE_LINES))
    header = find_header(head, is_header)
    if header is None:
        first = head[0][1].strip()[:200] if head else ""
        raise fault(path, 1, f"found no header with {wanted}. The file starts with {first!r}.")
    return header.names, csv_rows(path, header, chain(head[header.line :], lines))
