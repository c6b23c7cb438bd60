"""One thread that drives the decoder for many callers, who take turns to feed it."""

import logging
import traceback
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, InvalidStateError
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from queue import SimpleQueue
from threading import Thread
from typing import NamedTuple, Self

from inerd_train.decoding.decoder import Decoder
from inerd_train.decoding.request import Request
from inerd_train.decoding.search import Entity, Search
from inerd_train.runtime.errors import InerdError
from inerd_train.text.words import Place

# The tokens of unfinished sentences, in full steps: of a caller alone, of each of several, and of all together.
# A sentence stays for several steps, so these keep the steps efficient while next to nothing waits in the decoder.
ALONE, EACH, TOGETHER = 2.0, 0.25, 3.0


def log_fault(error: BaseException) -> None:
    """An exception's message may quote a text, so only its class and place are logged."""
    place = "".join(traceback.format_tb(error.__traceback__))
    logging.getLogger(__name__).error("A request failed with %s:\n%s", type(error).__name__, place)


@dataclass(eq=False)
class _Call:
    texts: Sequence[str]
    search: Search
    future: Future[list[list[Entity]]] = field(default_factory=Future)
    found: list[tuple[int, list[Entity]]] = field(default_factory=list)
    """For each sentence that was fed, its text's number and its entities."""
    tokens_in_decoder: int = 0
    all_fed: bool = False

    def __post_init__(self) -> None:
        self.unfed = ((n, places) for n, text in enumerate(self.texts) for places in self.search.sentences(text))

    @contextmanager
    def failing_alone(self) -> Iterator[None]:
        try:
            yield
        except BaseException as error:  # A panic in a Rust library is no Exception.
            with suppress(InvalidStateError):  # The caller may cancel at any time.
                self.future.set_exception(error if isinstance(error, Exception) else RuntimeError(repr(error)))

    def answer_if_whole(self) -> None:
        if self.all_fed and not self.tokens_in_decoder:
            entities: list[list[Entity]] = [[] for _ in self.texts]
            for number, found in self.found:
                entities[number] += found
            self.future.set_result(entities)


class _FedSentence(NamedTuple):
    call: _Call
    text: str
    places: list[Place]
    tokens: int
    entities: list[Entity]


class SharedDecoder:
    """A context manager. Inside it, any thread may call `tag`, and nothing else may use the decoder."""

    def __init__(self, decoder: Decoder) -> None:
        self._decoder = decoder
        self._arrivals: SimpleQueue[_Call | None] = SimpleQueue()
        self._calls: deque[_Call] = deque()  # The next to feed comes first.
        self._fed: dict[Request, _FedSentence] = {}
        self._thread = Thread(target=self._work, name="decoder")

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._arrivals.put(None)
        self._thread.join()

    def tag(self, texts: Sequence[str], search: Search) -> Future[list[list[Entity]]]:
        """The entities of each text. Cancelling the future stops the work."""
        self._arrivals.put(call := _Call(texts, search))
        return call.future

    def _work(self) -> None:
        while self._take_arrivals():
            self._feed()
            if self._decoder.busy:
                self._step()
            self._calls = deque(call for call in self._calls if not call.future.done())
            if self._fed and not self._calls:  # Nobody waits for these.
                self._fed.clear()
                self._decoder.clear()
        for call in self._calls:
            with call.failing_alone():
                raise InerdError("the server has stopped")

    def _take_arrivals(self) -> bool:
        """Wait if there is nothing to do. Return whether to go on."""
        while not self._calls or not self._arrivals.empty():
            if (call := self._arrivals.get()) is None:
                return False
            self._calls.append(call)
        return True

    def _feed(self) -> None:
        """Take a sentence from each call in turn, until all have their share or the decoder has enough."""
        share = self._decoder.step_tokens * (ALONE if len(self._calls) == 1 else EACH)
        room = self._decoder.step_tokens * TOGETHER - sum(sentence.tokens for sentence in self._fed.values())
        satisfied = []
        while room > 0 and self._calls:
            call = self._calls.popleft()
            if call.all_fed or call.future.done() or call.tokens_in_decoder >= share:
                satisfied.append(call)
                continue
            with call.failing_alone():
                room -= self._feed_sentence(call)
            self._calls.append(call)
        self._calls += satisfied

    def _feed_sentence(self, call: _Call) -> int:
        """Return the tokens that it counts for."""
        if (upcoming := next(call.unfed, None)) is None:
            call.all_fed = True
            call.answer_if_whole()
            return 0
        number, places = upcoming
        request = call.search.request(call.texts[number], places)
        self._decoder.add(request)
        # Capped, so that one endless sentence leaves room for other calls.
        tokens = min(len(request.sentence.ids), int(ALONE * self._decoder.step_tokens))
        self._fed[request] = sentence = _FedSentence(call, call.texts[number], places, tokens, [])
        call.found.append((number, sentence.entities))
        call.tokens_in_decoder += tokens
        return tokens

    def _step(self) -> None:
        try:
            finished = self._decoder.step()
        except BaseException as error:
            log_fault(error)
            return self._repeat_each_call_alone()
        for request in finished:
            self._deliver(self._fed.pop(request), request)

    def _repeat_each_call_alone(self) -> None:
        """A failed step empties the decoder, and does not say whose sentence was at fault."""
        lost: dict[_Call, list[_FedSentence]] = {}
        for sentence in self._fed.values():
            if not sentence.call.future.done():
                lost.setdefault(sentence.call, []).append(sentence)
        self._fed.clear()
        for call, sentences in lost.items():
            with call.failing_alone():
                requests = [call.search.request(sentence.text, sentence.places) for sentence in sentences]
                self._decoder.decode(requests)
                for sentence, request in zip(sentences, requests, strict=True):
                    self._deliver(sentence, request)

    def _deliver(self, sentence: _FedSentence, finished: Request) -> None:
        with (call := sentence.call).failing_alone():
            sentence.entities.extend(call.search.entities(sentence.text, sentence.places, finished))
            call.tokens_in_decoder -= sentence.tokens
            call.answer_if_whole()
