"""The catalogue's corpora and the small one inside the package, from files on disk. Opening one only hashes them."""

import hashlib
import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from inerd_train.corpora.catalogue import CATALOGUE, Entry
from inerd_train.corpora.corpus import Corpus, CorpusSplit, Sentence, Span
from inerd_train.corpora.folders import SPLITS
from inerd_train.corpora.readers.any_layout import read_records
from inerd_train.corpora.readers.tags import Rules
from inerd_train.text.lines import fault

# Raise it when the same files come to give other sentences.
READER_VERSION = 1
SAMPLE = "sample"
_SAMPLE_TYPES = {"PER": "person", "ORG": "organisation", "LOC": "location", "PROD": "product"}


def read_built_in(entry: Entry, paths: list[Path]) -> Iterator[Sentence]:
    labels = {label.casefold(): label for label in entry.types} | {old.casefold(): new for old, new in entry.renamed}
    for path in paths:
        for record in read_records(path, Rules(entry.tag_names, entry.tag_field)):
            try:
                spans = [Span(start, end, labels[label.casefold()]) for start, end, label in record.spans]
            except KeyError as label:
                cause = f"{label} is not a label of this corpus. To use data of your own, give its path as --dataset."
                raise fault(path, record.line, cause) from None
            yield Sentence(record.words, spans)


def sha256(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def fingerprint(paths: list[Path], *rules: object) -> str:
    return hashlib.sha256(repr((READER_VERSION, rules, [sha256(path) for path in paths])).encode()).hexdigest()[:16]


def open_built_in(name: str, files: dict[str, list[Path]]) -> Corpus:
    entry = CATALOGUE[name]
    rules = (list(entry.types), entry.tag_names, entry.tag_field, entry.renamed)
    splits = {
        split: CorpusSplit(fingerprint(files[split], *rules), partial(read_built_in, entry, files[split]), sentences)
        for split, sentences in zip(SPLITS, entry.sentences, strict=True)
    }
    return Corpus(name, dict(entry.types), splits, entry.licence, entry.credit, entry.absent_types, built_in=True)


def _read_sample(path: Path) -> Iterator[Sentence]:
    """A sentence a line, with entities written as `[PER Ada Lovelace]`."""
    for line in path.read_text(encoding="utf-8").splitlines():
        sentence = Sentence([], [])
        for label, mention, word in re.findall(r"\[(\w+) (.+?)]|(\S+)", line):
            start = len(sentence.words)
            sentence.words.extend((mention or word).split())
            if label:
                sentence.spans.append(Span(start, len(sentence.words), label))
        yield sentence


def open_sample() -> Corpus:
    paths = {split: Path(__file__).with_name(SAMPLE) / f"{split}.txt" for split in SPLITS}
    splits = {split: CorpusSplit(fingerprint([path]), partial(_read_sample, path)) for split, path in paths.items()}
    credit = "invented sentences, model-written and model-labelled"
    return Corpus(
        SAMPLE,
        dict(_SAMPLE_TYPES),
        splits,
        "part of inerd-train",
        credit,
        ("disease", "protein", "cell line", "RNA"),
        built_in=True,
    )
