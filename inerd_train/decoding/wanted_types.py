"""From the types that a user asks for, or that labelled data has, to the list that the model reads."""

from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

from inerd_train.corpora.corpus import MAX_TYPES, Corpus, ScoredSpan
from inerd_train.corpora.type_names import USUAL_NAMES, TypeName
from inerd_train.models.record import ModelRecord
from inerd_train.runtime.errors import InerdError
from inerd_train.sequences.format import Mention

LONGEST_NAME, LONGEST_DESCRIPTION = 200, 1000
LONGEST_ACRONYM = 4

Types = Iterable[str] | Mapping[str, str | TypeName | None]
"""Names, or names with descriptions."""


class WantedTypes(NamedTuple):
    listed: list[str]
    """The names in the type list and the grammar."""
    returned: dict[str, str]
    """Those of them to keep, each with the name that the user gets."""
    descriptions: Mapping[str, str] = {}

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
        labels = {name: label for label, name in corpus.types.items()}
        return cls(WantedTypes(list(labels), labels, corpus.descriptions), {}, [])


def choose_types(record: ModelRecord, types: Types | None) -> WantedTypes:
    """A model that rejects reads the list as it is given. Others need a list that they were validated with."""
    if types is None:
        labels, listed = {name: label for label, name in record.types.items()}, _trained_lists(record)[0]
        if not listed:
            raise InerdError("this model has no types of its own. Name those that you want.")
        return WantedTypes(listed, {name: labels[name] for name in listed}, record.descriptions)
    returned: dict[str, str] = {}
    descriptions: dict[str, str] = {}
    for typed, (given, description) in _checked(types).items():
        if former := _former_name(record, description):
            given, description = former, ""
        name = _meaning(record, given or typed) or _readable(given or typed)
        if returned.setdefault(name, typed) != typed:
            raise InerdError(f"the types {returned[name]!r} and {typed!r} mean the same to this model. Keep one.")
        if description:
            descriptions[name] = description
    if record.takes_any_list:
        return WantedTypes(list(returned), returned, descriptions)
    listed = _nearest_list(record, list(returned))
    if (missing := [typed for name, typed in returned.items() if name not in listed]) and not record.reads_type_list:
        raise _not_learnt(record, missing)
    if unread := [name for name, text in descriptions.items() if record.descriptions.get(name) != text]:
        raise InerdError(
            f"this model has not learnt to read descriptions, such as that of {returned[unread[0]]!r}. "
            "Leave them out, or use a model that this version has coarse-tuned."
        )
    return WantedTypes(list(returned) if missing else listed, returned, record.descriptions)


def scored_types(record: ModelRecord, corpus: Corpus, by_name: bool) -> ScoredTypes:
    """Match a corpus's labels as `Tagger` would. `by_name` goes by their readable names alone."""
    if not record.stages or (record.takes_any_list and corpus.open_ended):
        return ScoredTypes.as_trained(corpus)
    meant = {
        label: (None if by_name else _meaning(record, label))
        or _meaning(record, name)
        or _former_name(record, corpus.descriptions.get(name, ""))
        or name
        for label, name in corpus.types.items()
    }
    known = record.types.values() if record.reads_type_list else _nearest_list(record, list(meant.values()))
    unknown = [label for label, name in meant.items() if name not in known and not record.takes_any_list]
    first = {name: label for label, name in reversed(meant.items())}
    asked = [name for name in dict.fromkeys(meant.values()) if record.reads_type_list or name in known]
    if not asked:
        raise _not_learnt(record, unknown)
    wanted = choose_types(record, {name: corpus.descriptions.get(corpus.types[first[name]]) for name in asked})
    wanted = wanted._replace(returned={name: first[typed] for name, typed in wanted.returned.items()})
    return ScoredTypes(wanted, {label: first[name] for label, name in meant.items() if first[name] != label}, unknown)


def _former_name(record: ModelRecord, description: str) -> str | None:
    """Version 0.1.0 took a long line of --type-names for a name, and its models have learnt it as one."""
    return description if description in record.types.values() and not record.takes_any_list else None


def _readable(typed: str) -> str:
    """Names are learnt in lower case, but for acronyms. Labels such as PER are spelled out."""
    if typed.isupper() and typed.casefold() in USUAL_NAMES:
        return USUAL_NAMES[typed.casefold()]
    words = typed.replace("_", " ").split()
    acronyms = len(words) == 1 or not typed.isupper()
    return " ".join(w if acronyms and w.isupper() and len(w) <= LONGEST_ACRONYM else w.lower() for w in words)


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
        list(each.types.values())
        for each in corpora
        if [each.stage] == last and each.types and set(each.types.values()) <= set(own)
    ]
    return [own] if own in lists or not lists else lists


def _nearest_list(record: ModelRecord, wanted: list[str]) -> list[str]:
    """The trained list with the most of the wanted names, and of those the shortest."""
    return min(_trained_lists(record), key=lambda names: (len({*wanted} - {*names}), len(names), names != wanted))


def _checked(types: Types) -> dict[str, TypeName]:
    names = [types] if isinstance(types, str) else list(types)
    if not 0 < len(names) <= MAX_TYPES:
        raise InerdError(f"{len(names):,} types were asked for. Name 1 to {MAX_TYPES:,}, or leave the types out.")
    checked = {}
    for typed in names:
        said = (types[typed] if isinstance(types, Mapping) else None) or ""
        given, text = said if isinstance(said, TypeName) else ("", said)
        for name in typed, given or typed:
            if not isinstance(name, str) or len(name) > LONGEST_NAME or not _key(name):
                raise InerdError(f"a type is a name of 1 to {LONGEST_NAME} characters, not {name!r:.60}")
        if not isinstance(text, str) or len(text) > LONGEST_DESCRIPTION:
            raise InerdError(
                f"the description of {typed!r} must be a text of at most {LONGEST_DESCRIPTION:,} characters"
            )
        checked[typed] = TypeName(given, " ".join(text.split()))
    return checked


@lru_cache(4 * MAX_TYPES)
def _key(name: str) -> str:
    """The same for "Creative_Work" and "creative work", and for "organization" and "organisation"."""
    return " ".join(name.casefold().replace("_", " ").replace("-", " ").replace("iz", "is").split())
