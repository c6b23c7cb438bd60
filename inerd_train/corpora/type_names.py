"""Readable names for the labels of the user's data. The model reads and writes these, not the labels."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from inerd_train.corpora.catalogue import CATALOGUE
from inerd_train.runtime.errors import InerdError
from inerd_train.text.lines import fault, numbered_lines

# Later ones win, so LOC is CoNLL's "location".
USUAL_NAMES = {
    label.casefold(): name
    for corpus in ("fewnerd", "ontonotes5", "wnut17", "conll2003")
    for label, name in CATALOGUE[corpus].types.items()
} | {"organization": "organisation", "pers": "person", "prod": "product", "geo": "location", "tim": "time"}
_ACRONYMS = {"adr", "api", "cve", "dna", "iban", "id", "ip", "isbn", "rna", "url"}
_DESCRIPTION = re.compile(r"(?i)an?\s|(\S+\s){4}")


def _in_words(label: str) -> str:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z][a-z])|[-_./]", " ", unicodedata.normalize("NFKC", label))
    words = spaced.lower().split() or [label]
    return " ".join(word.upper() if word in _ACRONYMS else word for word in words)


def readable_names(labels: Iterable[str], given: dict[str, str], source: str) -> dict[str, str]:
    """Each label with its name, in the order of the names, which does not depend on how labels are spelled."""
    usual = {label: USUAL_NAMES.get(label.casefold(), _in_words(label)) for label in labels}
    uses = Counter(usual.values())
    label_of: dict[str, str] = {}
    for label, name in usual.items():
        name = given.get(label.casefold(), name if uses[name] == 1 else _in_words(label))
        if label_of.setdefault(name, label) != label:
            raise InerdError(
                f"{source}: the labels {label_of[name]!r} and {label!r} would both be named {name!r}. "
                "With --type-names, give both one name to merge them, or different names."
            )
    return {label_of[name]: name for name in sorted(label_of, key=str.casefold)}


class TypeName(NamedTuple):
    """What a user says of a label. Either part may be empty."""

    name: str = ""
    description: str = ""


def read_type_names(path: Path, only_names: bool = False) -> dict[str, TypeName]:
    """The user's YAML file, by label. `only_names` takes no line for a description, as version 0.1.0 did."""
    import yaml

    if not path.is_file():
        raise InerdError(f"--type-names: {path} is not a file. It should hold lines such as 'ADR: side effect'.")
    try:
        # Nodes keep their line, and labels such as NO or 1 stay text.
        root = yaml.compose("".join(line for _, line in numbered_lines(path)), yaml.BaseLoader)
    except yaml.YAMLError as error:
        line = getattr(getattr(error, "problem_mark", None), "line", 0) + 1
        raise fault(path, line, f"this is not valid YAML ({getattr(error, 'problem', error)}).") from None
    advice = "Give each label one line, such as 'ADR: side effect' or 'ADR: {name: side effect, description: ...}'."
    if not isinstance(root, yaml.MappingNode):
        raise fault(path, 1, f"found no labels with names. {advice}")
    names: dict[str, TypeName] = {}
    taken: set[str] = set()
    for label, said in root.value:
        line, pairs = label.start_mark.line + 1, said.value if isinstance(said, yaml.MappingNode) else []
        nodes = [label, *(node for pair in pairs for node in pair)] if pairs else [label, said]
        if not all(isinstance(node, yaml.ScalarNode) and node.value.strip() for node in nodes):
            raise fault(path, line, f"expected a label and its name. {advice}")
        if label.value.casefold() in taken:
            raise fault(path, line, f"{label.value!r} is named twice. {advice}")
        taken.add(label.value.casefold())
        parts = {key.value: " ".join(value.value.split()) for key, value in pairs}
        if odd := sorted(parts.keys() - TypeName._fields):
            raise fault(path, line, f"{odd[0]!r} is neither name nor description. {advice}")
        if not pairs:
            text = " ".join(said.value.split())
            parts = {"description" if _DESCRIPTION.match(text) and not only_names else "name": text}
        names[label.value] = TypeName(**parts)
    return names
