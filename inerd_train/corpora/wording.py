"""What else a built-in corpus's types may be called, what they mean, and which types lie above and below them."""

import re
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import yaml

NEAR_WORDS = 3


class Kind(NamedTuple):
    """A narrower type, and the patterns that tell its mentions. One without patterns takes all that are left."""

    name: str
    named: re.Pattern[str] | None = None
    near: re.Pattern[str] | None = None
    around: re.Pattern[str] | None = None

    def fits(self, words: Sequence[str], start: int, end: int) -> bool:
        parts = words[start:end], words[max(start - NEAR_WORDS, 0) : start], words
        found = [pattern.search(" ".join(part)) for pattern, part in zip(self[1:], parts, strict=True) if pattern]
        return not found or any(found)


class Wording(NamedTuple):
    also: Sequence[str] = ()
    means: str = ""
    within: str | None = None
    kinds: Sequence[Kind] = ()
    vague: bool = False
    """The name makes sense only in its corpus's whole list, as "other person" does."""


Wordings = Mapping[str, Wording]


@cache
def read_wordings(*files: str) -> Wordings:
    """By type name. Later files win."""
    paths = (Path(__file__).with_name("wordings") / f"{file}.yaml" for file in files)
    return {name: _wording(**keys) for path in paths for name, keys in yaml.safe_load(path.read_bytes()).items()}


def _wording(kinds: Mapping[str, Mapping[str, str]] = {}, **keys: Any) -> Wording:
    narrower = [
        Kind(name, **{key: re.compile(pattern, re.VERBOSE) for key, pattern in patterns.items()})
        for name, patterns in kinds.items()
    ]
    return Wording(**keys, kinds=narrower)
