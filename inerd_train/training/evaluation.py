"""Decoding labelled splits on all ranks, and scoring them."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from inerd_train import ranks
from inerd_train.corpora.sentence import Span
from inerd_train.decoding.engine import Decoder, Forward, Reading
from inerd_train.models.attention import KeyValueSlots
from inerd_train.models.network import Network
from inerd_train.progress import progress_bar
from inerd_train.results.predictions import Invention, Prediction, ScoredSpan
from inerd_train.results.scores import score
from inerd_train.sequences.cache import PreparedSplit
from inerd_train.sequences.format import Format
from inerd_train.sequences.grammar import Grammar
from inerd_train.sequences.packing import Row, filler
from inerd_train.sequences.vocabulary import Vocabulary
from inerd_train.settings import Decoding
from inerd_train.training import stopping

# Not the run's seed: runs are compared on the same sentences.
SAMPLE_SEED = 0
MALFORMED = "(malformed)"

Predictions = dict[str, list[Prediction]]


class _Abandoned(Exception):
    """This rank was asked to stop."""


class _InStep:
    """Under ZeRO-3 every forward pass needs all ranks, so those that are done keep running empty ones."""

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


@dataclass
class Evaluation:
    splits: Sequence[PreparedSplit]
    vocabulary: Vocabulary
    format: Format
    decoding: Decoding
    max_sentences: int | None

    def predict(self, network: Network, sharded_forward: Forward | None = None) -> Predictions:
        """Each sentence is decoded on one rank. The main rank gets all predictions, and the others none."""
        network.eval()
        rows = [split.sample(self.max_sentences, SAMPLE_SEED) for split in self.splits]
        # Dealing the sentences out in order of length balances the ranks' tokens.
        shares = [
            sample[np.argsort(split.column("tokens")[sample], kind="stable")][
                ranks.rank() :: ranks.world_size()
            ].tolist()
            for split, sample in zip(self.splits, rows, strict=True)
        ]
        in_step = _InStep(sharded_forward, filler(network.markers)) if sharded_forward else None
        found: dict[tuple[str, int], Reading] = {}
        bar = progress_bar(self.splits[0].split, sum(map(len, shares)), "sentence", leave=False)

        def advance(sentences: int) -> None:
            bar.update(sentences)
            if stopping.requested():
                raise _Abandoned

        with bar, suppress(_Abandoned):
            for split, share in zip(self.splits, shares, strict=True):
                grammar = Grammar(self.vocabulary, self.format, list(split.corpus.types.values()))
                decoder = Decoder(network, grammar, self.decoding == "free", in_step)
                readings = decoder.read([tokens for tokens, _ in split.tokenised(share)], advance)
                found |= {(split.corpus.name, row): reading for row, reading in zip(share, readings, strict=True)}
        if in_step:
            in_step.wait_for_others()
        stopping.stop_if_requested()
        found = {key: reading for part in ranks.gather(found) for key, reading in part.items()}
        if not ranks.is_main():
            return {}
        return {
            split.corpus.name: _predictions(split, sample.tolist(), found)
            for split, sample in zip(self.splits, rows, strict=True)
        }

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


def _predictions(split: PreparedSplit, rows: list[int], found: dict[tuple[str, int], Reading]) -> list[Prediction]:
    labels = list(split.corpus.types)
    columns = split.dataset.select_columns(["words", "spans"])[rows]
    predictions = []
    for row, words, gold in zip(rows, columns["words"], columns["spans"], strict=True):
        reading = found[split.corpus.name, row]
        predicted = [ScoredSpan(start, end, labels[kind], chance) for start, end, kind, chance in reading.mentions]
        predictions.append(
            Prediction(
                words,
                [Span(start, end, labels[kind]) for start, end, kind in gold],
                [span for span in predicted if span.type not in split.corpus.unscored],
                [Invention(text, MALFORMED if kind is None else labels[kind]) for text, kind in reading.inventions],
            )
        )
    return predictions
