"""What every corpus is read into."""

from typing import NamedTuple


class Span(NamedTuple):
    """An entity's place in words, end exclusive, with the corpus's own label."""

    start: int
    end: int
    type: str


class Sentence(NamedTuple):
    """At least one word, and spans that are in order and do not overlap."""

    words: list[str]
    spans: list[Span]
