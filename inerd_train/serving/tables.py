"""Results as a table, in CSV or Parquet: an entity a row, and one row for a document that has none."""

import csv
import io
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

from inerd_train.decoding.tagger import Entity, in_batches
from inerd_train.runtime.errors import InerdError
from inerd_train.serving.conversion import TaggedDocuments
from inerd_train.serving.documents import Document, find_column
from inerd_train.serving.output import apart_from, encoded, to_json
from inerd_train.text.rows import distinct

if TYPE_CHECKING:
    import pyarrow as pa

OWN_COLUMNS = {
    "document": "int64",
    "start": "int64",
    "end": "int64",
    "text": "string",
    "type": "string",
    "score": "double",
}
# Rough bytes of the rows that are in memory at once, each of which repeats its document's columns.
ROW_GROUP_BYTES = 2**24
ROW_BYTES = 400

# A spreadsheet runs a cell that starts so. A number with a sign is harmless.
_FORMULA = re.compile(r"(?![+-]\d+([.,]\d+)?\Z)(\s*[=+\-@\uff1d\uff0b\uff0d\uff20]|[\t\r])")


def _own_cells(number: int, entities: list[Entity]) -> list[tuple[Any, ...]]:
    return [(number, *entity) for entity in entities] or [(number, *[None] * len(Entity._fields))]


def _header(names: Iterable[str]) -> list[str]:
    return [*OWN_COLUMNS, *apart_from(OWN_COLUMNS, names)]


def write_csv(tagged: TaggedDocuments, stream: BinaryIO, delimiter: str, encoding: str) -> None:
    names = dict.fromkeys(name for document, _ in tagged for name in document.columns)
    text = io.TextIOWrapper(stream, encoding, "backslashreplace", newline="")
    writer = csv.writer(text, delimiter=delimiter, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(map(_csv_cell, _header(names)))
    for number, (document, entities) in enumerate(tagged, 1):
        others = [_csv_cell(document.columns.get(name)) for name in names]
        writer.writerows([*map(_csv_cell, cells), *others] for cells in _own_cells(number, entities))
    text.detach()


def _csv_cell(value: Any) -> Any:
    if isinstance(value, str):
        return f"'{value}" if _FORMULA.match(value) else value
    return to_json(value) if isinstance(value, list | dict | bool) else value


def write_parquet(tagged: TaggedDocuments, stream: BinaryIO, inputs: list[Path], text_column: str) -> None:
    """`inputs` are the input's files, if all are Parquet. With one schema, their columns are copied as they are."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    schemas = [pq.read_schema(path) for path in inputs]
    is_typed = schemas and all(schema.equals(schemas[0]) for schema in schemas)
    parts = _copied_columns(tagged, inputs, text_column) if is_typed else _json_columns(tagged)
    others = next(parts)[0].schema
    header = _header(others.names)
    schema = pa.schema(zip(header, [*map(pa.type_for_alias, OWN_COLUMNS.values()), *others.types], strict=True))

    def tables() -> Iterator["pa.Table"]:
        done = 0
        for batch, found in parts:
            rows = (cells for number, each in enumerate(found, done + 1) for cells in _own_cells(number, each))
            while some := list(islice(rows, ROW_GROUP_BYTES // (ROW_BYTES + batch.nbytes // len(found)) + 1)):
                own = map(_array, zip(*some, strict=True), OWN_COLUMNS.values())
                # Arrow's `take` does not know all types.
                repeated = pa.concat_batches([batch.slice(cells[0] - done - 1, 1) for cells in some])
                yield pa.table([*own, *repeated.columns], schema=schema)
            done += len(found)

    with pq.ParquetWriter(stream, schema) as writer:
        for group in in_batches(tables(), lambda table: table.nbytes, ROW_GROUP_BYTES):
            writer.write_table(pa.concat_tables(group))


Parts = Iterator[tuple["pa.RecordBatch", list[list[Entity]]]]
"""The other columns of some documents, and the entities of each. The first part is empty, and gives the schema."""


def _copied_columns(tagged: TaggedDocuments, inputs: list[Path], text_column: str) -> Parts:
    import pyarrow as pa
    import pyarrow.parquet as pq

    schema = pq.read_schema(inputs[0])
    names = distinct(schema.names)
    text_name = find_column(names, text_column)
    kept = [name for name in names if name != text_name]
    yield pa.RecordBatch.from_pylist([], schema).rename_columns(names).select(kept), []
    results = iter(tagged)
    for path in inputs:
        with pq.ParquetFile(path, buffer_size=2**20, pre_buffer=False) as file:
            for batch in (batch.rename_columns(names) for batch in file.iter_batches(256, use_threads=False)):
                some = list(islice(results, len(batch)))
                if [text or "" for text in batch[text_name].to_pylist()] != [document.text for document, _ in some]:
                    raise InerdError(f"{path} changed while it was being tagged. Run the command again.")
                yield batch.select(kept), [entities for _, entities in some]


def _json_columns(tagged: TaggedDocuments) -> Parts:
    import pyarrow as pa

    found: defaultdict[str, set[str | None]] = defaultdict(set)
    for document, _ in tagged:
        for name, value in document.columns.items():
            found[name].add(_kind(value))
    kinds = {name: _common_kind(each - {None}) for name, each in found.items()}

    def part(some: list[Any]) -> tuple["pa.RecordBatch", list[list[Entity]]]:
        arrays = [_array([document.columns.get(name) for document, _ in some], kind) for name, kind in kinds.items()]
        return pa.record_batch(arrays, names=list(map(_as_text, kinds))), [entities for _, entities in some]

    yield part([])
    yield from map(part, in_batches(tagged, _rough_bytes, ROW_GROUP_BYTES))


def _rough_bytes(result: tuple[Document, list[Entity]]) -> int:
    (text, columns), entities = result
    return len(text) + len(str(columns)) + ROW_BYTES * (1 + len(entities))


def _kind(value: Any) -> str | None:
    match value:
        case None:
            return None
        case bool():
            return "bool"
        case int() if -(2**63) <= value < 2**63:
            return "int64" if abs(value) > 2**53 else "exact in a double"
        case float():
            return "double"
        case _:
            return "string"


def _common_kind(kinds: set[str | None]) -> str:
    """The Arrow type that loses no value."""
    if kinds == {"bool"}:
        return "bool"
    return next((kind for kind in ("int64", "double") if kinds and kinds <= {kind, "exact in a double"}), "string")


def _array(values: Iterable[Any], kind: str) -> "pa.Array":
    import pyarrow as pa

    return pa.array(list(map(_as_text, values) if kind == "string" else values), pa.type_for_alias(kind))


def _as_text(value: Any) -> str | None:
    return None if value is None else encoded(value if isinstance(value, str) else to_json(value)).decode()
