"""A training run's settings, resolved once: from the flags, the model, the data, the hardware and any earlier start."""

import json
import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from transformers.modeling_utils import load_state_dict

from inerd_train.corpora.opening import without_repeats
from inerd_train.models.loading import DTYPES, default_precision, load_skeleton
from inerd_train.models.network import context_length
from inerd_train.models.record import AdapterBase, ModelRecord, TrainingCorpus
from inerd_train.models.seen import SeenText
from inerd_train.models.source import ModelSource, weight_files
from inerd_train.runtime import device, ranks
from inerd_train.runtime.errors import InerdError
from inerd_train.runtime.settings import LORA_ALPHA, LORA_RANK, Precision, TrainSettings
from inerd_train.sequences.cache import PreparedSplit
from inerd_train.sequences.format import Format
from inerd_train.text.words import Cuts
from inerd_train.training.batches import Batches
from inerd_train.training.evaluation import Evaluation
from inerd_train.training.inputs import Inputs
from inerd_train.training.memory import Hardware, MemoryPlan, Workload, choose_memory_plan

EPOCHS = {"finetune": 3.0, "coarse-tune": 1.0}
BATCH_SIZE = 16
RECASE = 0.1
LORA_ABOVE_PARAMETERS = 3e9
LORA_RATE = {False: 5e-4, True: 2e-4}  # By whether the model is above that size.
# Adam moves a weight by about the learning rate, so the rate has to follow the size of the weights.
RATE_PER_WEIGHT_SIZE = 1.6e-3
# Longer runs get a lower rate, down to half at twice these steps.
SHORT_RUN_STEPS = 300
# A resumed run keeps the values that it began with, though a later version may choose others.
_KEPT_ON_RESUME = ("epochs", "batch_size", "learning_rate", "lora", "lora_rank", "lora_alpha", "recase")


class Lora(NamedTuple):
    """A rank of zero trains all weights."""

    rank: int = 0
    alpha: int = 0
    dropout: float = 0.0


@dataclass(frozen=True)
class OptimizerSettings:
    learning_rate: float
    weight_decay: float
    max_grad_norm: float


@dataclass(frozen=True)
class Schedule:
    """When things happen. Infinity stands for never."""

    epochs: float
    steps: int
    warmup_steps: int
    validation_steps: int
    patience: float
    save_steps: float
    save_seconds: float

    def rate_share(self, step: int) -> float:
        """Of the peak rate: a linear rise, then a linear fall that would reach zero after the last step."""
        return min(step / self.warmup_steps, (self.steps + 1 - step) / (self.steps + 1 - self.warmup_steps))


@dataclass(frozen=True)
class Plan:
    source: ModelSource
    record: ModelRecord
    """What the trained model will say of itself."""
    seed: int
    precision: Precision
    dropout: bool
    compile: bool
    lora: Lora
    optimizer: OptimizerSettings
    schedule: Schedule
    work: Workload
    memory: MemoryPlan
    batches: Batches
    seen: SeenText
    validation: Evaluation
    final_scoring: Evaluation

    def chosen_settings(self) -> dict[str, Any]:
        """The values of the flags whose default is "the command chooses"."""
        return {
            "precision": self.precision,
            "epochs": self.schedule.epochs,
            "learning_rate": self.optimizer.learning_rate,
            "batch_size": self.batches.batch_size,
            "recase": self.batches.recase,
            "lora": bool(self.lora.rank),
            "lora_rank": self.lora.rank or None,
            "lora_alpha": self.lora.alpha or None,
            "deepspeed": self.memory.deepspeed,
            "micro_batch_tokens": self.memory.tokens,
            "activation_checkpointing": self.memory.checkpointing,
        }

    def describe(self) -> str:
        return (
            f"{self.batches.sentences:,} sentences, {self.schedule.steps:,} steps of {self.batches.batch_size}, "
            f"learning rate {self.optimizer.learning_rate:g}, {self.precision}, "
            f"{f'LoRA of rank {self.lora.rank}' if self.lora.rank else 'all weights'}, "
            f"on {ranks.world_size()} x {device.current().type}."
        )


def make_plan(command: str, flags: TrainSettings, inputs: Inputs, earlier: dict[str, Any]) -> Plan:
    """`earlier` is the config of the run to resume. A job that cannot fit in memory is refused before weights load."""
    flags = replace(flags, **{name: earlier["settings"].get(name) for name in _KEPT_ON_RESUME if earlier})
    source, skeleton = inputs.source, load_skeleton(inputs.source)
    precision = flags.precision or default_precision(device.current(), skeleton.config)
    lora = choose_lora(flags, skeleton.num_parameters(), source)
    work = Workload.of(skeleton, lora.rank, DTYPES[precision].itemsize, inputs.format.loss == "full")
    hardware = Hardware.measure()
    memory = choose_memory_plan(
        work, hardware, flags.deepspeed, flags.activation_checkpointing, flags.micro_batch_tokens
    )
    ranks.say(f"Memory estimate: {memory.describe(hardware)}.")

    merged = without_repeats(inputs.corpora)
    training = [inputs.prepared(corpus, "train") for corpus in merged]
    open_ended = [corpus.name for corpus in merged if corpus.open_ended]
    varied_lists = inputs.format.type_list and (command == "coarse-tune" or bool(open_ended))
    format = inputs.format.for_training(any(split.overlapping for split in training), varied_lists)
    if earlier:  # It may have begun before models learnt these.
        format = replace(format, **{name: earlier.get("format", {}).get(name, False) for name in ("skips", "rejects")})
    if open_ended and not format.rejects:
        raise InerdError(
            f"{open_ended[0]} has too many types for one list, so it needs the default format: "
            "--order mention-first --type-list --loss restricted."
        )
    record = _record(command, inputs, format, lora, _cuts(training), varied_lists)
    batches = Batches(
        training,
        source.vocabulary,
        format,
        context=context_length(skeleton.config),
        batch_size=flags.batch_size or BATCH_SIZE,
        seed=flags.seed,
        vary_lists=record.reads_type_list,
        max_sentences=flags.max_train_sentences,
        sample_sizes=flags.sample_sizes,
        long_list_share=flags.long_list_share,
        recase=RECASE * format.skips if flags.recase is None else flags.recase,
    )
    if left_out := sum(each.left_out for each in batches.sets):
        ranks.say(f"{left_out:,} training sentences are left out, since a span in each is not whole words of it.")
    if not batches.sentences:
        raise InerdError("No sentence is left to train on.")
    schedule = make_schedule(command, flags, batches.steps_per_epoch)
    rate = flags.learning_rate or default_learning_rate(source, skeleton, lora, schedule.steps)
    splits = [inputs.prepared(corpus, "validation") for corpus in merged]
    validation = Evaluation(splits, source.vocabulary, format, flags.validation_decoding, flags.max_eval_sentences)
    trained, validated = (each.keys for each in batches.sets), (each.keys(validation.rows(each)) for each in splits)
    seen = (SeenText.read(source.folder) or SeenText()).with_more(trained, validated)
    splits = [inputs.prepared(c, flags.split if flags.split in c.splits else "validation") for c in inputs.corpora]
    final_scoring = replace(validation, splits=splits, decoding="informed", seen=seen, trained_on=record.trained_on)
    optimizer = OptimizerSettings(rate, flags.weight_decay, flags.max_grad_norm)
    return Plan(
        source=source,
        record=record,
        seed=flags.seed,
        precision=precision,
        dropout=flags.dropout,
        compile=flags.compile,
        lora=lora,
        optimizer=optimizer,
        schedule=schedule,
        work=work,
        memory=memory,
        batches=batches,
        seen=seen,
        validation=validation,
        final_scoring=final_scoring,
    )


def make_schedule(command: str, flags: TrainSettings, steps_per_epoch: int) -> Schedule:
    epochs = flags.epochs or EPOCHS[command]
    steps = math.ceil(round(epochs * steps_per_epoch, 9))
    return Schedule(
        epochs=epochs,
        steps=steps,
        warmup_steps=max(math.ceil(flags.warmup * steps), 1),
        validation_steps=flags.eval_steps or steps_per_epoch,
        patience=flags.patience or math.inf,
        save_steps=flags.save_steps or math.inf,
        save_seconds=math.inf if flags.save_steps else 60 * flags.save_minutes,
    )


def choose_lora(flags: TrainSettings, parameters: int, source: ModelSource | None) -> Lora:
    """Training goes on with the adapter that it starts from. `source` is None for a model that is not downloaded."""
    adapter = json.loads((source.folder / "adapter_config.json").read_text()) if source and source.base else {}
    if not (bool(adapter) or parameters > LORA_ABOVE_PARAMETERS if flags.lora is None else flags.lora):
        return Lora()
    rank, alpha = adapter.get("r", LORA_RANK), adapter.get("lora_alpha", LORA_ALPHA)
    lora = Lora(flags.lora_rank or rank, flags.lora_alpha or alpha, flags.lora_dropout)
    if adapter and lora[:2] != (rank, alpha):
        raise InerdError(
            f"{flags.model} is an adapter of rank {rank} and alpha {alpha}, which training continues. "
            "To change those, merge it first with `inerd merge`."
        )
    return lora


def default_learning_rate(source: ModelSource, skeleton: Any, lora: Lora, steps: int) -> float:
    parameters = skeleton.num_parameters()
    if lora.rank:
        return LORA_RATE[parameters > LORA_ABOVE_PARAMETERS]
    # Large models need less, and forget more easily.
    rate = RATE_PER_WEIGHT_SIZE * _typical_weight(source, skeleton) * min(1, (1e9 / parameters) ** (1 / 3))
    return float(f"{rate * min(1, max(0.5, SHORT_RUN_STEPS / steps)):.2g}")


def _typical_weight(source: ModelSource, skeleton: Any) -> float:
    """The median size in some two dozen matrices. The files are mapped, so only the sampled rows are read."""
    prefix = f"{skeleton.base_model_prefix}."
    with source.loading_errors():
        files = map(load_state_dict, weight_files(source.whole.folder))
        stored = {name.removeprefix(prefix): tensor for file in files for name, tensor in file.items()}
    names = [name.removeprefix(prefix) for name, each in skeleton.named_parameters() if each.dim() > 1]
    sample = (stored[name][:256].float() for name in names[:: max(1, len(names) // 23)] if name in stored)
    return statistics.median([float(rows.square().mean().sqrt()) for rows in sample] or [0.02])


def _cuts(training: Sequence[PreparedSplit]) -> Cuts:
    """Raw text has been cut alike in all corpora. Data that comes as words only shows what it does with hyphens."""
    raw = [split.corpus.cuts for split in training if split.corpus.cuts is not None]
    return raw[0] if raw else ("hyphens",) * (sum(split.hyphen_balance for split in training) >= 0)


def _record(command: str, inputs: Inputs, format: Format, lora: Lora, cuts: Cuts, varied: bool) -> ModelRecord:
    source, corpora, base = inputs.source, inputs.corpora, inputs.source.whole
    types = {corpus.name: {} if corpus.open_ended else corpus.types for corpus in corpora}
    merged_types = {name: name for own in types.values() for name in own.values()}
    return replace(
        source.record,
        format=format,
        types=types[corpora[0].name] if command == "finetune" and len(corpora) == 1 else merged_types,
        descriptions={}
        if varied and format.rejects
        else {n: text for c in corpora for n, text in c.descriptions.items()},
        reads_type_list=varied,
        cuts=cuts,
        stages=[*source.record.stages, command],
        corpora=source.record.corpora
        + [TrainingCorpus(c.name, command, types[c.name], c.licence, c.credit, inputs.first_rules) for c in corpora],
        base=AdapterBase(base.name, base.revision, base.fingerprint()) if lora.rank else None,
    )
