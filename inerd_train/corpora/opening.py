"""From the names given to `--dataset` to corpora."""

import re
from collections.abc import Sequence
from dataclasses import replace
from difflib import get_close_matches
from itertools import chain, count
from pathlib import Path

from inerd_train.corpora.built_in import ASSORTED, SAMPLE, open_assorted, open_built_in, open_sample
from inerd_train.corpora.catalogue import CATALOGUE, GROUPS, expanded
from inerd_train.corpora.corpus import Corpus
from inerd_train.corpora.downloads import HUB_PREFIX, corpus_files, hub_folder
from inerd_train.corpora.open_types import OPEN_CORPORA, open_open_corpus
from inerd_train.corpora.own import corpus_name, open_own
from inerd_train.corpora.readers.tags import Rules
from inerd_train.corpora.type_names import TypeName, read_type_names
from inerd_train.runtime import ranks
from inerd_train.runtime.errors import InerdError

_BUILT_IN = (*CATALOGUE, *OPEN_CORPORA, ASSORTED, SAMPLE)
_CHOICES = f"Choose from {', '.join(_BUILT_IN)}, all and zero-shot, or give a path or hf:owner/name."


def open_corpora(
    names: Sequence[str],
    *,
    data_dir: Path | None = None,
    type_names: Path | None = None,
    overlaps: str = "keep",
    encoding: str = "utf-8",
    whole: bool = False,
    first_rules: bool = False,
) -> list[Corpus]:
    """Open each corpus once, in the order given. Names are checked first, then users' files; downloads come last.

    With `whole`, a single file is all one test split. `first_rules` cuts and splits users' data as version 0.1.0 did.
    """
    if not names:
        raise InerdError(f"--dataset is missing. {_CHOICES}")
    sources = list(dict.fromkeys(map(_source, expanded(names))))
    given = (
        {label.casefold(): each for label, each in read_type_names(type_names, first_rules).items()}
        if type_names
        else {}
    )
    given_names = {label: each.name for label, each in given.items() if each.name}

    opened: dict[str | Path, Corpus] = {}
    # Scores and reports know a corpus by its name, so a user's never takes a built-in one's.
    taken = {source for source in sources if source in _BUILT_IN} | (set() if first_rules else set(CATALOGUE))
    rules = Rules(overlaps=overlaps, encoding=encoding, first_rules=first_rules)
    for source in (source for source in sources if source not in _BUILT_IN):
        path, wanted = (source, corpus_name(source)) if isinstance(source, Path) else hub_folder(source)
        name = next(name for name in chain([wanted], (f"{wanted}-{n}" for n in count(2))) if name not in taken)
        taken.add(name)
        opened[source] = open_own(path, name, given_names, rules, whole)
    used = {name for corpus in opened.values() for name in corpus.types.values()}
    if unused := [label for label, name in given_names.items() if name not in used]:
        ranks.say(f"{type_names} names labels that your data does not have: {', '.join(sorted(unused))}")

    wanted_built_in = [source for source in sources if isinstance(source, str) and source in CATALOGUE]
    for name, files in corpus_files(wanted_built_in, data_dir and data_dir.expanduser()).items():
        opened[name] = open_built_in(name, files)
    if SAMPLE in sources:
        opened[SAMPLE] = open_sample()
    if ASSORTED in sources:
        opened[ASSORTED] = open_assorted()
    for name in OPEN_CORPORA.keys() & sources:
        opened[name] = open_open_corpus(name, data_dir and data_dir.expanduser())
    return [_described(opened[source], given) for source in sources]


def _described(corpus: Corpus, given: dict[str, TypeName]) -> Corpus:
    """A description is filed under a type's label or its name."""
    meanings = {each.name.casefold(): each.description for each in given.values() if each.name and each.description}
    meanings |= {label: each.description for label, each in given.items() if each.description}
    found = {
        name: meanings.get(label.casefold()) or meanings.get(name.casefold())
        for label, name in corpus.types.items()
        if meanings
    }
    return replace(corpus, descriptions={name: meaning for name, meaning in found.items() if meaning})


def _source(name: str) -> str | Path:
    """A built-in name or a Hub dataset as text, anything else as a path that exists."""
    if name in _BUILT_IN:
        if Path(name).exists():
            ranks.say(f"{name} is the built-in corpus. For your own folder or file of that name, write ./{name}")
        return name
    if name.startswith(HUB_PREFIX):
        return name
    path = Path(name).expanduser()
    if name and path.exists():
        return path.absolute()
    raise InerdError(f"--dataset: {name!r} is no built-in corpus and no path that exists. {_suggestion(name, path)}")


def _suggestion(name: str, path: Path) -> str:
    if "," in name:
        return "Separate several corpora with spaces, not commas."
    if "/" not in name and (close := get_close_matches(name.lower(), (*_BUILT_IN, *GROUPS), n=1)):
        return f"Did you mean {close[0]}?"
    if close := get_close_matches(path.name, [each.name for each in path.parent.glob("*")], n=1):
        return f"Did you mean {path.with_name(close[0])}?"
    if re.fullmatch(r"\w[\w.-]*/[\w.:@-]+", name):
        return f"For a dataset on the Hugging Face Hub, write {HUB_PREFIX}{name}"
    return _CHOICES


def without_repeats(corpora: Sequence[Corpus]) -> list[Corpus]:
    """The merged corpus: CoNLL++ is left out beside CoNLL-2003, and the smaller OntoNotes beside the larger."""
    built_in = {corpus.name for corpus in corpora if corpus.name in CATALOGUE and corpus.built_in}
    return [each for each in corpora if each.name not in built_in or CATALOGUE[each.name].repeats not in built_in]
