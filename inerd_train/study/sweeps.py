"""A study's sweep: the settings that take several values, and each combination of those."""

import re
from collections.abc import Iterator, Sequence
from itertools import product
from pathlib import PurePath
from typing import Any, NamedTuple

from inerd_train.runs.identity import digest
from inerd_train.runtime.settings import to_flags

LONGEST_VALUE = 48


class Axis(NamedTuple):
    """One swept setting."""

    key: str
    """As folders and messages name it: `epochs`, or `finetune.epochs` where it is swept for one stage."""
    setting: str
    stages: tuple[str, ...]
    """They all take the same value."""
    values: tuple[Any, ...]
    """None stands for the command's default."""


class Choice(NamedTuple):
    axis: Axis
    value: Any

    @property
    def folder(self) -> str:
        """It depends on no other value, so a run keeps its folder when the sweep grows."""
        text = "default" if self.value is None else to_flags({"": self.value})[0].partition("=")[2]
        text = text.removesuffix(".0") if isinstance(self.value, float) else text
        short = re.sub(r"[^\w.+-]+", "-", PurePath(text).name, flags=re.ASCII)[:LONGEST_VALUE]
        return f"{self.axis.key}={short}" + f"-{digest(text, 6)}" * (short != text)


def combinations(axes: Sequence[Axis]) -> Iterator[tuple[Choice, ...]]:
    """Without axes, one that is empty."""
    return product(*([Choice(axis, value) for value in axis.values] for axis in axes))
