"""The names that people give to the columns of labelled data, best first."""

import re
from collections.abc import Iterable

WORD = ("token", "word", "goldtoken", "tokens", "words", "form", "text")
TAG = ("nertags", "nertag", "ner", "goldlabel", "nerlabels", "nerlabel", "ne", "biotags", "biotag", "bio", "iob")
TAG += ("tags", "tag", "labels", "label", "namedentities", "entitytag", "entity")
SENTENCE = ("sentidx", "sentid", "sentenceid", "sentenceidx", "sentenceindex", "sentencenumber", "sentenceno")
SENTENCE += ("sentno", "sentnum", "sentence", "sent")
DOCUMENT = ("docidx", "docid", "documentid", "documentidx", "document", "doc", "articleid")
TEXT = ("text", "sentence", "content", "data", "document")
SPANS = ("spans", "entities", "label", "labels", "ner", "gold")


def matching(names: Iterable[str], wanted: Iterable[str]) -> list[str]:
    """Those of `names` that are wanted, whatever their case and punctuation, in the order of `wanted`."""
    plain = {re.sub(r"[\W_]", "", name).lower(): name for name in names}
    return [plain[name] for name in wanted if name in plain]
