"""Every flag of the data, training, evaluation and tagging commands, and settings as flags and back.

`None` means that the command chooses.
"""

import codecs
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import App, ArgumentCollection, CycloptsError, Parameter
from cyclopts.validators import Number

from inerd_train.runtime.errors import InerdError

Order = Literal["mention-first", "type-first"]
Loss = Literal["restricted", "full"]
Decoding = Literal["informed", "free"]
Precision = Literal["bf16", "float32"]
DecodingPrecision = Literal["bf16", "float32", "int8"]
Split = Literal["train", "validation", "test"]
GpuModel = Literal["a100-40", "a100-80", "h100"]
InputFormat = Literal["text", "lines", "jsonl", "csv", "parquet"]
OutputFormat = Literal["jsonl", "html", "csv", "parquet", "conll", "label-studio", "doccano"]

Count = Annotated[int | None, Parameter(validator=Number(gt=0))]
Share = Annotated[float, Parameter(validator=Number(gte=0, lt=1))]
Switch = Annotated[bool, Parameter(negative="")]

READY = "ready"
"""The name of the model inside the package."""

LORA_RANK, LORA_ALPHA = 16, 32
LONG_LIST_SHARE = 0.75


def _known_encoding(_: object, name: str) -> None:
    try:
        "".encode(name), codecs.lookup(name)
    except LookupError:
        raise ValueError("Name a text encoding, such as cp1252, latin-1 or utf-16.") from None


def _sizes_of_corpora(_: object, sizes: list[str] | None) -> None:
    if not all(re.fullmatch(r".+=[1-9][0-9]*", size) for size in sizes or ()):
        raise ValueError("Give each as a corpus's name and a number, such as jnlpba=2000.")


Encoding = Annotated[str, Parameter(validator=_known_encoding)]

# These say where and how fast a run goes. Every other setting makes another experiment: see runs/identity.py.
LOGISTICS = frozenset(
    {
        *("data_dir", "encoding", "base_model", "trust_remote_code", "recipe", "output_dir", "local_rank"),
        *("wandb_project", "wandb_group", "wandb_errors", "save_steps", "save_minutes", "keep_checkpoints"),
        *("deepspeed", "micro_batch_tokens", "activation_checkpointing", "compile"),
    }
)


@Parameter(name="*")
@dataclass(kw_only=True)
class DataSettings:
    dataset: Annotated[list[str], Parameter(consume_multiple=True, negative="", show_default=False)] = field(
        default_factory=list
    )
    """Corpora: conll2003 conllpp ontonotes5 fewnerd wnut17 jnlpba ncbi_disease finer_ord, all, ontonotes5_small,
    zero-shot or one of its seven, nuner, pile_ner, assorted, sample, a path, or hf:owner/name."""
    data_dir: Annotated[Path | None, Parameter(env_var="INERD_DATA_DIR")] = None
    """Folder of corpora on disk. What is missing there is downloaded."""
    encoding: Encoding = "utf-8"
    """The encoding of your text files."""
    type_names: Path | None = None
    """YAML file that maps your labels to readable names or descriptions. Labels with one name become one type."""
    overlaps: Literal["keep", "longest", "error"] = "keep"
    """What to do about nested and overlapping spans in your data."""
    model: str | None = None
    """A Hub id, a model folder, a run folder, or ready. Default: SmolLM2-135M on a CPU, Qwen2.5-7B on a large GPU;
    for evaluate, the newest run under runs/."""
    base_model: str | None = None
    """Where an adapter's base model is now."""
    trust_remote_code: Switch = False
    """Run code from the model's repository."""
    recipe: str | None = None
    """A recipe's name or path. Flags win over it."""


@Parameter(name="*")
@dataclass(kw_only=True)
class RunSettings(DataSettings):
    output_dir: Path | None = None
    """The run folder. The same command on the same folder resumes. Default: a folder under runs/."""
    order: Order | None = None
    """What an entity starts with. Default: the model's own, else mention-first."""
    type_list: bool | None = None
    """Put the wanted types before the sentence. Default: the model's own, else on."""
    split: Split = "test"
    """The split to score, which training does at its end. Pass validation while you try out settings."""
    max_eval_sentences: Count = None
    """Score a seeded sample of each corpus."""
    seed: Annotated[int, Parameter(validator=Number(gte=0, lt=2**32))] = 0
    """Seeds the samples, the order of the data and dropout."""
    wandb_project: Annotated[str, Parameter(env_var="WANDB_PROJECT")] = "inerd"
    """The W&B project."""
    wandb_group: Annotated[str | None, Parameter(env_var="WANDB_RUN_GROUP")] = None
    """The W&B group: the study that this run is part of."""
    wandb_errors: Switch = False
    """Upload a table of wrongly tagged sentences. Without it, no corpus text goes to W&B."""
    # The deepspeed launcher passes it, and sets LOCAL_RANK as well.
    local_rank: Annotated[int | None, Parameter(show=False)] = None


@Parameter(name="*")
@dataclass(kw_only=True)
class EvaluateSettings(RunSettings):
    precision: DecodingPrecision | None = None
    """Default: bf16 where the hardware has it, else float32. int8 is faster on a CPU."""
    decoding: Decoding = "informed"
    """free drops the grammar: the paper's ablation."""
    threshold: Annotated[float, Parameter(validator=Number(gte=0, lte=1))] = 0.0
    """Drop entities that score less, as predict does."""
    descriptions: Switch = False
    """Put the built-in corpora's descriptions of their types in the list."""


@Parameter(name="*")
@dataclass(kw_only=True)
class TrainSettings(RunSettings):
    precision: Precision | None = None
    """Default: bf16 where the hardware has it, else float32."""
    loss: Loss | None = None
    """Weigh the allowed tokens only, or the whole vocabulary. Default: the model's own, else restricted."""
    epochs: Annotated[float | None, Parameter(validator=Number(gt=0))] = None
    """Passes over the training sentences. Default: 3 to fine-tune, 1 to coarse-tune."""
    learning_rate: Annotated[float | None, Parameter(validator=Number(gt=0))] = None
    """The peak rate. Default: from the model, the number of steps and LoRA."""
    batch_size: Count = None
    """Sentences per optimizer step, over all ranks. Default: 16."""
    warmup: Share = 0.1
    """Share of the steps over which the rate rises. It then falls linearly to zero."""
    weight_decay: Annotated[float, Parameter(validator=Number(gte=0))] = 0.01
    """AdamW's decay, on matrices only."""
    max_grad_norm: Annotated[float, Parameter(validator=Number(gte=0))] = 1.0
    """Clip the gradient to this norm; 0 turns clipping off."""
    dropout: bool = False
    """Keep the pretrained model's own dropout. GPT-2 has some, and learns more slowly with it."""
    lora: bool | None = None
    """Train a LoRA adapter. Default: on above 3B parameters, and from an adapter."""
    lora_rank: Count = None
    """Default: 16, or that of the adapter given as the model."""
    lora_alpha: Count = None
    """Default: 32, or that of the adapter given as the model."""
    lora_dropout: Share = 0.0
    """Dropout on the adapter's input."""
    recase: Annotated[float | None, Parameter(validator=Number(gte=0, lte=1))] = None
    """Share of the training sentences to put in lower case or capitals. Default: 0.1, or 0 in another format."""
    long_list_share: Annotated[float, Parameter(validator=Number(gte=0, lte=1))] = LONG_LIST_SHARE
    """How often coarse-tuning shows a corpus of over 20 types its whole list. Less leaves more for other names."""
    max_train_sentences: Count = None
    """Train on a seeded sample of each corpus."""
    corpus_sentences: Annotated[
        list[str] | None, Parameter(consume_multiple=True, negative="", validator=_sizes_of_corpora)
    ] = None
    """A corpus's sentences in an epoch, as in jnlpba=2000. More than it has repeats some."""
    validation_decoding: Decoding = "informed"
    """free validates without the grammar, as the paper does while coarse-tuning."""
    eval_steps: Count = None
    """Validate every so many steps. Default: after each epoch."""
    patience: Count = None
    """Stop after so many validations without a better score."""
    save_steps: Count = None
    """Write a checkpoint every so many steps. Default: by time."""
    save_minutes: Annotated[float, Parameter(validator=Number(gt=0))] = 30.0
    """Time between checkpoints."""
    keep_checkpoints: Annotated[int, Parameter(validator=Number(gt=0))] = 2
    """How many of the newest checkpoints stay."""
    deepspeed: str | None = None
    """zero2, zero3, zero3_offload, none (no sharding) or a path. Default: the lightest that fits."""
    micro_batch_tokens: Count = None
    """Tokens per forward pass on a rank. Default: from the free memory."""
    activation_checkpointing: bool | None = None
    """Recompute activations to save memory. Default: only if needed."""
    compile: Switch = False
    """Compile each layer, but for its attention, with torch.compile."""

    @property
    def sample_sizes(self) -> dict[str, int]:
        """`corpus_sentences`, by corpus."""
        return {name: int(size) for name, _, size in (each.rpartition("=") for each in self.corpus_sentences or ())}


@dataclass(kw_only=True)
class TaggerSettings:
    model: str = READY
    """A run folder, a model folder or a Hub id. The default comes with the package, and finds any type by name."""
    base_model: str | None = None
    """Where an adapter's base model is now."""
    precision: DecodingPrecision | None = None
    """Default: bf16 where the hardware has it, else float32. int8 is faster on a CPU."""
    trust_remote_code: Switch = False
    """Run code from the model's repository."""


@Parameter(name="*")
@dataclass(kw_only=True)
class PredictSettings(TaggerSettings):
    types: Annotated[list[str] | None, Parameter(consume_multiple=True, negative="")] = None
    """Types to find, with spaces or commas between them. Default: the model's own."""
    type_names: Path | None = None
    """YAML file of types with descriptions or readable names. Without --types, all its types are found."""
    threshold: Annotated[float, Parameter(validator=Number(gte=0, lte=1))] = 0.0
    """Drop entities that score less."""
    input_format: InputFormat | None = None
    """text makes a file one document, and lines makes each line one. Default: from the file's name."""
    text_column: str | None = None
    """The column or key that holds the text. The others are kept. Default: text."""
    encoding: Encoding = "utf-8"
    """The encoding of the input."""
    output: Annotated[Path | None, Parameter(alias="-o")] = None
    """Write to this file. The same command on the same file resumes. Default: standard output."""
    format: OutputFormat | None = None
    """jsonl, a page with highlights, a table with an entity a row, CoNLL, or pre-annotations for a labelling tool.
    Default: from the name of --output, else jsonl."""
    # The deepspeed launcher passes it, and sets LOCAL_RANK as well.
    local_rank: Annotated[int | None, Parameter(show=False)] = None


SETTINGS: dict[str, type[DataSettings]] = {
    "prepare": DataSettings,
    "coarse-tune": TrainSettings,
    "finetune": TrainSettings,
    "evaluate": EvaluateSettings,
}


def known_to(command: str, values: Mapping[str, Any]) -> dict[str, Any]:
    """The values for which the command has a setting."""
    names = {field.name for field in fields(SETTINGS[command])}
    return {name: value for name, value in values.items() if name in names}


def to_flags(values: Mapping[str, Any]) -> list[str]:
    """Each value is joined to its flag, so that one that starts with a hyphen stays a value."""
    flags = []
    for name, value in values.items():
        for one in value if isinstance(value, list) else [value]:
            if one is not None:
                flags.append(f"--{name.replace('_', '-')}={str(one).lower() if isinstance(one, bool) else one}")
    return flags


def from_flags(command: str, flags: Iterable[str]) -> dict[str, Any]:
    """The settings that the flags give, checked and converted. Defaults and environment variables are left out."""
    given: set[str] = set()

    def note_given(app: App, commands: tuple[str, ...], arguments: ArgumentCollection) -> None:
        given.update(argument.keys[0] for argument in arguments if any(t.source == "cli" for t in argument.tokens))

    def receive(settings: Any = None) -> None: ...

    receive.__annotations__["settings"] = SETTINGS[command] | None
    app = App(default_command=receive, config=note_given, help_flags=[], version_flags=[])
    try:
        _, bound, _ = app.parse_args(list(flags), print_error=False, exit_on_error=False)
    except CycloptsError as error:
        raise InerdError(str(error)) from None
    return {name: value for name, value in vars(bound.arguments["settings"]).items() if name in given} if given else {}
