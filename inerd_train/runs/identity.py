"""What makes two jobs the same run: their command, model, data and every setting that bears on the result."""

import hashlib
import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any

from inerd_train.corpora.corpus import Corpus
from inerd_train.models.source import ModelSource
from inerd_train.runtime.settings import LOGISTICS, RunSettings
from inerd_train.sequences.format import Format

RUNS = Path("runs")
# The identity has fingerprints in place of these, so that files may move.
FINGERPRINTED = ("dataset", "type_names", "overlaps", "model")
# Stored runs are named after a hash of these, in this order, so the list never changes. Any other setting counts only
# where it differs from its default. A new setting's default must therefore mean what runs did without it.
FIRST_SETTINGS = (
    *("order", "type_list", "split", "max_eval_sentences", "precision", "seed", "decoding", "loss", "epochs"),
    *("learning_rate", "batch_size", "warmup", "weight_decay", "max_grad_norm", "dropout", "lora", "lora_rank"),
    *("lora_alpha", "lora_dropout", "max_train_sentences", "validation_decoding", "eval_steps", "patience"),
)


def digest(value: Any, length: int) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:length]


def bearing_on_results(values: Mapping[str, Any], kind: type) -> dict[str, Any]:
    """`values`, of the settings class `kind`, without logistics and later settings that are at their default."""
    defaults = {field.name: field.default for field in fields(kind)}
    first = {name: values[name] for name in (*FINGERPRINTED, *FIRST_SETTINGS) if name in values}
    later = sorted(values.keys() - first.keys() - LOGISTICS)
    return first | {name: values[name] for name in later if values[name] != defaults.get(name)}


def split_fingerprints(corpus: Corpus) -> dict[str, str]:
    return {name: split.fingerprint for name, split in corpus.splits.items()}


def _data_digest(corpus: Corpus) -> str:
    return digest([split_fingerprints(corpus), corpus.types, *filter(None, [corpus.descriptions])], 12)


def run_identity(
    command: str, settings: RunSettings, format: Format, source: ModelSource, corpora: Sequence[Corpus]
) -> dict[str, Any]:
    """It holds the settings as given, so that a change in what a command chooses does not orphan a stopped run."""
    given = {name: asdict(format).get(name, value) for name, value in asdict(settings).items()}
    bearing = bearing_on_results(given, type(settings))
    return {
        "command": command,
        "model": source.fingerprint(),
        "dataset": [f"{corpus.name} {_data_digest(corpus)}" for corpus in corpora],
        **{name: value for name, value in bearing.items() if name not in FINGERPRINTED},
    }


def default_folder(identity: dict[str, Any], source: ModelSource, corpora: Sequence[Corpus]) -> Path:
    data = corpora[0].name if len(corpora) == 1 else f"{len(corpora)}-corpora"
    name = f"{identity['command']}-{data}-{Path(source.record.origin).name}-{digest(identity, 8)}"
    return RUNS / re.sub(r"[^\w.-]", "_", name)


def differences(stored: dict[str, Any], wanted: dict[str, Any]) -> list[str]:
    """In words. Between two commands, only that is worth saying."""

    def shown(value: Any) -> str:
        return "the default" if value is None else ", ".join(value) if isinstance(value, list) else str(value)

    names = [name for name in stored | wanted if stored.get(name) != wanted.get(name)]
    return [
        f"{name.replace('_', '-')} was {shown(stored.get(name))} and is now {shown(wanted.get(name))}"
        for name in (["command"] if "command" in names else names)
    ]
