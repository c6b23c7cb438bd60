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

from inerd_train.corpora import first_rules
from inerd_train.corpora.corpus import Corpus, CorpusSplit, Sentence, Span, TextSentence, Unplaced, text_hash, text_key
from inerd_train.corpora.folders import SPLITS, brat_files, split_files
from inerd_train.corpora.readers.any_layout import read_records
from inerd_train.corpora.readers.tags import Record, Rules
from inerd_train.corpora.type_names import readable_names
from inerd_train.runtime import ranks
from inerd_train.runtime.errors import InerdError
from inerd_train.text.lines import fault, format_suffix, numbered_lines
from inerd_train.text.words import Cuts

HELD_OUT_SHARE = 0.1
# A longer document would tip the shares, so its sentences go their own ways.
LONGEST_WHOLE_DOCUMENT = 100
# Cutting between all letters makes sentences much longer, so a few careless spans should not cause it.
LETTER_CUT_SHARE = 0.05


def _hashes(record: Record) -> tuple[int, int]:
    """Of the words, and of the spans."""
    spans = [(start, end, label.casefold()) for start, end, label in record.spans]
    return text_hash("\0".join(record.words)), text_hash(repr(spans + list(record.off_words or ())))


@dataclass
class _Survey:
    """What is kept of a split's files: a few numbers for each sentence, and no text."""

    paths: list[Path]
    rules: Rules
    labels: Counter[str] = field(default_factory=Counter)
    notes: Counter[str] = field(default_factory=Counter)
    keys: array = field(default_factory=partial(array, "Q"))
    word_hashes: array = field(default_factory=partial(array, "Q"))
    span_hashes: array = field(default_factory=partial(array, "Q"))
    documents: array = field(default_factory=partial(array, "Q"))
    entities: array = field(default_factory=partial(array, "I"))
    wanted_cuts: dict[int, list[frozenset[str]]] = field(default_factory=dict)
    """For a sentence with spans that are not whole words, the cuts that each of those needs."""
    is_raw: bool = False

    def __post_init__(self) -> None:
        numbers: dict[Hashable, int] = {}
        for path in self.paths:
            for record in read_records(path, self.rules, self.notes):
                try:
                    word_hash, span_hash = _hashes(record)
                except UnicodeEncodeError:
                    raise fault(path, record.line, "the text holds half of an emoji. Remove it.") from None
                self.is_raw |= record.off_words is not None
                if record.off_words:
                    self.wanted_cuts[len(self.keys)] = [frozenset(span.cuts) for span in record.off_words]
                self.keys.append(text_key(record.words))
                self.word_hashes.append(word_hash)
                self.span_hashes.append(span_hash)
                document = (path, record.document) if record.document else None
                self.documents.append(numbers.setdefault(document, len(numbers)))
                labels = [span.type for spans in (record.spans, record.off_words or ()) for span in spans]
                self.entities.append(len(labels))
                self.labels.update(labels)
        if not self.keys:
            raise InerdError(f"{self.paths[0]} holds no labelled sentence.")

    def divide(self, splits: tuple[str, ...]) -> dict[str, bytes]:
        """Which sentences each split gets. A document's own text decides, so it keeps its split as the file grows."""
        if len(set(self.keys)) < len(splits):
            raise InerdError(
                f"{self.paths[0]} has too few different sentences to make {len(splits)} splits. "
                "Check its sentence breaks, or put it in a folder beside files for the other splits."
            )
        if self.rules.first_rules:
            return first_rules.divide(self.documents, self.word_hashes, splits)
        sums, sizes = array("Q", [0]) * (max(self.documents) + 1), Counter(self.documents)
        for document, key in zip(self.documents, self.keys, strict=True):
            sums[document] = (sums[document] + key) % 2**64
        pairs = zip(self.documents, self.keys, strict=True)
        keys = array(
            "Q", (sums[document] if sizes[document] <= LONGEST_WHOLE_DOCUMENT else key for document, key in pairs)
        )
        keys = keys if len(set(keys)) >= len(splits) else self.keys
        # Each split has a range of keys. One that finds none there takes the next, or the highest that is left.
        ranked, edge, split_of = sorted(set(keys), reverse=True), 0.0, {}
        for split in reversed(splits):
            edge = 2**64 if split == "train" else edge + HELD_OUT_SHARE * 2**64
            split_of[ranked.pop()] = split
            while len(ranked) > splits.index(split) and ranked[-1] < edge:
                split_of[ranked.pop()] = split
        return {split: bytes(split_of[key] == split for key in keys) for split in splits}

    def learnt_cuts(self, chosen: bytes) -> Cuts:
        """How finely words must be cut for the chosen sentences' spans to be whole words."""
        wanted = Counter(
            cut for row, spans in self.wanted_cuts.items() if chosen[row] for span in spans for cut in span
        )
        if wanted["characters"] < LETTER_CUT_SHARE * sum(compress(self.entities, chosen)):
            del wanted["characters"]
        return tuple(sorted(wanted.keys() - {"sentences"}))

    def split(self, chosen: bytes, spellings: dict[str, str], cuts: Cuts) -> CorpusSplit:
        digest = hashlib.sha256(repr(sorted(spellings.values())).encode())
        for hashes in (self.word_hashes, self.span_hashes):
            digest.update(array("Q", compress(hashes, chosen)))
        rules = self.rules._replace(cuts=cuts) if self.is_raw else self.rules
        digest.update(" ".join(rules.cuts).encode() if rules != self.rules else b"")
        return CorpusSplit(digest.hexdigest()[:16], partial(self._read, chosen, spellings, rules))

    def _read(self, chosen: bytes, spellings: dict[str, str], rules: Rules) -> Iterator[Sentence]:
        records = (record for path in self.paths for record in read_records(path, rules))
        for record, wanted, key, *hashes in zip_longest(records, chosen, self.keys, self.word_hashes, self.span_hashes):
            if wanted == 0:
                continue
            # Other sentences under the same fingerprint would spoil the cache.
            if not record or (
                list(_hashes(record)) != hashes if rules == self.rules else text_key(record.words) != key
            ):
                raise InerdError(f"{self.paths[0]} changed while it was in use. Run the command again.")
            spans = [Span(start, end, spellings[label.casefold()]) for start, end, label in record.spans]
            unreachable = [Unplaced(span.text, spellings[span.type.casefold()]) for span in record.off_words or ()]
            yield TextSentence(record.words, spans, unreachable) if unreachable else Sentence(record.words, spans)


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
    """By split. Data that has no splits of its own comes under the empty name."""
    if path.is_file():
        return {"": [path]}
    if not path.is_dir():
        raise InerdError(f"{path} is a pipe or a device, but data is read more than once. Save it to a file.")
    if not (files := {"": brat} if (brat := brat_files(path)) else split_files(path)):
        raise InerdError(
            f"{path} has no file with train, validation (or valid, dev) or test in its name. "
            "Name the splits so, or give the path of a single file to have it split."
        )
    return files


def _refuse_folds(path: Path, surveys: dict[str, _Survey]) -> None:
    """Folds of a cross-validation look like one split in numbered files."""
    train, held_out = surveys.get("train"), surveys.get("test") or surveys.get("validation")
    if train and held_out and len(train.paths) == len(held_out.paths) > 1:
        trained = set(train.keys)
        if 2 * sum(key in trained for key in held_out.keys) > len(held_out.keys):
            names = ", ".join(file.name for file in train.paths[:10])
            raise InerdError(f"{path}: {names} are folds, which hold each other's test sentences. Give each a folder.")


def _about_files(path: Path, surveys: dict[str, _Survey]) -> Iterator[str]:
    """Where a folder could be meant otherwise than it is read."""
    for split, survey in surveys.items():
        if len(survey.paths) > 1:
            yield f"{split or 'it'} is {len(survey.paths)} files, {survey.paths[0].name} to {survey.paths[-1].name}"
    used = {file for survey in surveys.values() for file in survey.paths}
    kinds = {format_suffix(file) for file in used}
    others = [file for file in path.glob("[!.]*") if file not in used and file.is_file()] if path.is_dir() else []
    if unread := sorted(file.name for file in others if format_suffix(file) in kinds and file.stem[:5] != "label"):
        yield f"not read, as their names give no split: {', '.join(unread[:10])}"


def corpus_name(path: Path) -> str:
    stem = path.resolve().name if path.is_dir() else Path(path.name.removesuffix(".gz")).stem
    return re.sub(r"[^\w.-]+", "_", stem).strip("._")[:100] or "data"


def _spellings(labels: Counter[str], given_names: dict[str, str]) -> dict[str, str]:
    """Each case-folded label's commonest spelling. Labels that were given one name are one, too."""
    by_use = sorted(labels, key=lambda label: (labels[label], label.isupper()))
    first = {given_names.get(label.casefold(), (label.casefold(),)): label for label in by_use}
    return {label.casefold(): first[given_names.get(label.casefold(), (label.casefold(),))] for label in by_use}


def open_own(path: Path, name: str, given_names: dict[str, str], rules: Rules, whole: bool) -> Corpus:
    """With `whole`, data that has no splits of its own is all for testing."""
    rules = rules._replace(tag_names=_tag_names(path if path.is_dir() else path.parent))
    surveys = {split: _Survey(paths, rules) for split, paths in _files(path).items()}
    if rules.first_rules and any(survey.notes["hyphens"] for survey in surveys.values()):
        rules = rules._replace(cuts=("hyphens",))
        surveys = {split: _Survey(each.paths, rules) for split, each in surveys.items()}
    _refuse_folds(path, surveys)
    labels = sum((survey.labels for survey in surveys.values()), Counter[str]())
    if not labels:
        raise InerdError(f"{path} holds no entity. Check that its tags or spans were exported.")
    spellings = _spellings(labels, given_names)
    types = readable_names(dict.fromkeys(spellings.values()), given_names, str(path))

    parts = {split or "test": (survey, b"\1" * len(survey.keys)) for split, survey in surveys.items()}
    report = [f"{count:,} {what}" for what, count in sum((s.notes for s in surveys.values()), Counter()).items()]
    if "" in surveys and not whole:
        parts = {split: (surveys[""], chosen) for split, chosen in surveys[""].divide(SPLITS).items()}
        report.append("split by a hash of each document's text")
    elif "train" in surveys and "validation" not in surveys:
        parts |= {split: (surveys["train"], chosen) for split, chosen in surveys["train"].divide(SPLITS[:2]).items()}
        report.append("no validation file, so about a tenth of train is held out, by a hash of each document's text")
    is_raw = any(survey.is_raw for survey in surveys.values())
    learnt = rules.cuts or (parts["train"][0].learnt_cuts(parts["train"][1]) if "train" in parts else ())
    report += [f"words are cut at {', '.join(learnt)}, as the training spans are"] * bool(learnt)
    report += _about_files(path, surveys)
    report += [f"{old!r} is read as {new!r}" for old in labels if old != (new := spellings[old.casefold()])]

    present = [split for split in SPLITS if split in parts]
    sizes = ", ".join(f"{parts[split][1].count(1):,} {split}" for split in present)
    named = ", ".join(label if label == readable else f"{label} = {readable}" for label, readable in types.items())
    if not rules.first_rules:
        ranks.say("\n  ".join([f"{name}: {sizes} sentences", f"{labels.total():,} entities: {named}", *report]))

    def cut_at(cuts: Cuts) -> Corpus:
        splits = {split: parts[split][0].split(parts[split][1], spellings, cuts) for split in present}
        recut = cut_at if is_raw and not rules.first_rules else None
        return Corpus(name, types, splits, cuts=cuts if is_raw else None, recut=recut, unsplit="" in surveys and whole)

    return cut_at(learnt)
