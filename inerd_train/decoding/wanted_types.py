"""From the types that a user asks for, or that labelled data has, to the list that the model reads."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from inerd_train.corpora.corpus import Corpus, ScoredSpan
from inerd_train.models.record import ModelRecord
from inerd_train.runtime.errors import InerdError
from inerd_train.sequences.format import Mention
from inerd_train.sequences.grammar import MAX_TYPES

LONGEST_NAME = 200


class WantedTypes(NamedTuple):
    listed: list[str]
    """The names in the type list and the grammar."""
    returned: dict[str, str]
    """Those of them to keep, each with the name that the user gets."""

    def spans(self, mentions: Iterable[Mention], threshold: float) -> list[ScoredSpan]:
        return [
            ScoredSpan(start, end, self.returned[self.listed[kind]], score)
            for start, end, kind, score in mentions
            if score >= threshold and self.listed[kind] in self.returned
        ]


class ScoredTypes(NamedTuple):
    """How a corpus is decoded and scored."""

    wanted: WantedTypes
    merged: dict[str, str]
    """Each label that means the same to the model as an earlier one, with that one."""
    unknown: list[str]
    """Labels that the model never learnt."""

    @classmethod
    def as_trained(cls, corpus: Corpus) -> "ScoredTypes":
        return cls(
            WantedTypes(list(corpus.types.values()), {name: label for label, name in corpus.types.items()}), {}, []
        )


def choose_types(record: ModelRecord, types: Iterable[str] | None) -> WantedTypes:
    """A model reads a list that it was validated with. Only one that learnt to read lists takes any other."""
    if types is None:
        labels, listed = {name: label for label, name in record.types.items()}, _trained_lists(record)[0]
        return WantedTypes(listed, {name: labels[name] for name in listed})
    returned: dict[str, str] = {}
    for typed in _checked(types):
        name = _meaning(record, typed) or " ".join(typed.replace("_", " ").split())
        if returned.setdefault(name, typed) != typed:
            raise InerdError(f"the types {returned[name]!r} and {typed!r} mean the same to this model. Keep one.")
    # Leaving unlisted entities out takes long to learn. Asked for "person" alone, a small model makes Paris one.
    listed = _nearest_list(record, list(returned))
    if not (missing := [typed for name, typed in returned.items() if name not in listed]):
        return WantedTypes(listed, returned)
    if record.reads_type_list:
        return WantedTypes(list(returned), returned)
    raise _not_learnt(record, missing)


def scored_types(record: ModelRecord, corpus: Corpus, by_name: bool) -> ScoredTypes:
    """Match a corpus's labels as `Tagger` would. `by_name` goes by their readable names alone."""
    if not record.stages:
        return ScoredTypes.as_trained(corpus)
    meant = {
        label: (None if by_name else _meaning(record, label)) or _meaning(record, name) or name
        for label, name in corpus.types.items()
    }
    known = record.types.values() if record.reads_type_list else _nearest_list(record, list(meant.values()))
    unknown = [label for label, name in meant.items() if name not in known]
    first = {name: label for label, name in reversed(meant.items())}
    asked = [name for name in dict.fromkeys(meant.values()) if record.reads_type_list or name in known]
    if not asked:
        raise _not_learnt(record, unknown)
    wanted = WantedTypes(choose_types(record, asked).listed, {name: first[name] for name in asked})
    return ScoredTypes(wanted, {label: first[name] for label, name in meant.items() if first[name] != label}, unknown)


def _not_learnt(record: ModelRecord, types: Sequence[str]) -> InerdError:
    lists = "; or ".join(", ".join(names) for names in _trained_lists(record))
    return InerdError(
        f"this model was trained on fixed types, and cannot find {', '.join(map(repr, types)):.300}. "
        f"Its types are: {lists}."
    )


def _meaning(record: ModelRecord, typed: str) -> str | None:
    """The model's name for a label or name. The exact spelling comes first, for labels that differ only in case."""
    if typed in record.types.values() or typed in record.types:
        return typed if typed in record.types.values() else record.types[typed]
    spellings = [*((name, name) for name in record.types.values()), *record.types.items()]
    return next((name for spelling, name in spellings if _key(spelling) == _key(typed)), None)


def _trained_lists(record: ModelRecord) -> list[list[str]]:
    """The lists of the model's last training, those of the user's own data first."""
    own, last = list(record.types.values()), record.stages[-1:]
    corpora = sorted(record.corpora, key=lambda corpus: bool(corpus.credit))
    lists = [
        list(each.types.values()) for each in corpora if [each.stage] == last and set(each.types.values()) <= set(own)
    ]
    return [own] if own in lists or not lists else lists


def _nearest_list(record: ModelRecord, wanted: list[str]) -> list[str]:
    """The trained list with the most of the wanted names, and of those the shortest."""
    return min(_trained_lists(record), key=lambda names: (len({*wanted} - {*names}), len(names), names != wanted))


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
