"""From the type names that a user asks for to the list that the model reads."""

from collections.abc import Iterable
from typing import NamedTuple

from inerd_train.corpora.catalogue import CATALOGUE
from inerd_train.models.record import ModelRecord
from inerd_train.runtime.errors import InerdError
from inerd_train.sequences.grammar import MAX_TYPES

GENERAL_TYPES = ("person", "organisation", "location", "product", "event", "creative work")
LONGEST_NAME = 200


class WantedTypes(NamedTuple):
    listed: list[str]
    """The names in the type list and the grammar."""
    returned: dict[str, str]
    """Those of them to keep, each with the name that the user gets."""
    warning: str = ""


def choose_types(record: ModelRecord, types: Iterable[str] | None) -> WantedTypes:
    own = list(record.types.values())
    if types is None:
        if not record.reads_type_list:
            return WantedTypes(own, {name: label for label, name in record.types.items()})
        types = _general_types(record, own)

    meanings = {_key(label): name for label, name in record.types.items()} | {_key(name): name for name in own}
    returned: dict[str, str] = {}
    for typed in _checked(types):
        # The exact spelling comes first, for labels that differ only in case.
        name = typed if typed in own else record.types.get(typed) or meanings.get(_key(typed))
        name = name or " ".join(typed.replace("_", " ").split())
        if returned.setdefault(name, typed) != typed:
            raise InerdError(f"the types {returned[name]!r} and {typed!r} mean the same to this model. Keep one.")
    if record.reads_type_list:
        return WantedTypes(_list_around(record, list(returned)), returned)

    # Such a model finds all its types whatever it is told. With only "person" allowed, Paris would become one.
    new = [name for name in returned if name not in own]
    warning = (
        f"this model was trained on fixed types, so it will rarely find {', '.join(map(repr, new))}. "
        f"Its types are: {', '.join(own)}."
    )
    return WantedTypes(own + new, returned, warning if new else "")


def _list_around(record: ModelRecord, wanted: list[str]) -> list[str]:
    """The shortest list from training that holds all the wanted types, or else just those.

    Leaving unlisted entities out takes long to learn. Asked for "person" alone, a small model makes Paris one.
    """
    lists = [list(corpus.types.values()) for corpus in record.corpora if corpus.stage == "coarse-tune"]
    return min((names for names in lists if set(wanted) <= set(names)), key=len, default=wanted)


def _general_types(record: ModelRecord, own: list[str]) -> list[str]:
    """A coarse-tuned model knows too many types, which overlap, to list them all. Those of users' data stay."""
    if not {"person", "organisation", "location"} <= set(own):
        return own
    users = [name for corpus in record.corpora if corpus.name not in CATALOGUE for name in corpus.types.values()]
    return [name for name in (*GENERAL_TYPES, *users) if name in own]


def _checked(types: Iterable[str]) -> list[str]:
    names = [types] if isinstance(types, str) else list(types)
    if not 0 < len(names) <= MAX_TYPES:
        raise InerdError(f"{len(names):,} types were asked for. Name 1 to {MAX_TYPES:,}, or leave the types out.")
    for name in names:
        if not isinstance(name, str) or not 0 < len(_key(name)) <= LONGEST_NAME:
            raise InerdError(f"a type is a name of 1 to {LONGEST_NAME} characters, not {name!r:.60}")
    return names


def _key(name: str) -> str:
    """The same for "Creative_Work" and "creative work", and for "organization" and "organisation"."""
    return " ".join(name.casefold().replace("_", " ").replace("-", " ").replace("iz", "is").split())
