"""Training against TRL's SFTTrainer, on the same model, precision, sentences, prompts and steps."""

import os
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any

import torch
from datasets import Dataset
from measuring import GIB, matrix_rate, peak_memory, table_head, table_row
from peft import LoraConfig
from subjects import Subject
from transformers import PrinterCallback, TrainerCallback
from trl import SFTConfig, SFTTrainer

from inerd_train.corpora.corpus import Corpus
from inerd_train.models.layers import compile_layers
from inerd_train.models.loading import DTYPES, wrap
from inerd_train.models.lora import add_adapter, fuse_adapters
from inerd_train.models.network import context_length
from inerd_train.runtime import device
from inerd_train.runtime.device import clock
from inerd_train.runtime.settings import LORA_ALPHA, LORA_RANK, Precision
from inerd_train.sequences.format import Format
from inerd_train.training.batches import Batches
from inerd_train.training.deepspeed_config import completed, read_config
from inerd_train.training.engine import Engine, start_deepspeed
from inerd_train.training.memory import Hardware, Workload, choose_memory_plan
from inerd_train.training.plan import OptimizerSettings

WARM_STEPS = 1
LEARNING_RATE = 1e-5


@dataclass
class Job:
    subject: Subject
    corpora: Sequence[Corpus]
    format: Format
    precision: Precision
    batch_size: int
    steps: int
    lora: bool = False
    compile: bool = False
    seed: int = 0

    def batches(self) -> Batches:
        return Batches(
            self.subject.splits(self.corpora, "train"),
            self.subject.vocabulary,
            self.format.for_training(varied_lists=True),
            context=1024,
            batch_size=self.batch_size,
            seed=self.seed,
            vary_lists=self.format.type_list,
            max_sentences=1000,  # As many from each corpus, so that a few steps see them all.
        )


@dataclass
class Ours:
    seconds: float
    flops: float
    estimate_gib: float


def time_ours(job: Job, batches: Batches) -> Ours:
    start_deepspeed()
    dtype = DTYPES[job.precision]
    lm = job.subject.build(dtype)
    assert context_length(lm.config) >= 1024
    work = Workload.of(lm, LORA_RANK * job.lora, dtype.itemsize, job.format.loss == "full")
    plan = choose_memory_plan(work, Hardware.measure(), "none", None, None)
    network = wrap(lm, job.subject.vocabulary, has_markers=False)
    if job.format.scans_for_mentions:
        network.add_word_terms()
    if job.lora:
        add_adapter(network, LORA_RANK, LORA_ALPHA, 0.0)
        fuse_adapters(network)
    if plan.checkpointing:
        lm.activation_checkpointing_enable()
    if job.compile:
        compile_layers(lm)
    config, settings = completed(read_config("none"), job.precision, 1.0), OptimizerSettings(LEARNING_RATE, 0.01, 1.0)
    engine = Engine(network, config, settings, work.whole_vocabulary_loss)

    began = flops = 0.0
    longest = 0
    for step, rows in enumerate(batches.ahead(range(1, WARM_STEPS + job.steps + 1), plan.tokens, 0, 1)):
        if step == WARM_STEPS:
            began, flops = clock(), 0
        result = engine.step(rows, LEARNING_RATE)
        flops += work.flops(result.fed_tokens, result.targets)
        longest = max(longest, *(len(each.row.ids) for each in rows if each))
    elapsed = clock() - began
    engine.close()
    return Ours(elapsed, flops, (plan.device_bytes(longest) - plan.runtime_bytes) / GIB)


def peer_examples(job: Job, batches: Batches) -> Dataset:
    """The same steps as whole sequences, sorted by length within a step so that padded micro-batches waste little."""
    rows = []
    for step in range(1, WARM_STEPS + job.steps + 1):
        of_step = []
        for item in batches.items(step):
            examples, grammar = item.group
            (example,) = examples.examples([item], grammar, 0.0)
            prompt, answer = grammar.prefix + grammar.prompt(example.sentence), grammar.answer(*example)
            of_step.append({"input_ids": prompt + answer, "labels": [-100] * len(prompt) + answer})
        rows += sorted(of_step, key=lambda row: len(row["input_ids"]))
    return Dataset.from_list(rows)


class _Stopwatch(TrainerCallback):
    began = elapsed = 0.0

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        if state.global_step == WARM_STEPS:
            self.began = clock()
        self.elapsed = clock() - self.began


def time_peer(job: Job, examples: Dataset, padding_free: bool, micro_batch: int) -> float:
    os.environ.pop("LOCAL_RANK", None)  # With it, the trainer would pay for DDP on one rank.
    gpu, stopwatch = device.is_gpu(), _Stopwatch()
    # Trained weights have float32 masters, as ours do. A frozen base needs none.
    lm = job.subject.build(DTYPES[job.precision] if job.lora else torch.float32)
    tokenizer = job.subject.vocabulary.tokenizer
    tokenizer.pad_token = tokenizer.eos_token
    with tempfile.TemporaryDirectory() as folder:
        config = SFTConfig(
            output_dir=folder,
            per_device_train_batch_size=micro_batch,
            gradient_accumulation_steps=job.batch_size // micro_batch,
            max_steps=WARM_STEPS + job.steps,
            learning_rate=LEARNING_RATE,
            weight_decay=0.01,
            optim="adamw_torch_fused",
            bf16=job.precision == "bf16",
            use_cpu=not gpu,
            activation_checkpointing=False,
            padding_free=padding_free,
            max_length=None,
            train_sampling_strategy="sequential",
            dataset_kwargs={"skip_prepare_dataset": True},
            use_liger_kernel=gpu and find_spec("liger_kernel") is not None,
            save_strategy="no",
            logging_strategy="no",
            report_to="none",
            disable_tqdm=True,
        )
        adapter = LoraConfig(r=LORA_RANK, lora_alpha=LORA_ALPHA, target_modules="all-linear", task_type="CAUSAL_LM")
        trainer = SFTTrainer(
            lm,
            config,
            train_dataset=examples,
            processing_class=tokenizer,
            callbacks=[stopwatch],
            peft_config=adapter if job.lora else None,
        )
        trainer.remove_callback(PrinterCallback)
        trainer.train()
    assert not trainer.model.is_activation_checkpointing and trainer.model_wrapped is trainer.model
    trainer.accelerator.free_memory()
    trainer.accelerator.state._reset_state(True)  # Or the next trainer would inherit this one's precision.
    return stopwatch.elapsed


def head() -> None:
    table_head(
        *("model", "work", "precision", "ours, sentences/s", "TRL", "ratio", "share of matrix rate"),
        *("our peak GiB (estimate)", "TRL's", "TRL's best setting"),
    )


def compare(job: Job, work: str, peer_settings: Sequence[tuple[bool, int]]) -> float:
    """Ours runs before each of the peer's settings: (padding-free, sentences per pass). Each side's best counts."""
    batches = job.batches()
    examples = peer_examples(job, batches)
    ours, peers = [], []
    for padding_free, micro_batch in peer_settings:
        with peak_memory() as peak:
            result = time_ours(job, batches)
        ours.append((result.seconds, peak.gib))
        try:
            with peak_memory() as peak:
                elapsed = time_peer(job, examples, padding_free, micro_batch)
        except torch.OutOfMemoryError:
            continue
        peers.append((elapsed, peak.gib, f"{'padding-free' if padding_free else 'padded'}, {micro_batch} a pass"))
    (own_seconds, own_gib), (peer_seconds, peer_gib, setting) = (
        min(ours),
        min(peers, default=(torch.nan, 0, "none fits")),
    )
    sentences, share = job.steps * job.batch_size, result.flops / own_seconds / matrix_rate(DTYPES[job.precision])
    table_row(
        *(job.subject.name, work, job.precision, sentences / own_seconds, sentences / peer_seconds),
        *(f"{peer_seconds / own_seconds:.2f}x", f"{share:.0%} ({result.flops / own_seconds / 1e12:.3g} TFLOP/s)"),
        *(f"{own_gib:.1f} ({result.estimate_gib:.1f})", f"{peer_gib:.1f}", setting),
    )
    return peer_seconds / own_seconds
