"""The flags of `inerd predict`."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter
from cyclopts.validators import Number

from inerd_train.settings import Precision, Switch

InputFormat = Literal["text", "lines", "jsonl", "csv", "parquet"]
OutputFormat = Literal["jsonl", "html"]


@Parameter(name="*")
@dataclass(kw_only=True)
class PredictSettings:
    model: str
    """A run folder, a model folder or a Hub id."""
    types: Annotated[list[str] | None, Parameter(consume_multiple=True, negative="")] = None
    """Types to find, with spaces or commas between them. Default: the model's own."""
    threshold: Annotated[float, Parameter(validator=Number(gte=0, lte=1))] = 0.0
    """Drop entities that score less."""
    input_format: InputFormat | None = None
    """text makes a file one document, and lines makes each line one. Default: from the file's name."""
    text_column: str | None = None
    """The column or key that holds the text. The others are kept. Default: text."""
    output: Annotated[Path | None, Parameter(alias="-o")] = None
    """Write to this file. The same command on the same file resumes. Default: standard output."""
    format: OutputFormat | None = None
    """html is a page with the entities highlighted. Default: from the name of --output, else jsonl."""
    base_model: str | None = None
    """Where an adapter's base model is now."""
    precision: Precision | None = None
    """Default: bf16 where the hardware has it, else float32."""
    trust_remote_code: Switch = False
    """Run code from the model's repository."""
    # The deepspeed launcher passes it, and sets LOCAL_RANK as well.
    local_rank: Annotated[int | None, Parameter(show=False)] = None


def types_and_files(values: list[str] | None) -> tuple[list[str] | None, list[Path]]:
    """Part `--types person place a.txt b.txt`, where the flag has taken the files too."""
    if values is None:
        return None, []
    count = len(values)
    while count > 1 and _is_input(values[count - 1]):
        count -= 1
    types = [name.strip() for value in values[:count] for name in value.split(",") if name.strip()]
    return types, [Path(value) for value in values[count:]]


def _is_input(value: str) -> bool:
    # A suffix is enough, so that a mistyped file is reported and not searched for as a type.
    if value == "-" or re.search(r"\.\w+$", value):
        return True
    return Path(value).exists() and not Path(value).is_dir()
