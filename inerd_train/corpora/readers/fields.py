"""The names that people give to the columns of labelled data, best first."""

import re
from collections.abc import Iterable
from functools import lru_cache

WORD = "token word goldtoken tokens words form text"
TAG = "nertags nertag ner goldlabel nerlabels nerlabel ne biotags biotag bio iob tags tag labels label entity"
SENTENCE = "sentidx sentid sentenceid sentenceidx sentenceindex sentencenumber sentenceno sentno sid sentence sent"
DOCUMENT_ID = "docidx docid documentid documentidx articleid"
DOCUMENT = f"{DOCUMENT_ID} document doc"
TEXT = "text sentence content data document"
SPANS = "spans entities ents label labels annotations ner gold"
START = "start startoffset startchar begin"
END = "end endoffset endchar"
LABEL = "label labels type tag entitygroup entity"


def matching(names: Iterable[str], wanted: str) -> tuple[str, ...]:
    """Those of `names` that are wanted, whatever their case and punctuation, in the order of `wanted`."""
    return _matching(tuple(names), wanted)


@lru_cache(maxsize=256)
def _matching(names: tuple[str, ...], wanted: str) -> tuple[str, ...]:
    plain = {re.sub(r"[\W_]", "", name).lower(): name for name in names}
    return tuple(plain[name] for name in wanted.split() if name in plain)
