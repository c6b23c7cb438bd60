"""`inerd predict`: read documents, share them among the ranks, and write their entities in order."""

import json
import re
import signal
import sys
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from tqdm import tqdm

from inerd_train.corpora.type_names import TypeName, read_type_names
from inerd_train.decoding.tagger import Entity, Tagger, fetch_trained_model, in_batches
from inerd_train.decoding.wanted_types import choose_types
from inerd_train.runtime import device, ranks, stopping
from inerd_train.runtime.errors import InerdError
from inerd_train.runtime.files import standard_output_alone
from inerd_train.runtime.ranks import progress_bar
from inerd_train.runtime.settings import PredictSettings
from inerd_train.serving.destination import converter, is_standard_output, open_destination
from inerd_train.serving.documents import Document, is_stream, read_documents
from inerd_train.text.lines import STDIN
from inerd_train.text.words import passages

# What a rank tags between two writes: some 2,500 sentences, so that the decoder is full nearly all of the time.
CHARACTERS_PER_ROUND = 300_000


class Passage(NamedTuple):
    document: Document
    start: int
    end: int

    def weight(self) -> int:
        """Even an empty document weighs something, so that a round holds a bounded number of rows."""
        return max(self.end - self.start, 30)


def tag_documents(files: list[Path], settings: PredictSettings) -> None:
    try:
        with ExitStack() as open_files:
            TaggingJob(files, settings, open_files).run()
    except BrokenPipeError:  # As after `| head`.
        sys.exit(128 + signal.SIGPIPE)


class TaggingJob:
    """Every rank reads all the input and tags its share of each round. The main rank writes."""

    def __init__(self, files: list[Path], settings: PredictSettings, open_files: ExitStack) -> None:
        self.settings = settings
        self.open_files = open_files
        self.stdout = open_files.enter_context(standard_output_alone())
        names, more_files = types_and_files(settings.types)
        self.types = _described(names, settings.type_names) if settings.type_names else names
        self.files = _checked(files + more_files, settings.output)
        self.source = fetch_trained_model(settings.model, settings.base_model, settings.trust_remote_code)
        choose_types(self.source.record, self.types)  # Types that it cannot find are refused before it loads.
        self.convert = converter(settings, self.files, self.source.record.cuts)
        self.documents = self._read()
        self.unwritten: list[Entity] = []

    def run(self) -> None:
        can_go_on = stopping.can_requeue() and bool(self.settings.output)
        if can_go_on:
            stopping.listen_for_warning()
        if ranks.world_size() > 1:
            device.join_ranks()
        done, characters_left = ranks.on_main(self._open_output)
        if not ranks.is_main():
            self.documents = islice(self.documents, done, None)

        tagger = None
        parts = (Passage(document, *place) for document in self.documents for place in passages(document.text))
        for round_ in in_batches(parts, Passage.weight, CHARACTERS_PER_ROUND * ranks.world_size()):
            if tagger is None:  # A job with nothing left to do loads no model.
                tagger = self._load_tagger()
                # Results on standard output often share the terminal, so the bar then only passes.
                stays = not is_standard_output(self.settings.output)
                bar = self.open_files.enter_context(
                    progress_bar("tagging", characters_left, " characters", leave=stays, unit_scale=True)
                )
            written = self._tag_round(tagger, round_, bar)
            # A job that cannot finish one document in its time would be requeued for ever.
            if can_go_on and written > done and stopping.agreed_signals():
                bar.close()
                stopping.request_requeue()
                return ranks.say(f"Out of time after {written:,} documents. The same command goes on from there.")
        if tagger:
            bar.close()
        ranks.on_main(lambda: self.finish())

    def _read(self) -> Iterator[Document]:
        for file in self.files:
            yield from read_documents(
                file, self.settings.input_format, self.settings.text_column, self.settings.encoding
            )

    def _open_output(self) -> tuple[int, int | None]:
        """Return the number of documents that are done and, if it can be known, of characters that are not."""
        # This first pass finds a bad row before the work starts, and gives the progress bar its end.
        total = None if any(map(is_stream, self.files)) else sum(len(document.text) for document in self._read())
        self.output, self.documents, self.finish, holder = open_destination(
            self.settings, self.convert, self._identity, self.documents, self.stdout, self.open_files
        )
        if self.output.documents:
            ranks.say(f"{holder} already holds {self.output.documents:,} documents.")
        return self.output.documents, None if total is None else total - self.output.characters

    def _identity(self) -> dict[str, Any]:
        return {
            "--model": self.source.fingerprint(),
            "--types": json.loads(json.dumps(self.types)),
            "--threshold": self.settings.threshold,
            "--precision": self.settings.precision,
        }

    def _load_tagger(self) -> Tagger:
        return Tagger.from_source(self.source, self.settings.precision)

    def _tag_round(self, tagger: Tagger, round_: list[Passage], bar: tqdm) -> int:
        """Return the number of documents written so far."""
        total_weight = sum(map(Passage.weight, round_))
        shares = list(in_batches(round_, Passage.weight, -(-total_weight // ranks.world_size())))
        mine = shares[ranks.rank()] if ranks.rank() < len(shares) else []
        texts = [document.text[start:end] for document, start, end in mine]
        characters_after = bar.n + sum(end - start for _, start, end in round_)

        def advance(characters: float) -> None:
            bar.update(min(characters * len(shares), characters_after - bar.n))

        found = ranks.together(lambda: tagger.tag(texts, self.types, self.settings.threshold, advance))
        if self.stdout.isatty():
            bar.clear()
        written = ranks.on_main(lambda: self._write(round_, [entities for share in found for entities in share]))
        bar.set_postfix_str(f"{written:,} documents", refresh=False)
        bar.update(characters_after - bar.n)
        return written

    def _write(self, round_: list[Passage], found: list[list[Entity]]) -> int:
        for (document, start, end), entities in zip(round_, found, strict=True):
            self.unwritten += (e._replace(start=start + e.start, end=start + e.end) for e in entities)
            if end == len(document.text):
                self.output.write(document, self.unwritten)
                self.unwritten = []
        self.output.flush()
        return self.output.documents


def _checked(files: list[Path], output: Path | None) -> list[Path]:
    if not files and sys.stdin.isatty():
        raise InerdError("there is nothing to tag. Name a file, or pipe text in.")
    for file in files:
        if file != STDIN and not file.exists():
            raise InerdError(f"{file} does not exist. To tag a text itself, pipe it in: echo TEXT | inerd predict ...")
        if file.is_dir():
            raise InerdError(f"{file} is a folder. Name the files in it, as in {file / '*.txt'}.")
        if output and output.exists() and file != STDIN and output.samefile(file):
            raise InerdError(f"{output} is both an input and the output. Choose another --output.")
    files = files or [STDIN]
    if ranks.world_size() > 1 and any(map(is_stream, files)):
        raise InerdError("several ranks cannot share standard input or a pipe. Name a file.")
    return files


def _described(names: list[str] | None, path: Path) -> dict[str, TypeName]:
    said = read_type_names(path)
    folded = {label.casefold(): each for label, each in said.items()}
    return {name: folded.get(name.casefold(), TypeName()) for name in names or said}


def types_and_files(values: list[str] | None) -> tuple[list[str] | None, list[Path]]:
    """Part `--types person place a.txt b.txt`, where the flag has taken the files too."""
    if values is None:
        return None, []
    count = len(values)
    while count > 1 and _is_input(values[count - 1]):
        count -= 1
    types = [name.strip() for value in values[:count] for name in value.split(",") if name.strip()]
    return types, [Path(value) for value in values[count:]]


def _is_input(value: str) -> bool:
    # A known suffix is enough, so that a mistyped file is reported and not searched for as a type.
    if value == "-" or re.search(r"(?i)\.(txt|text|md|html?|[nd]*jsonl?|[ct]sv|parquet|pq|gz|log)$", value):
        return True
    return Path(value).exists() and not Path(value).is_dir()
