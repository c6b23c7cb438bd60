"""A labelled corpus, built in or the user's own, and the sentences that it is read into."""

import hashlib
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from inerd_train.text.words import Cuts

MAX_TYPES = 1000
"""In one list. A corpus may have more."""


class Span(NamedTuple):
    """An entity's place in words, end exclusive, with the corpus's own label."""

    start: int
    end: int
    type: str


class Sentence(NamedTuple):
    """At least one word, and spans in order of their start, outer before inner."""

    words: list[str]
    spans: list[Span]


class ScoredSpan(NamedTuple):
    """A predicted `Span`."""

    start: int
    end: int
    type: str
    score: float


class Unplaced(NamedTuple):
    """An entity that is no run of a sentence's words: a model's invention, or gold that cuts a word or a sentence."""

    text: str
    type: str


class TextSentence(Sentence):
    """A sentence of raw text, with gold entities that no tagging of it can find."""

    unreachable: list[Unplaced]

    def __new__(cls, words: list[str], spans: list[Span], unreachable: list[Unplaced]) -> "TextSentence":
        sentence = super().__new__(cls, words, spans)
        sentence.unreachable = unreachable
        return sentence


def text_hash(text: str) -> int:
    """Not seeded by --seed: every run and every command must hold out the same sentences."""
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8, key=b"inerd-1").digest())


def text_key(words: Iterable[str]) -> int:
    """The same for a sentence however its words are cut and its accents are written."""
    return text_hash(unicodedata.normalize("NFC", "".join(words)))


@dataclass(frozen=True)
class CorpusSplit:
    fingerprint: str
    """Changes whenever the sentences would, and not when the files move."""
    read: Callable[[], Iterator[Sentence]]
    published_sentences: int | None = None
    """The size of the published split. A smaller local copy is partial."""


@dataclass(frozen=True)
class Corpus:
    name: str
    """Safe as a file name, and unique among the corpora of one command."""
    types: dict[str, str]
    """Each label with its readable name, in a fixed order. No two labels share a name."""
    splits: dict[str, CorpusSplit]
    """Those of train, validation and test that exist."""
    licence: str = ""
    credit: str = ""
    absent_types: tuple[str, ...] = ()
    """Readable names of types that do not occur in this corpus and cannot be confused with its own."""
    built_in: bool = False
    cuts: Cuts | None = None
    """For raw text, how finely its words are cut. None where the data comes as words."""
    recut: "Callable[[Cuts], Corpus] | None" = None
    """The same raw text, cut otherwise."""
    unsplit: bool = False
    """Its test split is all of a file, of which a model may have seen some."""
    descriptions: dict[str, str] = field(default_factory=dict)
    """By readable name: those that its list holds when it is scored."""
    wordings: tuple[str, ...] = ()
    """The files in `wordings/` that know its types."""
    free_types: bool = False
    """Whoever labelled it made up types as they went."""

    @property
    def open_ended(self) -> bool:
        """No one list holds its types, so each group of sentences needs its own."""
        return self.free_types or len(self.types) > MAX_TYPES

    def cut_at(self, cuts: Cuts) -> "Corpus":
        return replace(self.recut(cuts), types=self.types, descriptions=self.descriptions) if self.recut else self
