"""NuNER and Pile-NER: large, model-labelled, and with whatever types the labelling model thought of."""

import json
from collections import Counter
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

from inerd_train.corpora.built_in import fingerprint, held_out
from inerd_train.corpora.corpus import Corpus, CorpusSplit, Sentence, Span
from inerd_train.corpora.downloads import HUB_PREFIX, hub_folder
from inerd_train.corpora.folders import split_files
from inerd_train.corpora.readers.any_layout import read_records
from inerd_train.corpora.readers.tags import Rules
from inerd_train.runtime import ranks
from inerd_train.runtime.errors import InerdError
from inerd_train.runtime.files import cache_dir, fill_once

VALIDATION_SENTENCES = 1000


class OpenEntry(NamedTuple):
    repository: str
    split: str
    licence: str
    credit: str
    sentences: int
    """About. It and `tokens_per_sentence` serve estimates."""
    tokens_per_sentence: int


OPEN_CORPORA = {
    "nuner": OpenEntry(
        "numind/NuNER", "entity", "see its Hub page", "model-labelled; Bogdanov et al. 2024", 1_000_000, 60
    ),
    "pile_ner": OpenEntry(
        "Universal-NER/Pile-NER-type",
        "train",
        "CC BY-NC 4.0",
        "model-labelled (ChatGPT); Zhou et al. 2023",
        400_000,
        50,
    ),
}


def open_open_corpus(name: str, data_dir: Path | None) -> Corpus:
    """Finding the mentions in their texts takes minutes, so it is done once, into the cache."""
    entry = OPEN_CORPORA[name]
    paths = split_files(data_dir / name).get("train") if data_dir else None
    if not paths:
        paths = [hub_folder(HUB_PREFIX + entry.repository, entry.split)[0] / "train.parquet"]
    key = fingerprint(paths)
    folder = cache_dir() / "corpora" / f"{name}-{key}"
    fill_once(folder, partial(_place_mentions, name, paths))
    sentences, types = json.loads((folder / "types.json").read_bytes())
    whole = CorpusSplit(key, partial(_read, folder / "sentences.jsonl"))
    splits = held_out(whole, max(sentences // VALIDATION_SENTENCES, 10))
    named = {each: each for each in types}
    return Corpus(
        name, named, splits, entry.licence, entry.credit, built_in=True, wordings=("general",), free_types=True
    )


def _place_mentions(name: str, paths: list[Path], folder: Path) -> None:
    sentences, types, notes = 0, Counter[str](), Counter[str]()
    records = (record for path in paths for record in read_records(path, Rules(cuts=("hyphens",)), notes))
    with (folder / "sentences.jsonl").open("w") as file, ranks.progress_bar(name, None, "sentence") as bar:
        for record in records:
            bar.update()
            if record.off_words:
                notes["sentences with a mention that is not whole words left out"] += 1
                continue
            sentences += 1
            types.update(span.type for span in record.spans)
            file.write(json.dumps([record.words, record.spans]) + "\n")
    if not types:
        raise InerdError(f"{paths[0]} holds no entity, so it is not {name}.")
    (folder / "types.json").write_text(json.dumps([sentences, [each for each, _ in types.most_common()]]))
    report = [f"{count:,} {what}" for what, count in notes.items()]
    ranks.say("\n  ".join([f"{name}: {sentences:,} sentences, {len(types):,} types", *report]))


def _read(path: Path) -> Iterator[Sentence]:
    with path.open() as file:
        for words, spans in map(json.loads, file):
            yield Sentence(words, [Span(*span) for span in spans])
