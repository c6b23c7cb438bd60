"""Changing the type list while coarse-tuning, so that the model learns to read it."""

from random import Random

from inerd_train.corpora.corpus import Corpus

DROP_CHANCE = 0.1
ADD_CHANCE = 0.3
MAX_ADDED = 3


def longest_list(corpus: Corpus, varied: bool) -> list[str]:
    """Every name that a list for this corpus may hold, the corpus's own first."""
    own = list(corpus.types.values())
    return own + [name for name in corpus.absent_types if varied and name not in own]


def varied_list(corpus: Corpus, random: Random) -> list[str]:
    """The types in a new order, at times with some left out or with some that do not occur."""
    names = list(corpus.types.values())
    absent = longest_list(corpus, varied=True)[len(names) :]
    if len(names) > 1 and random.random() < DROP_CHANCE:
        names = random.sample(names, random.randint(1, len(names) - 1))
    if absent and random.random() < ADD_CHANCE:
        names += random.sample(absent, random.randint(1, min(MAX_ADDED, len(absent))))
    random.shuffle(names)
    return names
