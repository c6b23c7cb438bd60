"""A scored sentence: one line of a run's `predictions/<dataset>.jsonl`."""

from typing import NamedTuple

from inerd_train.corpora.sentence import Span


class ScoredSpan(NamedTuple):
    start: int
    end: int
    type: str
    score: float


class Invention(NamedTuple):
    """Output of free decoding that is malformed, of no listed type, or not in the sentence. It counts as wrong."""

    text: str
    type: str


class Prediction(NamedTuple):
    words: list[str]
    gold: list[Span]
    predicted: list[ScoredSpan]
    invented: list[Invention]
