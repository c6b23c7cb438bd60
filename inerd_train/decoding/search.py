"""One question to a model, its types and threshold: from text to requests, and from those to entities."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from inerd_train.decoding.request import Request
from inerd_train.decoding.wanted_types import WantedTypes
from inerd_train.sequences.grammar import Grammar
from inerd_train.text.words import Cuts, Place, split_text


class Entity(NamedTuple):
    """`start` and `end`, exclusive, count characters for `tag` and words for `tag_words`."""

    start: int
    end: int
    text: str
    type: str
    score: float


@dataclass(frozen=True)
class Search:
    grammar: Grammar
    wanted: WantedTypes
    threshold: float
    cuts: Cuts

    def sentences(self, text: str) -> Iterator[list[Place]]:
        """The places of each sentence's words."""
        return split_text(text, self.cuts)

    def request(self, text: str, places: Sequence[Place]) -> Request:
        return self.word_request([text[start:end] for start, end in places])

    def word_request(self, words: Sequence[str]) -> Request:
        return Request(self.grammar.vocabulary.sentence(words), self.grammar)

    def entities(self, text: str, places: Sequence[Place], finished: Request) -> Iterator[Entity]:
        for first, last, name, score in self.wanted.spans(finished.mentions, self.threshold):
            start, end = places[first][0], places[last - 1][1]
            yield Entity(start, end, text[start:end], name, score)

    def word_entities(self, words: Sequence[str], finished: Request) -> Iterator[Entity]:
        for start, end, name, score in self.wanted.spans(finished.mentions, self.threshold):
            yield Entity(start, end, " ".join(words[start:end]), name, score)
