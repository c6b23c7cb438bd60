"""Find entities in raw text or in words."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from pathlib import Path
from threading import Lock
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar, get_args

from inerd_train.decoding.search import Entity, Search
from inerd_train.decoding.wanted_types import Types, choose_types
from inerd_train.models.source import ModelSource, fetch_model
from inerd_train.runtime.device import current as current_device
from inerd_train.runtime.errors import InerdError
from inerd_train.runtime.host import rare_collections
from inerd_train.runtime.settings import READY, DecodingPrecision
from inerd_train.sequences.grammar import Grammar
from inerd_train.text.words import Place

if TYPE_CHECKING:
    import torch

    from inerd_train.decoding.decoder import Decoder

T = TypeVar("T")

# Enough to keep the decoder full for nearly all of a call, and few enough that memory stays flat.
WORDS_PER_CALL = 80_000
LONGEST_GIVEN_WORD = 10_000
REMEMBERED_LISTS = 64


class _Origin(NamedTuple):
    model: str
    revision: str | None
    base_model: str | None
    trust_remote_code: bool
    precision: DecodingPrecision | None
    device: str | None
    fingerprint: str
    """It also keeps `datasets.map` from reusing what it cached for other weights."""


def _unpickled(origin: _Origin) -> "Tagger":
    """A plain function, since dill, which `datasets` uses, cannot take a cached one."""
    return _reloaded(origin)


@lru_cache(1)  # Pools send the tagger anew with each task.
def _reloaded(origin: _Origin) -> "Tagger":
    source = fetch_trained_model(origin.model, origin.base_model, origin.trust_remote_code, origin.revision)
    if source.fingerprint() != origin.fingerprint:
        raise InerdError(f"{origin.model} no longer holds the weights that this tagger was pickled with.")
    return Tagger.from_source(source, origin.precision, origin.device)


class Tagger:
    """A trained model, ready to find entities."""

    def __init__(self, decoder: "Decoder", source: ModelSource) -> None:
        self.decoder, self._record = decoder, source.record
        self._grammar = lru_cache(REMEMBERED_LISTS)(
            lambda names, descriptions: Grammar(source.vocabulary, source.record.format, names, dict(descriptions))
        )
        self._origin: _Origin | None = None
        self._busy = Lock()  # The decoder serves one call at a time.

    @classmethod
    def from_pretrained(
        cls,
        model: str | Path = READY,
        *,
        revision: str | None = None,
        base_model: str | None = None,
        precision: DecodingPrecision | None = None,
        device: "str | torch.device | None" = None,
        trust_remote_code: bool = False,
    ) -> "Tagger":
        """Load a run folder, a model folder or a Hub id, which may have a branch, tag or commit as its `revision`."""
        return cls.from_source(fetch_trained_model(model, base_model, trust_remote_code, revision), precision, device)

    @classmethod
    def from_source(
        cls, source: ModelSource, precision: DecodingPrecision | None, device: "str | torch.device | None" = None
    ) -> "Tagger":
        if precision not in (None, *get_args(DecodingPrecision)):
            raise InerdError(f"the precision is {precision!r}. Choose from {', '.join(get_args(DecodingPrecision))}.")
        # Imported here, so that a wrong name fails before torch is.
        import torch

        from inerd_train.decoding.decoder import Decoder
        from inerd_train.models.loading import load_for_decoding

        place = current_device() if device is None else torch.device(device)
        tagger = cls(Decoder(load_for_decoding(source, precision, place)), source)
        base = source.whole.name
        moved = base if source.record.base and base != source.record.base.name else None
        tagger._origin = _Origin(
            source.name,
            source.revision,
            moved,
            source.trust_remote_code,
            precision,
            None if device is None else str(device),
            source.fingerprint(),
        )
        return tagger

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle says where the model is, and holds no weights."""
        return _unpickled, (self._origin,)

    @property
    def types(self) -> list[str]:
        """The types that come back when none are asked for."""
        return list(choose_types(self._record, None).returned.values())

    @rare_collections()
    def tag(
        self,
        texts: Iterable[str],
        types: Types | None = None,
        threshold: float = 0.0,
        progress: Callable[[float], object] | None = None,
    ) -> list[list[Entity]]:
        """The entities of each text, in order. `progress` is called with the characters done since its last call."""
        texts = _texts(texts)
        search = self.search(types, threshold)
        entities: list[list[Entity]] = [[] for _ in texts]
        sentences = ((number, places) for number, text in enumerate(texts) for places in search.sentences(text))
        for batch in in_batches(sentences, lambda sentence: len(sentence[1]), WORDS_PER_CALL):
            requests = [search.request(texts[number], places) for number, places in batch]
            with self._busy:
                self.decoder.decode(requests, _in_characters(progress, [places for _, places in batch]))
            for (number, places), request in zip(batch, requests, strict=True):
                entities[number] += search.entities(texts[number], places, request)
        return entities

    @rare_collections()
    def tag_words(
        self, sentences: Iterable[Sequence[str]], types: Types | None = None, threshold: float = 0.0
    ) -> list[list[Entity]]:
        """The entities of each sentence that is already split. An entity's text is its words, joined by spaces."""
        checked = [_words(sentence, number) for number, sentence in enumerate(sentences)]
        search = self.search(types, threshold)
        entities: list[list[Entity]] = []
        for batch in in_batches(checked, len, WORDS_PER_CALL):
            requests = list(map(search.word_request, batch))
            with self._busy:
                self.decoder.decode(requests)
            entities += map(list, map(search.word_entities, batch, requests))
        return entities

    def search(self, types: Types | None = None, threshold: float = 0.0) -> Search:
        """Check a question. It is for code that drives `decoder` itself, as the server does."""
        if not 0 <= threshold <= 1:
            raise InerdError(f"the threshold is {threshold}, but scores run from 0 to 1")
        wanted = choose_types(self._record, types)
        grammar = self._grammar(tuple(wanted.listed), tuple(wanted.descriptions.items()))
        return Search(grammar, wanted, threshold, self._record.cuts)


def fetch_trained_model(
    model: str | Path, base_model: str | None, trust_remote_code: bool, revision: str | None = None
) -> ModelSource:
    source = fetch_model(model, base_model, trust_remote_code, revision)
    if revision and not source.revision:
        raise InerdError(f"{model} is a folder, and only a model on the Hub has revisions. Leave the revision out.")
    if not source.record.stages:
        raise InerdError(
            f"{model} has not been trained to find entities. "
            f"Train it with `inerd finetune --model {model} --dataset DATA`, then tag with the run folder."
        )
    return source


def in_batches(items: Iterable[T], weigh: Callable[[T], int], limit: int) -> Iterator[list[T]]:
    """Lists of consecutive items, each ended by the item that brings it to the limit."""
    batch, weight = [], 0
    for item in items:
        batch.append(item)
        weight += weigh(item)
        if weight >= limit:
            yield batch
            batch, weight = [], 0
    if batch:
        yield batch


def _texts(texts: Iterable[str]) -> list[str]:
    if isinstance(texts, str | bytes):
        raise InerdError("tag takes a list of texts. For one text, call tag([text])[0].")
    texts = list(texts)
    for number, text in enumerate(texts):
        if not isinstance(text, str):
            advice = " For lists of words, call tag_words." if isinstance(text, list | tuple) else ""
            raise InerdError(f"text {number} is of type {type(text).__name__}, not str.{advice}")
    return texts


def _words(sentence: Sequence[str], number: int) -> list[str]:
    if isinstance(sentence, str | bytes) or not isinstance(sentence, Iterable):
        raise InerdError('tag_words takes a list of word lists, such as [["Ada", "left"]]. For raw text, call tag.')
    for word in (words := list(sentence)):
        if not isinstance(word, str):
            raise InerdError(f"sentence {number} has a word of type {type(word).__name__}, not str")
        if len(word) > LONGEST_GIVEN_WORD:
            raise InerdError(
                f"sentence {number} has a word of {len(word):,} characters, and the limit is {LONGEST_GIVEN_WORD:,}. "
                "For raw text, call tag."
            )
    return words


def _in_characters(
    progress: Callable[[float], object] | None, sentences: list[list[Place]]
) -> Callable[[int], object] | None:
    if progress is None:
        return None
    mean_length = sum(places[-1][1] - places[0][0] for places in sentences) / len(sentences)
    return lambda count: progress(count * mean_length)
