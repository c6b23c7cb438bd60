"""The sequence format: `<start> [type list] sentence <CT> mention <TCS> type <ES> ... <end>`."""

from dataclasses import dataclass
from itertools import accumulate, chain
from typing import NamedTuple

from inerd_train.runtime.errors import InerdError
from inerd_train.runtime.settings import Loss, Order

MARKERS = ("<CT>", "<TCS>", "<ES>")


@dataclass(frozen=True)
class Format:
    """The three switches. A saved model records them."""

    order: Order = "mention-first"
    type_list: bool = True
    loss: Loss = "restricted"

    def switched(self, order: Order | None, type_list: bool | None, loss: Loss | None = None) -> "Format":
        return Format(order or self.order, self.type_list if type_list is None else type_list, loss or self.loss)

    @property
    def scans_for_mentions(self) -> bool:
        """Whether a mention's first word is chosen by going through the sentence, and not by a softmax."""
        return self.order == "mention-first" and self.loss == "restricted"

    def require_free_decoding(self) -> None:
        if self.loss == "restricted":
            raise InerdError(
                "Free decoding needs a model trained with --loss full. "
                "The restricted loss teaches a model to choose only among the tokens that the grammar allows."
            )


class InOrder(list[int]):
    """Allowed tokens that are weighed one after the other, each against the last."""


class Markers(NamedTuple):
    """The ids of `MARKERS`, which are named as in the paper."""

    combine: int
    type_content: int
    entity: int


class Tokens(NamedTuple):
    """A tokenised sentence. Word `i` is `ids[bounds[i]:bounds[i + 1]]`, and is never empty."""

    ids: list[int]
    bounds: list[int]

    @classmethod
    def of_words(cls, words: list[tuple[int, ...]]) -> "Tokens":
        return cls(list(chain.from_iterable(words)), [0, *accumulate(map(len, words))])

    @property
    def words(self) -> int:
        return len(self.bounds) - 1

    def ids_of(self, start: int, end: int) -> list[int]:
        return self.ids[self.bounds[start] : self.bounds[end]]

    def part(self, start: int, end: int) -> "Tokens":
        first = self.bounds[start]
        return Tokens(self.ids_of(start, end), [bound - first for bound in self.bounds[start : end + 1]])


class Mention(NamedTuple):
    """A run of words, end exclusive, with its type's place in the grammar's list."""

    start: int
    end: int
    type: int
    score: float = 1.0
