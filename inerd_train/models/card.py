"""The model card."""

import html
import re
from pathlib import Path

import yaml

from inerd_train.files import write_text
from inerd_train.models.record import ModelRecord

CARD_FILE = "README.md"
SCORES_HEADING = "\n## Scores\n\n"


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

Types: {types}.

## Data and licences

The licence of the pretrained model applies, and so may those of the data.

| Corpus | Stage | Labelled by | Licence |
|---|---|---|---|
{corpora}
{SCORES_HEADING}{scores or "Not scored yet: training has not finished."}
"""
    write_text(folder / CARD_FILE, card)
