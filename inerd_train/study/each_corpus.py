"""Splits a --dataset into one run for each corpus."""

import re
from collections.abc import Sequence
from pathlib import Path

from inerd_train.corpora.catalogue import NAMES


def each_corpus(datasets: Sequence[str]) -> dict[str, str]:
    """Each corpus that `datasets` names (by default all eight), under the name of a folder for its run."""
    names = [one for name in datasets or ["all"] for one in (NAMES if name == "all" else [name])]
    corpora: dict[str, str] = {}
    for name in dict.fromkeys(names):
        folder = re.sub(r"[^\w.-]+", "-", Path(name).name).strip(".-") or "data"
        while folder in corpora:
            folder += f"-{len(corpora)}"
        corpora[folder] = name
    return corpora
