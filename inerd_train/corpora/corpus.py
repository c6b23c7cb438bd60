"""A labelled corpus, built in or the user's own, and the sentences that it is read into."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple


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
    unscored: frozenset[str] = frozenset()
    """Labels that are in `types` only because a model expects them. The data has none, so they are not scored."""
