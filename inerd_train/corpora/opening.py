"""From the names given to `--dataset` to corpora."""

from collections.abc import Sequence
from pathlib import Path

from inerd_train.corpora import embedded
from inerd_train.corpora.built_in import open_built_in
from inerd_train.corpora.catalogue import CATALOGUE, NAMES
from inerd_train.corpora.corpus import Corpus
from inerd_train.corpora.folders import split_files
from inerd_train.errors import InerdError


def open_corpora(
    names: Sequence[str], *, data_dir: Path | None = None, type_names: Path | None = None, overlaps: str = "error"
) -> list[Corpus]:
    corpora = []
    for name in dict.fromkeys(each for name in names for each in (NAMES if name == "all" else [name])):
        if name == embedded.NAME:
            corpora.append(embedded.open_embedded())
        elif name in CATALOGUE and data_dir:
            corpora.append(open_built_in(name, split_files(data_dir / name)))
        else:
            raise InerdError(f"{name!r} is not a corpus in --data-dir.")
    return corpora


def without_repeats(corpora: Sequence[Corpus]) -> list[Corpus]:
    """The merged corpus: CoNLL++ is left out beside CoNLL-2003, and the smaller OntoNotes beside the larger."""
    built_in = {c.name for c in corpora if c.name in CATALOGUE and c.credit == CATALOGUE[c.name].credit}
    return [c for c in corpora if c.name not in built_in or CATALOGUE[c.name].repeats not in built_in]
