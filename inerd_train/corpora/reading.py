"""One way in for every labelled file, built in or the user's own."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path

from inerd_train.corpora.tags import Record, TagReader
from inerd_train.corpora.text_files import format_suffix, numbered_lines
from inerd_train.corpora.token_lines import read_token_lines


def read_records(path: Path, tag_names: Sequence[str] = (), tag_field: str | None = None) -> Iterator[Record]:
    tag_reader = TagReader(path, tag_names)
    if format_suffix(path) != ".jsonl":
        yield from read_token_lines(path, numbered_lines(path), tag_reader)
        return
    for number, line in numbered_lines(path):
        row = json.loads(line)
        yield Record(row["tokens"], tag_reader.spans(row[tag_field], [number] * len(row["tokens"])), number)
