"""A loaded model that finds entities in sentences of words."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from threading import Lock

import torch

from inerd_train import ranks
from inerd_train.decoding.engine import Decoder, Progress
from inerd_train.models.loading import load_for_decoding
from inerd_train.models.network import Network
from inerd_train.models.record import ModelRecord
from inerd_train.models.source import fetch_model
from inerd_train.models.tokenizer import load_vocabulary
from inerd_train.results.predictions import ScoredSpan
from inerd_train.sequences.grammar import Grammar
from inerd_train.sequences.vocabulary import Vocabulary
from inerd_train.settings import Precision


class Recogniser:
    def __init__(self, network: Network, vocabulary: Vocabulary, card: ModelRecord) -> None:
        self.network = network
        self.vocabulary = vocabulary
        self.card = card
        self._decoder: Decoder | None = None
        self._busy = Lock()  # The decoder's cache serves one call at a time.

    @classmethod
    def load(
        cls,
        model: str | Path,
        *,
        base_model: str | None = None,
        precision: Precision | None = None,
        device: str | torch.device | None = None,
        trust_remote_code: bool = False,
    ) -> "Recogniser":
        source = fetch_model(model, base_model)
        place = ranks.device() if device is None else torch.device(device)
        vocabulary = load_vocabulary(source, trust_remote_code)
        network = load_for_decoding(source, vocabulary, precision, place, trust_remote_code)
        return cls(network, vocabulary, source.record)

    def find(
        self, sentences: Sequence[Sequence[str]], types: Mapping[str, str], progress: Progress | None = None
    ) -> list[list[ScoredSpan]]:
        """`types` maps each label to return to the name that the model reads and writes."""
        labels, names = list(types), list(types.values())
        tokenised = [self.vocabulary.sentence(words) for words in sentences]
        with self._busy:
            if self._decoder is None or self._decoder.grammar.type_names != names:
                self._decoder = Decoder(self.network, Grammar(self.vocabulary, self.card.format, names))
            readings = self._decoder.read(tokenised, progress)
        return [[ScoredSpan(m.start, m.end, labels[m.type], m.score) for m in reading.mentions] for reading in readings]
