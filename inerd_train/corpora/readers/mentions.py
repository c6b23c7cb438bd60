"""Rows that quote their entities and give no offsets, as NuNER's and Pile-NER's do."""

import ast
import json
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator
from typing import Any

import regex

from inerd_train.corpora.readers.marked_text import Mark, in_order

LONGEST_TYPE = 60
_IN_WORD = regex.compile(r"[\p{Cased}\d]{2}")  # Scripts without capitals may have no spaces either.
_QUESTION = re.compile(r"What describes (.+) in the text\?", re.DOTALL)


def quotes_mentions(row: dict[str, Any]) -> bool:
    return "conversations" in row or row.keys() >= {"input", "output"}


def mention_marks(row: dict[str, Any], notes: Counter[str]) -> tuple[str, list[Mark] | None]:
    """Each place where a mention stands as whole words. Models wrote these rows, so a bad one is only counted."""
    try:
        text, quoted = _conversation(row["conversations"]) if "conversations" in row else _listing(row)
        mentions = dict.fromkeys((mention.strip(), _type_name(label)) for mention, label in quoted)
    except (ValueError, SyntaxError, TypeError, KeyError, IndexError, AttributeError, RecursionError, MemoryError):
        return "", None
    marks = []
    for mention, label in mentions:
        places = _places(text, mention) if mention and 0 < len(label) <= LONGEST_TYPE else []
        marks += [Mark(start, start + len(mention), label) for start in places]
        if not places:
            notes["mentions that are not in their text, or have no type, left out"] += 1
    # Quoting "New York" and "York" does not say that one lies inside the other.
    return text, in_order(marks, "longest", Counter())


def _listing(row: dict[str, Any]) -> tuple[str, list[list[str]]]:
    items = ast.literal_eval(row["output"]) if isinstance(row["output"], str) else row["output"]
    return row["input"].strip(), [item.split("<>")[:2] for item in items]


def _conversation(turns: list[dict[str, str]]) -> tuple[str, list[list[str]]]:
    text, _, *asked = (turn["value"] for turn in turns)
    quoted = []
    for question, answer in zip(asked[::2], asked[1::2], strict=True):
        (label,) = _QUESTION.findall(question)
        quoted += [[mention, label] for mention in json.loads(answer)]
    return text.removeprefix("Text:").strip(), quoted


def _type_name(label: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", unicodedata.normalize("NFKC", label).lower()))


def _places(text: str, mention: str) -> list[int]:
    """As it is written, or else in any case and with any kind of space."""
    if places := list(_whole(text, mention)):
        return places
    folded_text, folded_mention = (re.sub(r"\s", " ", each.lower()) for each in (text, mention))
    return list(_whole(folded_text, folded_mention)) if len(folded_text) == len(text) else []


def _whole(text: str, mention: str) -> Iterator[int]:
    start = -1
    while (start := text.find(mention, start + 1)) >= 0:
        edges = (text[edge - 1 : edge + 1] for edge in (start, start + len(mention)) if 0 < edge < len(text))
        if not any(map(_IN_WORD.fullmatch, edges)):
            yield start
