"""The type list of a group of training sentences. Lists keep changing, so that a model learns to go by the list."""

from collections.abc import Mapping, Sequence
from random import Random
from typing import NamedTuple

from inerd_train.corpora.corpus import Corpus
from inerd_train.corpora.wording import Wording, read_wordings
from inerd_train.sequences.cache import PreparedSplit
from inerd_train.sequences.format import Format
from inerd_train.sequences.grammar import Grammar
from inerd_train.sequences.vocabulary import Vocabulary

# For a model that leaves unlisted mentions out.
DROP_CHANCE, ADD_CHANCE, MAX_ADDED = 0.1, 0.3, 3

# For one that rejects them.
WHOLE_CHANCE, LONG_LIST = 0.4, 20
KEEP_CHANCE = 0.75
BROAD_ONLY_CHANCE, FEW_CHANCE = 0.25, 0.15
ABSENT = 2, 10
SYNONYM_CHANCE, DESCRIBED_CHANCE, DESCRIPTION_KEPT = 0.5, 0.25, 0.85
MOST_LIST_TOKENS = 768

_PLAIN = Wording()


def longest_list(corpus: Corpus, varied: bool) -> list[str]:
    """The names that training leaves room for, the corpus's own first."""
    own = list(corpus.types.values())
    if corpus.open_ended and varied:
        return own[:LONG_LIST]
    return own + [name for name in corpus.absent_types if varied and name not in own]


def varied_list(corpus: Corpus, random: Random) -> list[str]:
    """The types in a new order, at times with some left out or added."""
    names = list(corpus.types.values())
    absent = longest_list(corpus, varied=True)[len(names) :]
    if len(names) > 1 and random.random() < DROP_CHANCE:
        names = random.sample(names, random.randint(1, len(names) - 1))
    if absent and random.random() < ADD_CHANCE:
        names += random.sample(absent, random.randint(1, min(MAX_ADDED, len(absent))))
    random.shuffle(names)
    return names


class Drawn(NamedTuple):
    grammar: Grammar
    answers: list[list[int]]
    """For each sentence and each of its mentions, its type's place in the list, which may be that of "none"."""


class GroupLists:
    """Draws lists from the types that a group of sentences has, and from the rest of their corpus."""

    def __init__(
        self, split: PreparedSplit, vocabulary: Vocabulary, format: Format, room: int, long_share: float
    ) -> None:
        """`room` is the most tokens that a list may take, and `long_share` the chance of a long list as a whole."""
        self._split, self._vocabulary, self._format, self._room = split, vocabulary, format, room
        self._names = list(split.corpus.types.values())
        self._whole_chance = WHOLE_CHANCE if len(self._names) <= LONG_LIST else long_share
        self._wordings = read_wordings(*split.corpus.wordings)

    def draw(self, rows: Sequence[int], random: Random) -> Drawn:
        """A mention takes the narrowest of its names that is listed."""
        columns, untold = self._split.labelled(rows), set[str]()
        names = [[self._names_of(words, span, untold) for span in spans] for words, spans in columns]
        if not self._split.corpus.open_ended and random.random() < self._whole_chance:
            spelt = {name: name for name in random.sample(self._names, len(self._names))}
        else:
            spelt = self._spelt(self._some([each for sentence in names for each in sentence], untold, random), random)
        grammar = self._grammar(spelt, self._descriptions(spelt, random))
        places = dict(zip(spelt, range(len(grammar.type_names)), strict=False))
        none = len(places)
        return Drawn(grammar, [[next((places[n] for n in each if n in places), none) for each in s] for s in names])

    def _wording(self, name: str) -> Wording:
        return self._wordings.get(name, _PLAIN)

    def _names_of(self, words: Sequence[str], span: Sequence[int], untold: set[str]) -> list[str]:
        """From narrow to broad. `untold` gains the narrower types of a mention whose own cannot be told."""
        start, end, own = span[0], span[1], self._names[span[2]]
        kinds = self._wording(own).kinds
        narrowest = next((kind.name for kind in kinds if kind.fits(words, start, end)), own)
        untold.update(kind.name for kind in kinds if narrowest == own)
        names, name = list(dict.fromkeys([narrowest, own])), narrowest
        while (name := self._wording(name).within or own) not in names:
            names.append(name)
        return names

    def _some(self, mentions: list[list[str]], untold: set[str], random: Random) -> list[str]:
        present = dict.fromkeys(name for names in mentions for name in names)
        if random.random() < BROAD_ONLY_CHANCE:
            present = dict.fromkeys(names[-1] for names in mentions)
        names = [name for name in present if random.random() < KEEP_CHANCE]
        for absent in self._split.common_types(random, random.randint(*ABSENT)):
            names.append(
                random.choice([self._names[absent], *(k.name for k in self._wording(self._names[absent]).kinds)])
            )
        if (foreign := self._split.corpus.absent_types) and random.random() < ADD_CHANCE:
            names.append(random.choice(foreign))
        names = [name for name in dict.fromkeys(names) if name not in untold and not self._wording(name).vague]
        count = random.randint(1, 3) if random.random() < FEW_CHANCE else len(names)
        return random.sample(names, min(count, len(names))) or self._names[:1]

    def _spelt(self, names: list[str], random: Random) -> dict[str, str]:
        """Each name with itself or a synonym."""
        spelt: dict[str, str] = {}
        for name in names:
            free = [other for other in self._wording(name).also if other not in names and other not in spelt.values()]
            spelt[name] = random.choice(free) if free and random.random() < SYNONYM_CHANCE else name
        return spelt

    def _descriptions(self, spelt: Mapping[str, str], random: Random) -> dict[str, str]:
        given = self._split.corpus.descriptions
        kept = [name for name in spelt if random.random() < DESCRIPTION_KEPT]
        if random.random() >= DESCRIBED_CHANCE:
            return {}
        return {spelt[name]: given.get(name) or self._wording(name).means for name in kept}

    def _grammar(self, spelt: Mapping[str, str], descriptions: dict[str, str]) -> Grammar:
        """A list that is too long loses descriptions, and then its last names."""
        names = list(spelt.values())[: self._room // 2]
        while True:
            grammar = Grammar(self._vocabulary, self._format, names, descriptions)
            if len(grammar.prefix) <= self._room or (len(names) == 1 and not descriptions):
                return grammar
            descriptions.popitem() if descriptions else names.pop()
