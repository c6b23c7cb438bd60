"""Decoding labelled splits on all ranks, and scoring them."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from random import Random
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from inerd_train.corpora.catalogue import MISC
from inerd_train.corpora.corpus import Span, Unplaced
from inerd_train.decoding.decoder import Decoder, Forward, Request
from inerd_train.decoding.wanted_types import ScoredTypes, WantedTypes
from inerd_train.models.attention import KeyValueSlots
from inerd_train.models.network import Network
from inerd_train.models.seen import SeenText
from inerd_train.runs.error_analysis import best_threshold, explanation
from inerd_train.runs.predictions import Prediction
from inerd_train.runs.scores import f1_without, score
from inerd_train.runtime import ranks, stopping
from inerd_train.runtime.errors import InerdError
from inerd_train.runtime.settings import Decoding
from inerd_train.sequences.cache import PreparedSplit
from inerd_train.sequences.format import Format
from inerd_train.sequences.grammar import Grammar
from inerd_train.sequences.packing import Indices, Row, filler
from inerd_train.sequences.vocabulary import Vocabulary
from inerd_train.training.batches import MIN_GROUP
from inerd_train.training.lists import ABSENT

# Not the run's seed: runs are compared on the same sentences.
SAMPLE_SEED = 0
MOST_SCORED_TYPES = 100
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
    seen: SeenText | None = None
    """What the model was trained and validated on, if that is known."""
    types: Mapping[str, ScoredTypes] = field(default_factory=dict)
    """By corpus. One that is missing is decoded with its own list."""
    threshold: float = 0.0
    trained_on: Collection[str] = ()
    """The corpora that the model has learnt from, by name."""
    follow_gold: bool = False
    """Do all the work, but answer with the gold entities. That times a model before it is trained."""

    def rows(self, split: PreparedSplit) -> Indices:
        """Those to score, in order. A smaller sample is part of a larger one."""
        shuffled = np.random.default_rng(SAMPLE_SEED).permutation(split.sentences)
        return np.sort(shuffled[~self._left_out(split)[shuffled]][: self.max_sentences])

    def _left_out(self, split: PreparedSplit) -> NDArray[np.bool_]:
        """A file that is scored whole may hold what the model learnt from."""
        if not (split.corpus.unsplit and self.seen):
            return np.zeros(split.sentences, bool)
        if (seen := np.isin(split.keys(np.arange(split.sentences)), np.concatenate(self.seen))).all():
            raise InerdError(f"The model was trained or validated on all of {split.corpus.name}. Score other text.")
        return seen

    @cached_property
    def _types(self) -> dict[str, ScoredTypes]:
        corpora = (split.corpus for split in self.splits)
        return {each.name: self.types.get(each.name) or ScoredTypes.as_trained(each) for each in corpora}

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
        return {split.corpus.name: self._predictions(split, found) for split in self.splits}

    def _lists(self, split: PreparedSplit) -> Iterator[tuple[Indices, WantedTypes]]:
        """The rows to score, with their list. An open-ended corpus gives each group its own types and some others."""
        rows, whole = self.rows(split), self._types[split.corpus.name].wanted
        if not self._has_short_lists(split):
            yield rows, whole
            return
        random = Random(SAMPLE_SEED)
        for group in np.split(rows, range(MIN_GROUP, len(rows), MIN_GROUP)):
            present = [kind for _, spans in split.labelled(group.tolist()) for _, _, kind in spans]
            kinds = sorted({*present, *split.common_types(random, ABSENT[1])})[:MOST_SCORED_TYPES]
            yield group, whole._replace(listed=[whole.listed[kind] for kind in random.sample(kinds, len(kinds))])

    def _has_short_lists(self, split: PreparedSplit) -> bool:
        return split.corpus.open_ended and self.format.rejects

    def _own_requests(self) -> Iterator[tuple[tuple[str, int], Request]]:
        """This rank's share, by corpus and row. Dealing the sentences out in order of length balances the tokens."""
        for split in self.splits:
            lengths = split.column("tokens")
            for rows, wanted in self._lists(split):
                grammar = Grammar(self.vocabulary, self.format, wanted.listed, wanted.descriptions)
                share = rows[np.argsort(lengths[rows], kind="stable")][ranks.rank() :: ranks.world_size()].tolist()
                for row, (tokens, gold) in zip(share, split.tokenised(share), strict=True):
                    if self._has_short_lists(split):
                        gold = [mention._replace(type=0) for mention in gold]
                    yield (split.corpus.name, row), Request(tokens, grammar, gold if self.follow_gold else None)

    def _predictions(self, split: PreparedSplit, found: dict[tuple[str, int], Any]) -> list[Prediction]:
        merged = self._types[split.corpus.name].merged
        labels = [merged.get(label, label) for label in split.corpus.types]
        lists = {row: wanted for rows, wanted in self._lists(split) for row in rows.tolist()}
        columns = split.dataset.select_columns(["words", "spans", "unreachable"])[list(lists)]
        predictions = []
        for (row, wanted), words, gold, lost in zip(
            lists.items(), columns["words"], columns["spans"], columns["unreachable"], strict=True
        ):
            mentions, inventions = found[split.corpus.name, row]
            listed, returned, _ = wanted
            invented = [
                Unplaced(text, MALFORMED if kind is None else returned.get(listed[kind], listed[kind]))
                for text, kind in inventions
            ]
            spans = [Span(start, end, labels[kind]) for start, end, kind in gold]
            unreachable = [Unplaced(text, merged.get(label, label)) for text, label in lost]
            predictions.append(Prediction(words, spans, wanted.spans(mentions, self.threshold), invented, unreachable))
        return predictions

    def metrics(self, predictions: Predictions, validation: Predictions) -> dict[str, Any]:
        """The content of metrics.json. A threshold is chosen on `validation`, or on a validation split among these."""
        metrics = {}
        for split in self.splits:
            name, left_out = split.corpus.name, int(self._left_out(split).sum())
            scored = predictions[name]
            choosing = scored if split.split == "validation" else validation.get(name)
            metrics[name] = {
                "split": split.split,
                **score(scored),
                "decoding": self.decoding,
                "partial": split.partial,
                "sampled": len(scored) < split.sentences - left_out,
                "trained_on": name in self.trained_on,
                "described": bool(self._types[name].wanted.descriptions),
                "short_lists": self._has_short_lists(split),
                **({"f1_without_misc": f1_without(scored, MISC)} if MISC in split.corpus.types else {}),
                "also_in_training": self.seen and int(np.isin(split.keys(self.rows(split)), self.seen.trained).sum()),
                "seen_and_left_out": left_out,
                "unreachable": sum(len(row.unreachable) for row in scored),
                "unknown_labels": self._types[name].unknown,
                "best_threshold": best_threshold(choosing) if choosing else None,
                **explanation(scored),
            }
        return metrics
