"""The catalogue's corpora and the two inside the package, from files on disk. Opening one only hashes them."""

import hashlib
import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from inerd_train.corpora.catalogue import CATALOGUE, Entry
from inerd_train.corpora.corpus import Corpus, CorpusSplit, Sentence, Span, text_key
from inerd_train.corpora.folders import SPLITS
from inerd_train.corpora.readers.any_layout import read_records
from inerd_train.corpora.readers.tags import Rules
from inerd_train.text.lines import fault

# Raise it when the same files come to give other sentences.
READER_VERSION = 1
SAMPLE, ASSORTED = "sample", "assorted"
_OWN_WORK = "part of inerd-train", "invented sentences, model-written and model-labelled"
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
        if split in entry.splits
    }
    if "validation" not in splits:
        splits = held_out(splits["train"], 10) | {"test": splits["test"]}
    about = entry.licence, entry.credit, entry.absent_types
    return Corpus(name, dict(entry.types), splits, *about, built_in=True, wordings=entry.wordings)


def held_out(whole: CorpusSplit, one_in: int) -> dict[str, CorpusSplit]:
    """A training split and a validation split, by a hash of each sentence."""

    def read(validating: bool) -> Iterator[Sentence]:
        return (sentence for sentence in whole.read() if (text_key(sentence.words) % one_in == 0) == validating)

    return {
        split: CorpusSplit(f"{whole.fingerprint}-{split}-{one_in}", partial(read, split == "validation"))
        for split in SPLITS[:2]
    }


def read_bracketed(*paths: Path) -> Iterator[Sentence]:
    """A sentence a line, with entities written as `[PER Ada Lovelace]` or `[job title|night nurse]`."""
    for line in (line for path in paths for line in path.read_text(encoding="utf-8").splitlines()):
        sentence = Sentence([], [])
        for label, mention, word in re.findall(r"\[([a-z][\w -]*(?=\|)|\w+)[| ](.+?)]|(\S+)", line):
            start = len(sentence.words)
            sentence.words.extend((mention or word).split())
            if label:
                sentence.spans.append(Span(start, len(sentence.words), label))
        yield sentence


def open_sample() -> Corpus:
    paths = {split: Path(__file__).with_name(SAMPLE) / f"{split}.txt" for split in SPLITS}
    splits = {split: CorpusSplit(fingerprint([path]), partial(read_bracketed, path)) for split, path in paths.items()}
    absent = ("disease", "protein", "cell line", "RNA")
    return Corpus(SAMPLE, dict(_SAMPLE_TYPES), splits, *_OWN_WORK, absent, built_in=True, wordings=("general",))


def assorted_files() -> list[Path]:
    return sorted(Path(__file__).with_name(ASSORTED).glob("*.txt"))


def open_assorted() -> Corpus:
    paths = assorted_files()
    whole = CorpusSplit(fingerprint(paths), partial(read_bracketed, *paths))
    types = {name: name for name in sorted({span.type for sentence in whole.read() for span in sentence.spans})}
    wordings = ("general", ASSORTED)
    return Corpus(ASSORTED, types, held_out(whole, 20), *_OWN_WORK, built_in=True, wordings=wordings, free_types=True)
