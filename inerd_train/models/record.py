"""`inerd.json`: what a saved model knows about itself, so that nobody passes its switches or types again."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path

from inerd_train.errors import InerdError
from inerd_train.sequences.format import Format

RECORD_FILE = "inerd.json"
FORMAT_VERSION = 1


@dataclass(frozen=True)
class TrainingCorpus:
    name: str
    stage: str
    types: dict[str, str]
    licence: str
    credit: str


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
    reads_type_list: bool = False
    """It was trained on changing lists, so it can be asked for any types."""
    splits_hyphens: bool = False
    """Its last training data wrote "London - based", so raw text is cut that way too."""
    stages: list[str] = field(default_factory=list)
    """The commands that trained it, in order. Empty for a model that was never tuned."""
    corpora: list[TrainingCorpus] = field(default_factory=list)
    base: AdapterBase | None = None

    def write(self, folder: Path) -> None:
        content = {"format_version": FORMAT_VERSION, **asdict(self)}
        (folder / RECORD_FILE).write_text(json.dumps(content, indent=2) + "\n")

    @classmethod
    def read(cls, folder: Path) -> "ModelRecord":
        path = folder / RECORD_FILE
        try:
            content = json.loads(path.read_text())
            if (version := content.pop("format_version")) != FORMAT_VERSION:
                raise InerdError(f"{path} has format version {version}. Upgrade inerd-train to open it.")
            content["format"] = Format(**content["format"])
            content["corpora"] = [TrainingCorpus(**corpus) for corpus in content["corpora"]]
            content["base"] = content["base"] and AdapterBase(**content["base"])
            return cls(**content)
        except (ValueError, KeyError, TypeError) as error:
            raise InerdError(f"{path} is damaged: {error!r}") from error
