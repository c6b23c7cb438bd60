"""Where results go: a stream, or a file that an interrupted job goes on with."""

import fcntl
import json
import os
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO

from inerd_train.decoding.tagger import Entity
from inerd_train.documents.formats import Format, encoded
from inerd_train.documents.reading import Document
from inerd_train.errors import InerdError
from inerd_train.files import write_text

FORMAT_VERSION = 1
_ADVICE = "Delete it, or choose another --output."


class Output:
    def __init__(self, stream: BinaryIO, format: Format) -> None:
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


class OutputFile(Output):
    """The lines themselves show which documents are done. A hidden file beside them records the model and options."""

    def __init__(self, stream: BinaryIO, format: Format, path: Path, job: dict[str, Any]) -> None:
        """`stream` is `path`, open to read and append."""
        super().__init__(stream, format)
        self._path = path
        with suppress(OSError):  # Some cluster file systems have no locks.
            try:
                fcntl.flock(stream, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise InerdError(f"another job is writing {path}. Wait for it, or choose another --output.") from None
        job = {"format_version": FORMAT_VERSION, **job}
        record = path.with_name(f".{path.name}.inerd")
        if path.stat().st_size == 0:
            write_text(record, json.dumps(job))
            return
        try:
            earlier = dict(json.loads(record.read_bytes()))
        except (FileNotFoundError, ValueError, TypeError):
            raise InerdError(f"{path} exists, and is not the output of a job that can resume. {_ADVICE}") from None
        if changed := [name for name in job if earlier.get(name) != job[name]]:
            raise InerdError(f"{path} was written with other settings ({', '.join(changed)}). {_ADVICE}")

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
            f"{self._path} holds other documents than the input, from number {self.documents + 1} on. {_ADVICE}"
        )
