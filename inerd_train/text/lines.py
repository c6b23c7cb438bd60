"""Text files as people save them: gzipped or not, with a BOM, with any line ends."""

import gzip
import io
import sys
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from inerd_train.runtime.errors import InerdError

STDIN = Path("-")
_ENCODING_ADVICE = "Save the file as UTF-8, or name its encoding with --encoding, such as cp1252 or utf-16."

Lines = Iterator[tuple[int, str]]


def fault(path: Path, line: int | str, cause: str) -> InerdError:
    """The error for a place in a user's file."""
    unit = "row" if format_suffix(path) == ".parquet" else "line"
    place = f"{unit} {line}" if isinstance(line, int) else line
    return InerdError(f"{'standard input' if path == STDIN else path}, {place}: {cause}")


def format_suffix(path: Path) -> str:
    """`.csv` for both `a.CSV` and `a.csv.gz`."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


class _AsUtf8(io.RawIOBase):
    """A stream in another encoding, so that every reader has only UTF-8 to know."""

    def __init__(self, stream: Any, encoding: str) -> None:
        self._text = io.TextIOWrapper(stream, encoding, newline="")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._text.read(max(len(buffer) // 4, 1)).encode()
        buffer[: len(data)] = data
        return len(data)


@contextmanager
def open_bytes(path: Path, encoding: str = "utf-8") -> Iterator[Any]:
    """The unpacked bytes of a file, or of standard input for `-`. Text in another encoding comes as UTF-8."""
    with ExitStack() as stack:
        stream: Any = sys.stdin.buffer if path == STDIN else stack.enter_context(path.open("rb"))
        try:
            stream = stack.enter_context(gzip.open(stream)) if stream.peek(2)[:2] == b"\x1f\x8b" else stream
            yield stream if encoding == "utf-8" else io.BufferedReader(_AsUtf8(stream, encoding))
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise InerdError(f"{path} is a damaged gzip file ({error}). Copy or pack it again.") from None
        except UnicodeError as error:
            raise InerdError(f"{path} is not {encoding} text ({error}). {_ENCODING_ADVICE}") from None


def numbered_lines(path: Path, encoding: str = "utf-8") -> Lines:
    """Each line with its number, from 1. Line ends are kept as they are, so that offsets stay true."""
    with open_bytes(path, encoding) as stream:
        yield from lines_of(path, stream)


def lines_of(path: Path, stream: Any) -> Lines:
    """The same for a file that is open already."""
    done, text = 0, io.TextIOWrapper(stream, encoding="utf-8-sig", newline="")
    try:
        for done, line in enumerate(text, 1):
            if done == 1 and line.count("\0") > max(len(line) // 3, 1):
                raise fault(path, 1, f"every other byte is zero, as in UTF-16. {_ENCODING_ADVICE}")
            yield done, line
    except UnicodeDecodeError as error:
        # Text is decoded a block at a time, and the block starts in the first line not yet done.
        number = done + 1 + error.object.count(b"\n", 0, error.start)
        cause = (
            f"this is not {error.encoding.upper()} text (byte 0x{error.object[error.start]:02x}). {_ENCODING_ADVICE}"
        )
        raise fault(path, number, cause) from None
    finally:
        if not stream.closed:
            text.detach()
