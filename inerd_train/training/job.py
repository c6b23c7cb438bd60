"""The start of `finetune` and `coarse-tune`: everything that can be refused is, before torch is imported."""

from dataclasses import replace

from inerd_train.settings import TrainSettings
from inerd_train.training import stopping
from inerd_train.training.deepspeed_config import read_config
from inerd_train.training.inputs import open_inputs
from inerd_train.training.runs import Run


def train(command: str, settings: TrainSettings) -> None:
    stopping.listen_for_warning()
    if settings.deepspeed:
        read_config(settings.deepspeed)
    inputs = open_inputs(settings, "all" if command == "coarse-tune" else None)
    for split in ("train", "validation"):
        inputs.require(inputs.corpora, split)
    format = inputs.source.record.format.switched(settings.order, settings.type_list, settings.loss)
    if settings.validation_decoding == "free":
        format.require_free_decoding()
    settings = replace(settings, order=format.order, type_list=format.type_list, loss=format.loss)
    run = Run(command, settings, inputs)
    with run.claimed() as unfinished:
        if unfinished:
            from inerd_train.training.stages import run_stages

            run_stages(run, settings, inputs, format)
