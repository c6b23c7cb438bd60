"""Readable names for the labels of the user's data. The model reads and writes these, not the labels."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from inerd_train.corpora.catalogue import CATALOGUE
from inerd_train.runtime.errors import InerdError
from inerd_train.text.lines import fault, numbered_lines

# Later ones win, so LOC is CoNLL's "location".
_KNOWN = {
    label.casefold(): name
    for corpus in ("fewnerd", "ontonotes5", "wnut17", "conll2003")
    for label, name in CATALOGUE[corpus].types.items()
} | {"organization": "organisation", "pers": "person", "prod": "product", "geo": "location", "tim": "time"}
_ACRONYMS = {"adr", "api", "cve", "dna", "iban", "id", "ip", "isbn", "rna", "url"}


def _in_words(label: str) -> str:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z][a-z])|[-_./]", " ", unicodedata.normalize("NFKC", label))
    words = spaced.lower().split() or [label]
    return " ".join(word.upper() if word in _ACRONYMS else word for word in words)


def readable_names(labels: Iterable[str], given: dict[str, str], source: str) -> dict[str, str]:
    """Each label with its name, in the order of the names, which does not depend on how labels are spelled."""
    usual = {label: _KNOWN.get(label.casefold(), _in_words(label)) for label in labels}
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


def read_type_names(path: Path) -> dict[str, str]:
    """The user's YAML file, keyed by the case-folded label."""
    import yaml

    if not path.is_file():
        raise InerdError(f"--type-names: {path} is not a file. It should hold lines such as 'ADR: side effect'.")
    try:
        # Nodes keep their line, and labels such as NO or 1 stay text.
        root = yaml.compose("".join(line for _, line in numbered_lines(path)), yaml.BaseLoader)
    except yaml.YAMLError as error:
        line = getattr(getattr(error, "problem_mark", None), "line", 0) + 1
        raise fault(path, line, f"this is not valid YAML ({getattr(error, 'problem', error)}).") from None
    advice = "Give each label one line, such as 'ADR: side effect'."
    if not isinstance(root, yaml.MappingNode):
        raise fault(path, 1, f"found no labels with names. {advice}")
    names: dict[str, str] = {}
    for label, name in root.value:
        if not all(isinstance(node, yaml.ScalarNode) and node.value.strip() for node in (label, name)):
            raise fault(path, label.start_mark.line + 1, f"expected a label and its name. {advice}")
        if label.value.casefold() in names:
            raise fault(path, label.start_mark.line + 1, f"{label.value!r} is named twice. {advice}")
        names[label.value.casefold()] = " ".join(name.value.split())
    return names
