"""The sequence format: `<start> [type list] sentence <CT> mention <TCS> type <ES> ... <end>`."""

from dataclasses import dataclass, replace
from enum import IntEnum
from itertools import accumulate, chain
from typing import NamedTuple

from inerd_train.runtime.errors import InerdError
from inerd_train.runtime.settings import Loss, Order

MARKERS = ("<CT>", "<TCS>", "<ES>")


@dataclass(frozen=True)
class Format:
    """The three switches, and what training adds to them. A saved model records all."""

    order: Order = "mention-first"
    type_list: bool = True
    loss: Loss = "restricted"
    skips: bool = False
    """The model has word terms, and has learnt to answer a wrong first word with `<ES>`."""
    nested: bool = False
    """Entities may lie inside each other, or cross."""
    rejects: bool = False
    """The list ends with "none", for mentions of unlisted types, and all of a name's words count in its choice."""

    def switched(self, order: Order | None, type_list: bool | None, loss: Loss | None = None) -> "Format":
        listed = self.type_list if type_list is None else type_list
        return replace(self, order=order or self.order, type_list=listed, loss=loss or self.loss)

    def for_training(self, nested: bool = False, varied_lists: bool = False) -> "Format":
        """What a new run teaches under these switches, on flat or nested data, with one list or many."""
        if nested and not self.scans_for_mentions:
            raise InerdError(
                "The training data has nested or overlapping entities, which need --order mention-first and "
                "--loss restricted. To keep this format and only the longest entities, pass --overlaps longest."
            )
        rejects = (varied_lists or self.rejects) and self.type_list and self.scans_for_mentions
        return replace(self, skips=self.scans_for_mentions, nested=nested, rejects=rejects)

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


class Naming(list[int]):
    """Allowed tokens of type names. Each is scored by a blend of tokens: those of the names that it leads to."""

    def __init__(self, blends: dict[int, dict[int, float]]) -> None:
        super().__init__(blends)
        self.tokens = [token for blend in blends.values() for token in blend]
        self.weights = [weight for blend in blends.values() for weight in blend.values()]
        self.owners = [place for place, blend in enumerate(blends.values()) for _ in blend]


class Term(IntEnum):
    """What the word terms say of a word."""

    STARTS = 0
    GOES_ON = 1
    STARTS_TWICE = 2
    GOES_ON_TWICE = 3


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

    def order(self) -> tuple[int, int]:
        """A sort key: by start, and outer before inner."""
        return self.start, -self.end
