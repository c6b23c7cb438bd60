"""What a study's jobs would cost, calculated from the model's shape and the data's size. No weights are downloaded."""

import math
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from transformers import AutoConfig

from inerd_train.corpora.catalogue import CATALOGUE
from inerd_train.corpora.folders import SPLITS
from inerd_train.corpora.open_types import OPEN_CORPORA, VALIDATION_SENTENCES
from inerd_train.corpora.opening import open_corpora
from inerd_train.models.loading import load_skeleton, skeleton_of
from inerd_train.models.source import ModelSource, cached_folder, fetch_model, hub_errors, is_hub_id
from inerd_train.runs.grid import Grid, GridRow
from inerd_train.runtime.errors import InerdError
from inerd_train.runtime.settings import EvaluateSettings, GpuModel, RunSettings, TrainSettings
from inerd_train.study.planning import PlannedRun
from inerd_train.study.slurm import JobSize
from inerd_train.training.memory import GIB, GPU_RUNTIME_BYTES, Hardware, Workload, choose_memory_plan
from inerd_train.training.plan import BATCH_SIZE, choose_lora, make_schedule

# Usable GiB, and the FLOP/s that a roofline of our step reaches: 48% of an A100's peak and 33% of an H100's.
GPUS: dict[GpuModel, tuple[float, float]] = {"a100-40": (39, 150e12), "a100-80": (78.5, 150e12), "h100": (78.5, 330e12)}
START_SECONDS = 180
LAYER_SECONDS = 2.5e-3  # Launching one layer's kernels for a step, however few tokens it has.
TOKENS_PER_WORD, TOKENS_PER_ENTITY = 1.35, 3.5


def _shape(family: str, layers: int, hidden: int, heads: int, vocabulary: int, **more: Any) -> dict[str, Any]:
    sizes = {"num_hidden_layers": layers, "hidden_size": hidden, "num_attention_heads": heads}
    return {"model_type": family, **sizes, "vocab_size": vocabulary, **more}


SHAPES = {
    "Qwen/Qwen2.5-7B": _shape("qwen2", 28, 3584, 28, 152064, intermediate_size=18944, num_key_value_heads=4),
    "Qwen/Qwen2.5-14B": _shape("qwen2", 48, 5120, 40, 152064, intermediate_size=13824, num_key_value_heads=8),
    "huggyllama/llama-7b": _shape("llama", 32, 4096, 32, 32000, intermediate_size=11008),
    "meta-llama/Llama-2-7b-hf": _shape("llama", 32, 4096, 32, 32000, intermediate_size=11008),
    "huggyllama/llama-13b": _shape("llama", 40, 5120, 40, 32000, intermediate_size=13824),
    "tiiuae/falcon-7b": _shape("falcon", 32, 4544, 71, 65024),
    "togethercomputer/RedPajama-INCITE-Base-3B-v1": _shape("gpt_neox", 32, 2560, 32, 50432, intermediate_size=10240),
    "stanford-crfm/BioMedLM": _shape("gpt2", 32, 2560, 20, 28896),
    "openai-community/gpt2-xl": _shape("gpt2", 48, 1600, 25, 50257),
    "distilbert/distilgpt2": _shape("gpt2", 6, 768, 12, 50257),
}
"""The recipes' models as arguments for `AutoConfig.for_model`, so that estimating them needs no download."""


class Size(NamedTuple):
    """Of a split, with the answers' tokens."""

    sentences: int
    tokens: float


class Cost(NamedTuple):
    seconds: float
    memory: str
    disk_bytes: int


def estimate_table(sizes: Mapping[PlannedRun, JobSize], gpu: GpuModel) -> Grid:
    """Refuses a model or a data set that does not exist. A job on CPUs is estimated as if it had a GPU a node."""
    header = ["job", "GPUs", "hours", "GPU-hours", "GiB a GPU", "GiB of disk"]
    grid, gpu_hours, disk = Grid(f"Estimates for {gpu.upper()}, calculated and not measured", header), 0.0, 0
    for run, size in sizes.items():
        cost, hardware = _cost(run, size, gpu), size.ranks
        figures = (f"{cost.seconds / 3600:.2f}", f"{cost.seconds * hardware / 3600:.1f}", cost.memory)
        grid.rows.append(GridRow([run.name, str(hardware), *figures, f"{cost.disk_bytes / GIB:.1f}"]))
        gpu_hours, disk = gpu_hours + cost.seconds * hardware / 3600, disk + cost.disk_bytes
    grid.rows.append(GridRow(["all", "", "", f"{gpu_hours:.1f}", "", f"{disk / GIB:.1f}"], opens_section=True))
    grid.notes.append("Times may be off by half. --gpu names another GPU, and `sbatch slurm/check.sh` measures yours.")
    return grid


def _cost(run: PlannedRun, size: JobSize, gpu: GpuModel) -> Cost:
    gib, flops = GPUS[gpu]
    start = run.origin.settings
    skeleton, source = _model(start["model"], start.get("base_model"), start.get("trust_remote_code", False))
    if run.command == "evaluate":
        scoring, work = EvaluateSettings(**run.settings), Workload.of(skeleton, 0, 2, False)
        tokens = _total(scoring, scoring.split, scoring.max_eval_sentences, merged=False).tokens
        seconds = START_SECONDS + 2 * work.map_weights * tokens / flops / size.ranks
        return Cost(seconds, f"{(GPU_RUNTIME_BYTES + 2 * work.parameters) / GIB:.0f} or more", 0)

    flags = TrainSettings(**run.settings)
    lora = choose_lora(flags, skeleton.num_parameters(), source)
    work = Workload.of(skeleton, lora.rank, 4 if flags.precision == "float32" else 2, flags.loss == "full")
    hardware = Hardware(size.ranks, int(gib * GIB), size.ram_bytes * size.nodes // size.ranks)
    try:
        plan = choose_memory_plan(
            work, hardware, flags.deepspeed, flags.activation_checkpointing, flags.micro_batch_tokens
        )
        memory, recomputing = f"{plan.device_bytes() / GIB:.0f}", plan.checkpointing
    except InerdError:
        memory, recomputing = "does not fit", True
    train = _total(flags, "train", flags.max_train_sentences, merged=True, own_limits=flags.sample_sizes)
    schedule = make_schedule(run.command, flags, math.ceil(train.sentences / (flags.batch_size or BATCH_SIZE)))
    tokens = train.tokens * schedule.epochs
    training = (work.flops(tokens, tokens / 3) + 2 * work.map_weights * tokens * recomputing) / flops / size.ranks
    decoded = _total(flags, flags.split, flags.max_eval_sentences, merged=False).tokens
    validations = math.ceil(schedule.steps / schedule.validation_steps)
    decoded += validations * _total(flags, "validation", flags.max_eval_sentences, merged=True).tokens
    seconds = START_SECONDS + max(training, schedule.steps * work.layers * LAYER_SECONDS)
    seconds += 2 * work.map_weights * decoded / flops / size.ranks
    saves = schedule.steps // schedule.save_steps + seconds // schedule.save_seconds
    return Cost(seconds, memory, work.disk_bytes(saves, flags.keep_checkpoints))


@cache
def _model(name: str, base_model: str | None, trust_remote_code: bool) -> tuple[Any, ModelSource | None]:
    """The model's skeleton, and its source if it is on disk."""
    if not is_hub_id(name) or cached_folder(name):
        source = fetch_model(name, base_model, trust_remote_code)
        return load_skeleton(source), source
    if name in SHAPES:
        return skeleton_of(AutoConfig.for_model(**SHAPES[name])), None
    from huggingface_hub import file_exists, hf_hub_download

    with hub_errors(name):
        is_adapter = file_exists(name, "adapter_config.json")
        config = None if is_adapter else AutoConfig.from_pretrained(hf_hub_download(name, "config.json"))
    if config:
        return skeleton_of(config), None
    source = fetch_model(name, base_model, trust_remote_code)
    return load_skeleton(source), source


def _total(
    settings: RunSettings, split: str, most: int | None, merged: bool, own_limits: Mapping[str, int] = {}
) -> Size:
    """Over the corpora, with at most so many sentences of each."""
    names: Sequence[str] = settings.dataset
    if merged:
        names = [name for name in names if name not in CATALOGUE or CATALOGUE[name].repeats not in names]
    sentences = tokens = 0.0
    for name in names:
        sizes = _sizes(name, settings.type_names, settings.overlaps, settings.encoding)
        if (size := sizes.get(split) or sizes.get("validation")) and size.sentences:
            taken = own_limits.get(name) or min(size.sentences, most or size.sentences)
            sentences, tokens = sentences + taken, tokens + size.tokens * taken / size.sentences
    return Size(max(int(sentences), 1), tokens)


@cache
def _sizes(name: str, type_names: Path | None, overlaps: str, encoding: str) -> dict[str, Size]:
    if entry := CATALOGUE.get(name):
        counts = zip(SPLITS, entry.sentences, strict=True)
        return {split: Size(count, count * entry.tokens_per_sentence) for split, count in counts}
    if large := OPEN_CORPORA.get(name):
        held = {"train": large.sentences, "validation": VALIDATION_SENTENCES}
        return {split: Size(count, count * large.tokens_per_sentence) for split, count in held.items()}
    sizes = {}
    for split, content in open_corpora([name], type_names=type_names, overlaps=overlaps, encoding=encoding)[
        0
    ].splits.items():
        sentences = tokens = 0.0
        for words, spans in content.read():
            written = len(words) + sum(span.end - span.start for span in spans)
            sentences, tokens = sentences + 1, tokens + 2 + TOKENS_PER_WORD * written + TOKENS_PER_ENTITY * len(spans)
        sizes[split] = Size(int(sentences), tokens)
    return sizes
