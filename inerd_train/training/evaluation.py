"""Decoding labelled splits on all ranks, and scoring them."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from inerd_train.corpora.corpus import Span
from inerd_train.decoding.decoder import Decoder, Forward, Request
from inerd_train.models.attention import KeyValueSlots
from inerd_train.models.network import Network
from inerd_train.runs.predictions import Invention, Prediction, ScoredSpan
from inerd_train.runs.scores import score
from inerd_train.runtime import ranks, stopping
from inerd_train.runtime.settings import Decoding
from inerd_train.sequences.cache import PreparedSplit
from inerd_train.sequences.format import Format
from inerd_train.sequences.grammar import Grammar
from inerd_train.sequences.packing import Indices, Row, filler
from inerd_train.sequences.vocabulary import Vocabulary

# Not the run's seed: runs are compared on the same sentences.
SAMPLE_SEED = 0
MALFORMED = "(malformed)"

Predictions = dict[str, list[Prediction]]


class _Abandoned(Exception):
    """This rank was asked to stop."""


class _InStep:
    """A forward pass under ZeRO-3. Each needs all ranks, so those that are done keep running empty ones."""

    def __init__(self, forward: Forward, empty: Row) -> None:
        self._forward = forward
        self._empty = empty

    def __call__(self, row: Row, cache: KeyValueSlots | None) -> Tensor:
        ranks.total(1)
        return self._forward(row, cache)

    @torch.no_grad()
    def wait_for_others(self) -> None:
        while ranks.total(0)[0]:
            self._forward(self._empty, None)


@dataclass(frozen=True)
class Evaluation:
    """Splits to decode and score."""

    splits: Sequence[PreparedSplit]
    vocabulary: Vocabulary
    format: Format
    decoding: Decoding
    max_sentences: int | None
    follow_gold: bool = False
    """Do all the work, but answer with the gold entities. That times a model before it is trained."""

    def rows(self, split: PreparedSplit) -> Indices:
        return split.sample(self.max_sentences, SAMPLE_SEED)

    def tokens(self) -> int:
        """About as many as decoding feeds: the sentences, their mentions again, and some for each entity's type."""
        weights = {"tokens": 1, "mention_tokens": 1, "entities": 3}
        return sum(int(w * s.column(name)[self.rows(s)].sum()) for s in self.splits for name, w in weights.items())

    def predict(self, network: Network, sharded_forward: Forward | None = None) -> Predictions:
        """Each sentence is decoded on one rank. The main rank gets all predictions, and the others none."""
        network.eval()
        requests = dict(self._own_requests())
        in_step = _InStep(sharded_forward, filler(network.markers)) if sharded_forward else None
        bar = ranks.progress_bar(self.splits[0].split, len(requests), "sentence", leave=False)

        def advance(sentences: int) -> None:
            bar.update(sentences)
            if stopping.requested():
                raise _Abandoned

        with bar, suppress(_Abandoned):
            Decoder(network, self.decoding == "free", in_step).decode(requests.values(), advance)
        if in_step:
            in_step.wait_for_others()
        stopping.stop_if_requested()
        own = {key: (request.mentions, request.inventions) for key, request in requests.items()}
        found = {key: answer for part in ranks.gather(own) for key, answer in part.items()}
        if not ranks.is_main():
            return {}
        return {split.corpus.name: _predictions(split, self.rows(split).tolist(), found) for split in self.splits}

    def _own_requests(self) -> Iterator[tuple[tuple[str, int], Request]]:
        """This rank's share, by corpus and row. Dealing the sentences out in order of length balances the tokens."""
        for split in self.splits:
            grammar, rows = Grammar(self.vocabulary, self.format, list(split.corpus.types.values())), self.rows(split)
            by_length = rows[np.argsort(split.column("tokens")[rows], kind="stable")]
            share = by_length[ranks.rank() :: ranks.world_size()].tolist()
            for row, (tokens, gold) in zip(share, split.tokenised(share), strict=True):
                yield (split.corpus.name, row), Request(tokens, grammar, gold if self.follow_gold else None)

    def metrics(self, predictions: Predictions) -> dict[str, Any]:
        return {
            split.corpus.name: {
                "split": split.split,
                **score(predictions[split.corpus.name]),
                "decoding": self.decoding,
                "partial": split.partial,
                "sampled": len(predictions[split.corpus.name]) < split.sentences,
            }
            for split in self.splits
        }


def _predictions(split: PreparedSplit, rows: list[int], found: dict[tuple[str, int], Any]) -> list[Prediction]:
    labels = list(split.corpus.types)
    columns = split.dataset.select_columns(["words", "spans"])[rows]
    predictions = []
    for row, words, gold in zip(rows, columns["words"], columns["spans"], strict=True):
        mentions, inventions = found[split.corpus.name, row]
        predicted = [ScoredSpan(start, end, labels[kind], chance) for start, end, kind, chance in mentions]
        predictions.append(
            Prediction(
                words,
                [Span(start, end, labels[kind]) for start, end, kind in gold],
                [span for span in predicted if span.type not in split.corpus.unscored],
                [Invention(text, MALFORMED if kind is None else labels[kind]) for text, kind in inventions],
            )
        )
    return predictions
