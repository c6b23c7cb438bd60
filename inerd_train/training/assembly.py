"""From settings to a model in the DeepSpeed engine."""

from dataclasses import replace
from typing import Any

import torch

from inerd_train import ranks
from inerd_train.models.fusion import compile_layers
from inerd_train.models.loading import load_base
from inerd_train.models.lora import add_adapter, load_adapter, merge_adapter
from inerd_train.models.packing_check import check_packing
from inerd_train.models.precision import DTYPES, default_precision
from inerd_train.settings import TrainSettings
from inerd_train.training.deepspeed_config import completed, read_config, zero_stage
from inerd_train.training.defaults import LORA_RANK, default_learning_rate
from inerd_train.training.engine import Engine, sharded_loading, start_deepspeed
from inerd_train.training.hardware import measure_hardware
from inerd_train.training.inputs import Inputs
from inerd_train.training.memory import Workload, choose_plan


def with_memory_plan(settings: TrainSettings, skeleton: Any) -> TrainSettings:
    """Prints the estimate, or stops the job before any weights are loaded."""
    precision = settings.precision or default_precision(ranks.device(), skeleton.config)
    work, lora_work = (
        Workload.of(skeleton, rank, DTYPES[precision].itemsize, settings.loss == "full")
        for rank in (settings.lora_rank, settings.lora_rank or LORA_RANK)
    )
    hardware = measure_hardware()
    plan = choose_plan(
        work, hardware, lora_work, settings.deepspeed, settings.activation_checkpointing, settings.micro_batch_tokens
    )
    ranks.say(f"Memory estimate: {plan.describe(hardware)}.")
    return replace(
        settings,
        precision=precision,
        deepspeed=plan.deepspeed,
        activation_checkpointing=plan.checkpointing,
        micro_batch_tokens=plan.tokens,
    )


def remove_dropout(lm: Any) -> None:
    """The config keeps its rates, so a saved model still has them for whoever wants them."""
    for module in lm.modules():
        if isinstance(module, torch.nn.Dropout):
            module.p = 0.0
        elif isinstance(getattr(module, "attention_dropout", None), float):
            module.attention_dropout = 0.0


def start_engine(settings: TrainSettings, inputs: Inputs, parameters: int, steps: int) -> tuple[Engine, TrainSettings]:
    """Also returns the settings with the learning rate filled in."""
    assert settings.deepspeed and settings.precision
    source = inputs.source
    start_deepspeed()
    config = completed(read_config(settings.deepspeed), settings.precision, settings.max_grad_norm)
    device = None if zero_stage(config) == 3 else ranks.device()
    with sharded_loading(config):
        network = load_base(source, inputs.vocabulary, settings.precision, device, settings.trust_remote_code)

    if not settings.dropout:
        remove_dropout(network.lm)
    torch.manual_seed(settings.seed)  # Loading draws other numbers under ZeRO-3.
    if source.base:
        load_adapter(network, source.folder, settings.lora_dropout)
        if not settings.lora:
            merge_adapter(network)
    elif settings.lora_rank and settings.lora_alpha:
        add_adapter(network, settings.lora_rank, settings.lora_alpha, settings.lora_dropout)
    if settings.activation_checkpointing:
        network.lm.activation_checkpointing_enable({"use_reentrant": zero_stage(config) == 3})
    if settings.compile:
        compile_layers(network.lm)
    rate = settings.learning_rate or default_learning_rate(network, parameters, bool(settings.lora), steps)

    engine = Engine(network, config, settings.weight_decay, settings.max_grad_norm, settings.loss == "full")
    check_packing(network, inputs.vocabulary, engine.deepspeed)
    return engine, replace(settings, learning_rate=rate)
