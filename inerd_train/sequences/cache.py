"""The Arrow cache: each split tokenised once, and memory-mapped by every process that needs it."""

import hashlib
import json
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice, pairwise
from operator import ne
from pathlib import Path
from random import Random
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from inerd_train.corpora.corpus import Corpus, Sentence, text_key
from inerd_train.runtime.files import cache_dir, fill_once
from inerd_train.sequences.format import Format, Mention, Tokens
from inerd_train.sequences.grammar import Grammar
from inerd_train.sequences.vocabulary import Vocabulary

if TYPE_CHECKING:
    from datasets import Dataset

# Part of the key: raise it when the columns or the way words become ids change.
CACHE_FORMAT = 4
BATCH_SENTENCES = 4096
_HYPHEN = re.compile(r"-(?:(?<=[^\W\d]-)|(?<=[^\W\d] -)( ))[^\W\d]")


@dataclass
class PreparedSplit:
    """A tokenised split: ids, word bounds and spans. It has no answers, which depend on each step's type list."""

    corpus: Corpus
    split: str
    folder: Path
    sentences: int
    entities: int
    tokens: int
    misplaced: int
    """Gold entities that the default format would read back at another place."""
    overlapping: int
    """Entities that start inside the one before."""
    hyphen_balance: int
    """How many more words are written as "London - based" than as "London-based"."""

    @property
    def partial(self) -> bool:
        return self.sentences < (self.corpus.splits[self.split].published_sentences or 0)

    @cached_property
    def dataset(self) -> "Dataset":
        from datasets import Dataset

        return Dataset.from_file(str(self.folder / "sentences.arrow"))

    @cached_property
    def _token_columns(self) -> "Dataset":
        return self.dataset.select_columns(["ids", "bounds", "spans"])

    def tokenised(self, rows: Sequence[int]) -> list[tuple[Tokens, list[Mention]]]:
        """Each row's tokens and gold mentions, whose types count in the order of `corpus.types`."""
        columns = self._token_columns[rows]
        return [
            (Tokens(ids, bounds), [Mention(*span) for span in spans])
            for ids, bounds, spans in zip(columns["ids"], columns["bounds"], columns["spans"], strict=True)
        ]

    def labelled(self, rows: Sequence[int]) -> list[tuple[list[str], list[list[int]]]]:
        """Each row's words, and its spans as start, end and type."""
        columns = self._word_columns[rows]
        return list(zip(columns["words"], columns["spans"], strict=True))

    @cached_property
    def _word_columns(self) -> "Dataset":
        return self.dataset.select_columns(["words", "spans"])

    @cached_property
    def _running_counts(self) -> list[int]:
        counts = np.ones(len(self.corpus.types), np.int64)
        for chunk in self.dataset.data.column("spans").chunks:
            np.add.at(counts, chunk.flatten().flatten().to_numpy()[2::3], 1)
        return counts.cumsum().tolist()

    def common_types(self, random: Random, count: int) -> list[int]:
        """Types drawn by their frequency, with repeats."""
        return random.choices(range(len(self.corpus.types)), cum_weights=self._running_counts, k=count)

    def column(self, name: str) -> NDArray[np.int64]:
        """A count for each sentence: `tokens`, `mention_tokens`, `entities`, or `lost` for unreachable ones."""
        return self.dataset.data.column(name).to_numpy().astype(np.int64)

    def keys(self, rows: NDArray[np.int64]) -> NDArray[np.uint64]:
        return self.dataset.data.column("key").to_numpy()[rows]

    def sample(self, size: int | None, seed: int) -> NDArray[np.int64]:
        """Row numbers, in order. A smaller sample is part of a larger one."""
        return np.sort(np.random.default_rng(seed).permutation(self.sentences)[:size])


def prepare_split(
    corpus: Corpus, split: str, tokenizer_fingerprint: str, load_vocabulary: Callable[[], Vocabulary]
) -> PreparedSplit:
    """Loading a tokenizer takes seconds, so that happens only if the cache lacks the split."""
    key = json.dumps([CACHE_FORMAT, corpus.splits[split].fingerprint, list(corpus.types), tokenizer_fingerprint])
    folder = cache_dir() / "arrow" / hashlib.sha256(key.encode()).hexdigest()[:32]

    def fill(draft: Path) -> None:
        counts = _write(draft / "sentences.arrow", corpus, split, load_vocabulary())
        (draft / "counts.json").write_text(json.dumps(counts))

    fill_once(folder, fill)
    return PreparedSplit(corpus, split, folder, **json.loads((folder / "counts.json").read_text()))


def _write(path: Path, corpus: Corpus, split: str, vocabulary: Vocabulary) -> dict[str, int]:
    import pyarrow as pa

    numbers = pa.list_(pa.int32())
    schema = pa.schema(
        {
            "words": pa.list_(pa.string()),
            "ids": numbers,
            "bounds": numbers,
            "spans": pa.list_(numbers),  # start, end, type
            "tokens": pa.int32(),
            "mention_tokens": pa.int32(),
            "entities": pa.int32(),
            "unreachable": pa.list_(pa.list_(pa.string())),  # text, label
            "lost": pa.int32(),
            "key": pa.uint64(),
        }
    )
    counts = dict.fromkeys(("sentences", "entities", "tokens", "misplaced", "overlapping", "hyphen_balance"), 0)
    rows = _rows(corpus.splits[split].read(), list(corpus.types), vocabulary, counts)
    with pa.ipc.new_stream(str(path), schema) as writer:
        while batch := list(islice(rows, BATCH_SENTENCES)):
            writer.write_batch(pa.record_batch(list(zip(*batch, strict=True)), schema=schema))
    return counts


def _rows(
    sentences: Iterator[Sentence], labels: list[str], vocabulary: Vocabulary, counts: dict[str, int]
) -> Iterator[tuple[Any, ...]]:
    index_of = {label: index for index, label in enumerate(labels)}
    grammar = Grammar(
        vocabulary, Format().for_training(nested=True), ["entity"]
    )  # Types play no part in where a mention lands.
    for sentence in sentences:
        (words, spans), unreachable = sentence, getattr(sentence, "unreachable", [])
        tokens = vocabulary.sentence(words)
        counts["sentences"] += 1
        counts["entities"] += len(spans) + len(unreachable)
        counts["tokens"] += len(tokens.ids)
        counts["overlapping"] += sum(second.start < first.end for first, second in pairwise(spans))
        counts["hyphen_balance"] += sum(1 if spaced else -1 for spaced in _HYPHEN.findall(" ".join(words)))
        if any(words.index(words[span.start]) < span.start for span in spans):
            gold = [Mention(span.start, span.end, 0) for span in spans]
            counts["misplaced"] += sum(map(ne, gold, grammar.read(tokens, grammar.answer(tokens, gold))))
        yield (
            words,
            *tokens,
            [(span.start, span.end, index_of[span.type]) for span in spans],
            len(tokens.ids),
            sum(tokens.bounds[span.end] - tokens.bounds[span.start] for span in spans),
            len(spans),
            unreachable,
            len(unreachable),
            text_key(words),
        )
