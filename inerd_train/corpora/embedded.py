"""The small corpus inside the package: a sentence a line, with entities written as `[PER Ada Lovelace]`."""

import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from inerd_train.corpora.built_in import fingerprint
from inerd_train.corpora.corpus import Corpus, CorpusSplit
from inerd_train.corpora.folders import SPLITS
from inerd_train.corpora.sentence import Sentence, Span

NAME = "sample"
_TYPES = {"PER": "person", "ORG": "organisation", "LOC": "location", "PROD": "product"}


def _read(path: Path) -> Iterator[Sentence]:
    for line in path.read_text(encoding="utf-8").splitlines():
        sentence = Sentence([], [])
        for label, mention, word in re.findall(r"\[(\w+) (.+?)]|(\S+)", line):
            start = len(sentence.words)
            sentence.words.extend((mention or word).split())
            if label:
                sentence.spans.append(Span(start, len(sentence.words), label))
        yield sentence


def open_embedded() -> Corpus:
    paths = {split: Path(__file__).with_name(NAME) / f"{split}.txt" for split in SPLITS}
    splits = {split: CorpusSplit(fingerprint([path]), partial(_read, path)) for split, path in paths.items()}
    credit = "invented sentences, model-written and model-labelled"
    return Corpus(NAME, dict(_TYPES), splits, "part of inerd-train", credit, ("disease", "protein", "cell line", "RNA"))
