"""What a saved model says of itself: `inerd.json`, so that nobody passes its switches or types again, and its card."""

import html
import json
import re
from dataclasses import asdict, dataclass, field
from pathlib import Path

import yaml

from inerd_train.runtime.errors import InerdError
from inerd_train.runtime.files import write_text
from inerd_train.sequences.format import Format
from inerd_train.text.words import Cuts

RECORD_FILE = "inerd.json"
FORMAT_VERSION = 2  # Version 1 has no `skips`, `nested` or `rejects`, and `splits_hyphens` for `cuts`.
CARD_FILE = "README.md"
SCORES_HEADING = "\n## Scores\n\n"


@dataclass(frozen=True)
class TrainingCorpus:
    name: str
    stage: str
    types: dict[str, str]
    licence: str
    credit: str
    """Empty for a user's own data."""
    first_rules: bool = False
    """It was split as version 0.1.0 did, which kept no hashes of the sentences."""


@dataclass(frozen=True)
class AdapterBase:
    name: str
    revision: str | None
    fingerprint: str


@dataclass(frozen=True)
class ModelRecord:
    origin: str
    """The pretrained model that training began with."""
    format: Format = field(default_factory=Format)
    types: dict[str, str] = field(default_factory=dict)
    """Label to readable name. A model trained on several corpora has their readable names as its labels."""
    descriptions: dict[str, str] = field(default_factory=dict)
    """By readable name: those that were always in its list."""
    reads_type_list: bool = False
    """It was trained on changing lists, so it can be asked for any types."""
    cuts: Cuts = ()
    """How finely its last training data cut words, and so how raw text is cut for it."""
    stages: list[str] = field(default_factory=list)
    """The commands that trained it, in order. Empty for a model that was never tuned."""
    corpora: list[TrainingCorpus] = field(default_factory=list)
    base: AdapterBase | None = None

    @property
    def takes_any_list(self) -> bool:
        """Fine-tuning on one list keeps "none" in the format, but unlearns its use."""
        return self.reads_type_list and self.format.rejects

    @property
    def trained_on(self) -> set[str]:
        return {corpus.name for corpus in self.corpora}

    def write(self, folder: Path) -> None:
        content = {"format_version": FORMAT_VERSION, **asdict(self)}
        (folder / RECORD_FILE).write_text(json.dumps(content, indent=2) + "\n")

    @classmethod
    def read(cls, folder: Path) -> "ModelRecord":
        path = folder / RECORD_FILE
        try:
            content = json.loads(path.read_text())
            if (version := content.pop("format_version")) not in range(1, FORMAT_VERSION + 1):
                raise InerdError(f"{path} has format version {version}. Upgrade inerd-train to open it.")
            cuts = ["hyphens"] * content.pop("splits_hyphens") if version == 1 else content["cuts"]
            content["cuts"] = tuple(cuts)
            content["format"] = Format(**content["format"])
            content["corpora"] = [
                TrainingCorpus(**{"first_rules": version == 1} | corpus) for corpus in content["corpora"]
            ]
            content["base"] = content["base"] and AdapterBase(**content["base"])
            return cls(**content)
        except (ValueError, KeyError, TypeError) as error:
            raise InerdError(f"{path} is damaged: {error!r}") from error


def _plain(text: str) -> str:
    """Users name their corpora and types, and those names must not become Markdown or HTML."""
    return re.sub(r"([\\`*_\[\]|])", r"\\\1", html.escape(" ".join(text.split()), quote=False))


def read_scores(folder: Path) -> str:
    card = folder / CARD_FILE
    return card.read_text(encoding="utf-8").partition(SCORES_HEADING)[2] if card.exists() else ""


def write_card(folder: Path, record: ModelRecord, scores: str = "") -> None:
    """`scores` is a Markdown table."""
    on_hub = not Path(record.origin).is_absolute()
    origin = record.origin if on_hub else Path(record.origin).name
    metadata = {
        "library_name": "peft" if record.base else "transformers",
        "tags": ["inerd", "named-entity-recognition"],
        **({"base_model": origin} if on_hub else {}),
    }
    format = record.format
    decoding = (
        "It was trained with the restricted loss, so it **works only under the iNERD grammar**: use `Tagger`, or "
        "`generate` with `GrammarLogitsProcessor`. Unconstrained generation gives nonsense."
        if format.loss == "restricted"
        else "It was trained with the whole-vocabulary loss, so it also runs without the grammar, less accurately."
    )
    corpora = "\n".join(
        f"| {_plain(each.name)} | {each.stage} | {_plain(each.credit)} | {_plain(each.licence or 'not stated')} |"
        for each in record.corpora
    )
    types = ", ".join(_plain(name if label == name else f"{label} ({name})") for label, name in record.types.items())
    names = ", ".join(dict.fromkeys(each.name for each in record.corpora if "-NC" in each.licence))
    restricted = f" **Some of the data is for non-commercial use only: {_plain(names)}.**" if names else ""
    listed = "It finds any type by its name or description. Its own types" if record.takes_any_list else "Types"
    card = f"""---
{yaml.safe_dump(metadata)}---

# Named entity tagger from {_plain(origin)}

{"A LoRA adapter" if record.base else "A language model"} that writes out a text's named entities (iNERD, Deußer et \
al. 2023). {decoding}

```python
from inerd_train import Tagger

Tagger.from_pretrained("path/or/id").tag(["Ada moved to Paris."])
```

Format: {format.order}, {"with" if format.type_list else "without"} a type list.
Entities {"may" if format.nested else "do not"} nest.

{listed}: {types or "none"}.

## Data and licences

The licence of the pretrained model applies, and so may those of the data.{restricted}

| Corpus | Stage | Labelled by | Licence |
|---|---|---|---|
{corpora}
{SCORES_HEADING}{scores or "Not scored yet: training has not finished."}
"""
    write_text(folder / CARD_FILE, card)
