"""The user's own files as a corpus. Opening reads them through once, to find every fault and label."""

import hashlib
import json
import re
from array import array
from collections import Counter
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import compress, zip_longest
from pathlib import Path

from inerd_train.corpora.corpus import Corpus, CorpusSplit, Sentence, Span
from inerd_train.corpora.folders import SPLITS, split_files
from inerd_train.corpora.readers.any_layout import Rules, read_records
from inerd_train.corpora.readers.marked_text import AT_HYPHEN
from inerd_train.corpora.readers.tags import Record
from inerd_train.corpora.type_names import readable_names
from inerd_train.runtime import ranks
from inerd_train.runtime.errors import InerdError
from inerd_train.text.lines import fault, format_suffix, numbered_lines

HELD_OUT_SHARE = 0.1
# Not --seed: every run and every command must hold out the same sentences.
SPLIT_SEED = b"inerd-1"


def _hash(text: str) -> int:
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8, key=SPLIT_SEED).digest())


def _hashes(record: Record) -> tuple[int, int]:
    """Of the words, and of the spans."""
    spans = [(start, end, label.casefold()) for start, end, label in record.spans]
    return _hash("\0".join(record.words)), _hash(repr(spans))


@dataclass
class _Survey:
    """What is kept of a split's files: a few numbers for each sentence, and no text."""

    paths: list[Path]
    rules: Rules
    labels: Counter[str] = field(default_factory=Counter)
    notes: Counter[str] = field(default_factory=Counter)
    word_hashes: array = field(default_factory=partial(array, "Q"))
    span_hashes: array = field(default_factory=partial(array, "Q"))
    documents: array = field(default_factory=partial(array, "Q"))

    def __post_init__(self) -> None:
        numbers: dict[Hashable, int] = {}
        for path in self.paths:
            for record in read_records(path, self.rules, self.notes):
                try:
                    word_hash, span_hash = _hashes(record)
                except UnicodeEncodeError:
                    raise fault(path, record.line, "the text holds half of an emoji. Remove it.") from None
                self.word_hashes.append(word_hash)
                self.span_hashes.append(span_hash)
                document = (path, record.document) if record.document else None
                self.documents.append(numbers.setdefault(document, len(numbers)))
                self.labels.update(span.type for span in record.spans)
        if not self.word_hashes:
            raise InerdError(f"{self.paths[0]} holds no labelled sentence.")

    def divide(self, splits: tuple[str, ...]) -> tuple[dict[str, bytes], str]:
        """Which sentences each split gets, and by what unit. Equal texts stay together, so none leaks."""
        sums = array("Q", [0]) * (max(self.documents) + 1)
        for document, word_hash in zip(self.documents, self.word_hashes, strict=True):
            sums[document] = (sums[document] + word_hash) % 2**64
        by_document = len(sums) < len(self.documents) and len(set(sums)) >= len(splits)
        keys = array("Q", (sums[document] for document in self.documents)) if by_document else self.word_hashes
        ranked = sorted(set(keys))
        if len(ranked) < len(splits):
            raise InerdError(
                f"{self.paths[0]} has too few different sentences ({len(ranked)}) to make {len(splits)} splits. "
                "Check its sentence breaks, or put it in a folder beside files for the other splits."
            )
        size = max(1, round(len(ranked) * HELD_OUT_SHARE))
        edges = [0, *(ranked[size * place] for place in range(1, len(splits))), 2**64]
        ranges = {split: range(edges[place], edges[place + 1]) for place, split in enumerate(reversed(splits))}
        chosen = {split: bytes(key in ranges[split] for key in keys) for split in splits}
        return chosen, "document" if by_document else "sentence"

    def split(self, chosen: bytes, spellings: dict[str, str]) -> CorpusSplit:
        digest = hashlib.sha256(repr(sorted(spellings.values())).encode())
        for hashes in (self.word_hashes, self.span_hashes):
            digest.update(array("Q", compress(hashes, chosen)))
        return CorpusSplit(digest.hexdigest()[:16], partial(self._read, chosen, spellings))

    def _read(self, chosen: bytes, spellings: dict[str, str]) -> Iterator[Sentence]:
        records = (record for path in self.paths for record in read_records(path, self.rules))
        for record, wanted, *hashes in zip_longest(records, chosen, self.word_hashes, self.span_hashes):
            if wanted == 0:
                continue
            # Other sentences under the same fingerprint would spoil the cache.
            if record is None or list(_hashes(record)) != hashes:
                raise InerdError(f"{self.paths[0]} changed while it was in use. Run the command again.")
            spans = [Span(start, end, spellings[label.casefold()]) for start, end, label in record.spans]
            yield Sentence(record.words, spans)


def _tag_names(folder: Path) -> list[str]:
    """The names of integer tags, from `labels.txt` or T-NER's `label.json`."""
    if (path := folder / "labels.txt").is_file():
        return [line.strip() for _, line in numbered_lines(path) if line.strip()]
    try:
        tags = {number: tag for tag, number in json.loads((folder / "label.json").read_bytes()).items()}
        return [tags[number] for number in range(len(tags))]
    # No such file, or another tool's. If a tag turns out to be a number, the reader says what is needed.
    except (OSError, AttributeError, KeyError, TypeError, ValueError):
        return []


def _files(path: Path) -> dict[str, list[Path]]:
    if path.is_file():
        return {"train": [path]}
    if not path.is_dir():
        raise InerdError(f"{path} is a pipe or a device, but data is read more than once. Save it to a file.")
    if not (files := split_files(path)):
        raise InerdError(
            f"{path} has no file with train, validation (or valid, dev) or test in its name. "
            "Name the splits so, or give the path of a single file to have it split."
        )
    return files


def _about_files(path: Path, surveys: dict[str, _Survey]) -> Iterator[str]:
    """Where a folder could be meant otherwise than it is read."""
    for split, survey in surveys.items():
        if len(survey.paths) > 1:
            yield f"{split} is {len(survey.paths)} files, {survey.paths[0].name} to {survey.paths[-1].name}"
    used = {file for survey in surveys.values() for file in survey.paths}
    kinds = {format_suffix(file) for file in used}
    others = [file for file in path.glob("[!.]*") if file not in used and file.is_file()] if path.is_dir() else []
    if unread := sorted(file.name for file in others if format_suffix(file) in kinds and file.stem[:5] != "label"):
        yield f"not read, as their names give no split: {', '.join(unread[:10])}"


def corpus_name(path: Path) -> str:
    stem = path.resolve().name if path.is_dir() else Path(path.name.removesuffix(".gz")).stem
    return re.sub(r"[^\w.-]+", "_", stem).strip("._")[:100] or "data"


def open_own(path: Path, name: str, given_names: dict[str, str], overlaps: str) -> Corpus:
    rules = Rules(_tag_names(path if path.is_dir() else path.parent), overlaps=overlaps)
    surveys = {split: _Survey(paths, rules) for split, paths in _files(path).items()}
    if any(survey.notes[AT_HYPHEN] for survey in surveys.values()):
        # A model can find the London of "London-based" only if text is cut that way when it learns and when it tags.
        surveys = {split: _Survey(each.paths, rules._replace(split_hyphens=True)) for split, each in surveys.items()}
    labels = sum((survey.labels for survey in surveys.values()), Counter[str]())
    if not labels:
        raise InerdError(f"{path} holds no entity. Check that its tags or spans were exported.")
    # Labels that differ only in case are one, in the commonest spelling.
    spellings = {label.casefold(): label for label in sorted(labels, key=lambda each: (labels[each], each.isupper()))}
    types = readable_names(spellings.values(), given_names, str(path))

    parts = {split: (survey, b"\1" * len(survey.documents)) for split, survey in surveys.items()}
    report = [f"{count:,} {what}" for what, count in sum((s.notes for s in surveys.values()), Counter()).items()]
    if "train" in surveys and "validation" not in surveys:
        chosen, unit = surveys["train"].divide(SPLITS if path.is_file() else SPLITS[:2])
        parts |= {split: (surveys["train"], wanted) for split, wanted in chosen.items()}
        report.append(
            f"split by {unit} with a fixed seed, so test scores cover only the test share; "
            f"to score the whole file, put it in a folder as test{''.join(path.suffixes[-2:])} and give that folder"
            if path.is_file()
            else f"no validation file, so a tenth of train is held out, by {unit} with a fixed seed"
        )
    report += _about_files(path, surveys)
    report += [f"{old!r} is read as {new!r}" for old in labels if old != (new := spellings[old.casefold()])]

    present = [split for split in SPLITS if split in parts]
    sizes = ", ".join(f"{parts[split][1].count(1):,} {split}" for split in present)
    named = ", ".join(label if label == readable else f"{label} = {readable}" for label, readable in types.items())
    ranks.say("\n  ".join([f"{name}: {sizes} sentences", f"{labels.total():,} entities: {named}", *report]))
    return Corpus(name, types, {split: parts[split][0].split(parts[split][1], spellings) for split in present})
