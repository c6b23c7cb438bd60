"""Files of rows, streamed: JSON Lines, JSON arrays and Parquet."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from inerd_train.corpora.text_files import fault, numbered_lines, open_bytes
from inerd_train.errors import InerdError

Rows = Iterator[tuple[int | str, Any]]

_BLOCK = 1 << 16
_GAP = re.compile(r"[\s,\ufeff]*")
_ARRAY_OF_ROWS = re.compile(r"\[\s*[\[\]{]")


def json_rows(path: Path) -> Rows:
    """The values of JSON Lines, or the items of one JSON array, however they are spread over lines."""
    pieces = numbered_lines(path, _BLOCK)
    decoder = json.JSONDecoder()
    text, at, line = "", 0, 1
    in_array, count = False, 0

    def read_more() -> bool:
        """At least double what is waiting, so that a long value is parsed only a few times."""
        nonlocal text, at
        parts, missing = [text[at:]], max(_BLOCK, len(text) - at)
        for _, piece in pieces:
            parts.append(piece)
            if (missing := missing - len(piece)) <= 0:
                break
        text, at = "".join(parts), 0
        return len(parts) > 1

    def move_to(end: int) -> None:
        nonlocal at, line
        at, line = end, line + text.count("\n", at, end)

    while True:
        move_to(_GAP.match(text, at).end())  # type: ignore[union-attr]
        if at == len(text):
            if read_more():
                continue
            if in_array:
                raise fault(path, line, "the JSON array is never closed, so the file is cut short. Export it again.")
            return
        if text[at] == "]" if in_array else _ARRAY_OF_ROWS.match(text, at):
            in_array = not in_array
            move_to(at + 1)
            continue
        try:
            row, end = decoder.raw_decode(text, at)
        except json.JSONDecodeError as error:
            may_go_on = error.pos > len(text) - 16 or error.msg.startswith("Unterminated")
            if may_go_on and read_more():
                continue
            raise fault(path, line, f"what starts here is not valid JSON ({error.msg.removesuffix(' at')}).") from None
        count += 1
        yield f"{line}, record {count}" if in_array else line, row
        move_to(end)


def parquet_rows(path: Path) -> tuple[dict[str, list[str]], Rows]:
    """The `ClassLabel` names of each column that has them, and the rows."""
    import pyarrow
    import pyarrow.parquet

    def damaged(error: Exception) -> InerdError:
        return InerdError(f"{path} cannot be read as Parquet ({error}). Copy or export it again.")

    def rows() -> Rows:
        try:
            with open_bytes(path) as stream:
                batches = pyarrow.parquet.ParquetFile(stream).iter_batches(1024, use_threads=False)
                yield from enumerate((row for batch in batches for row in batch.to_pylist()), 1)
        except (pyarrow.ArrowException, OSError, UnicodeDecodeError) as error:
            raise damaged(error) from None

    try:
        with open_bytes(path) as stream:
            metadata = pyarrow.parquet.read_schema(stream).metadata or {}
    except pyarrow.ArrowException as error:
        raise damaged(error) from None
    features = json.loads(metadata.get(b"huggingface", "{}")).get("info", {}).get("features", {})
    items = {name: kind[0] if isinstance(kind, list) else kind.get("feature", {}) for name, kind in features.items()}
    return {name: item["names"] for name, item in items.items() if "names" in item}, rows()
