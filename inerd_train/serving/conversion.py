"""Formats that are written whole. The job keeps its work as JSON Lines, which resume, and converts it at the end."""

import hashlib
import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

from inerd_train.decoding.search import Entity
from inerd_train.runtime.errors import InerdError
from inerd_train.runtime.files import atomic
from inerd_train.serving.documents import Document
from inerd_train.serving.output import ADVICE, FORMATS, check_record, encoded, record_path, write_record


@dataclass(frozen=True)
class TaggedDocuments:
    """The JSON lines of a finished job, which can be read several times."""

    lines: BinaryIO

    def __iter__(self) -> Iterator[tuple[Document, list[Entity]]]:
        self.lines.seek(0)
        for line in self.lines:
            columns = json.loads(line)
            text, entities = columns.pop("text"), columns.pop("entities")
            yield Document(text, columns), [Entity(**entity) for entity in entities]


Converter = Callable[[TaggedDocuments, BinaryIO], None]


class ConvertedFile:
    """It appears whole or not at all. Its record has a hash of the input, so that a finished job is known as one."""

    def __init__(self, path: Path, job: dict[str, Any]) -> None:
        self.path, self._job = path, job
        self.partial = path.with_name(f"{path.name}.partial")
        self._input = hashlib.sha256()

    def hashing(self, documents: Iterator[Document]) -> Iterator[Document]:
        for document in documents:
            self._input.update(encoded(FORMATS["jsonl"].opening(document)))
            yield document

    def exists(self) -> bool:
        return self.path.exists() and self.path.stat().st_size > 0

    def check(self, documents: Iterator[Document]) -> int:
        """Refuse a file that this job did not write, and return the number of its documents."""
        record = check_record(self.path, self._job)
        count = sum(1 for _ in self.hashing(documents))
        if record.get("input") != self._input.hexdigest():
            raise InerdError(f"{self.path} holds other documents than the input. {ADVICE}")
        if record.get("bytes") != self.path.stat().st_size:
            raise InerdError(f"{self.path} has changed since it was written. {ADVICE}")
        self._remove_partial()
        return count

    def write(self, convert: Converter, tagged: TaggedDocuments) -> None:
        with atomic(self.path.resolve()) as draft:
            with draft.open("wb") as stream:
                convert(tagged, stream)
            write_record(self.path, self._job | {"input": self._input.hexdigest(), "bytes": draft.stat().st_size})
        self._remove_partial()

    def _remove_partial(self) -> None:
        if record_path(self.partial).exists():
            self.partial.unlink(missing_ok=True)
            record_path(self.partial).unlink()
