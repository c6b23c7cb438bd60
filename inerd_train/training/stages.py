"""A training run from end to end: train or resume, then score the best model."""

import gc
from dataclasses import replace

import torch

from inerd_train import ranks
from inerd_train.corpora.opening import without_repeats
from inerd_train.models.card import write_card
from inerd_train.models.loading import load_for_decoding, load_skeleton
from inerd_train.models.network import context_length
from inerd_train.models.record import AdapterBase, ModelRecord, TrainingCorpus
from inerd_train.models.source import fetch_model
from inerd_train.results.table import markdown_scores
from inerd_train.sequences.format import Format
from inerd_train.settings import TrainSettings
from inerd_train.training import stopping
from inerd_train.training.assembly import start_engine, with_memory_plan
from inerd_train.training.batches import Batches
from inerd_train.training.checkpoints import Checkpoints, Position
from inerd_train.training.defaults import with_defaults
from inerd_train.training.evaluation import Evaluation
from inerd_train.training.inputs import Inputs
from inerd_train.training.loop import Loop
from inerd_train.training.runs import Run


def run_stages(run: Run, settings: TrainSettings, inputs: Inputs, format: Format) -> None:
    folder = run.folder
    checkpoints = Checkpoints(folder, settings.keep_checkpoints)
    # A real folder in place of the link means that only the clearing up was left.
    if not ranks.on_main(lambda: folder.model.is_dir() and not folder.model.is_symlink()):
        position = _train(run, settings, inputs, format, checkpoints)
        gc.collect()
        torch.cuda.empty_cache()
        _score_best(run, settings, inputs, format, checkpoints, position)
    if ranks.is_main():
        checkpoints.clear()
    run.finish()


def _train(run: Run, settings: TrainSettings, inputs: Inputs, format: Format, checkpoints: Checkpoints) -> Position:
    skeleton = load_skeleton(inputs.source, settings.trust_remote_code)
    parameters = skeleton.num_parameters()
    settings = with_memory_plan(with_defaults(settings, run.command, inputs.source, parameters, run.earlier), skeleton)
    merged = without_repeats(inputs.corpora)
    training = [inputs.prepared(corpus, "train") for corpus in merged]
    splits_hyphens = sum(split.hyphen_balance for split in training) >= 0
    record = replace(_record(run.command, settings, inputs, format), splits_hyphens=splits_hyphens)
    assert settings.batch_size and settings.epochs
    batches = Batches(
        training,
        inputs.vocabulary,
        format,
        context=context_length(skeleton.config),
        batch_size=settings.batch_size,
        seed=settings.seed,
        vary_lists=record.reads_type_list,
        max_sentences=settings.max_train_sentences,
    )
    splits = [inputs.prepared(corpus, "validation") for corpus in merged]
    validation = Evaluation(
        splits, inputs.vocabulary, format, settings.validation_decoding, settings.max_eval_sentences
    )

    steps = batches.steps_in(settings.epochs)
    engine, settings = start_engine(settings, inputs, parameters, steps)
    run.start(settings, parameters)
    position = ranks.on_main(checkpoints.rewind)
    loop = Loop(settings, run, engine, batches, validation, checkpoints, record, position, steps)
    ranks.say(
        f"{batches.sentences:,} sentences, {steps:,} steps of {settings.batch_size}, learning rate "
        f"{settings.learning_rate:g}, {settings.precision}, "
        + (f"LoRA of rank {settings.lora_rank}" if settings.lora else "all weights")
        + f", on {ranks.world_size()} x {ranks.device().type}."
        + f" Resuming after step {position.step}." * bool(position.step)
    )
    if not position.trained:
        if position.step:
            checkpoints.restore(engine, position)
        with stopping.deferring_interrupts():
            loop.train()
    engine.close()
    return position


def _record(command: str, settings: TrainSettings, inputs: Inputs, format: Format) -> ModelRecord:
    source, corpora = inputs.source, inputs.corpora
    merged_types = {name: name for corpus in corpora for name in corpus.types.values()}
    base = source.whole
    return replace(
        source.record,
        format=format,
        types=corpora[0].types if command == "finetune" and len(corpora) == 1 else merged_types,
        reads_type_list=command == "coarse-tune" and format.type_list,
        stages=[*source.record.stages, command],
        corpora=source.record.corpora
        + [TrainingCorpus(c.name, command, c.types, c.licence, c.credit) for c in corpora],
        base=AdapterBase(base.name, base.revision, base.fingerprint()) if settings.lora else None,
    )


def _score_best(
    run: Run, settings: TrainSettings, inputs: Inputs, format: Format, checkpoints: Checkpoints, position: Position
) -> None:
    """The model is read back from disk, so the scores are those that `inerd evaluate` gives it."""
    best = fetch_model(checkpoints.best(position) / "model", inputs.source.whole.name)
    network = load_for_decoding(best, inputs.vocabulary, settings.precision, ranks.device(), settings.trust_remote_code)
    splits = [
        inputs.prepared(corpus, settings.split if settings.split in corpus.splits else "validation")
        for corpus in inputs.corpora
    ]
    for split in splits:
        if split.split != settings.split:
            ranks.say(f"{split.corpus.name} has no test split, so its score is on validation, which chose the model.")
    evaluation = Evaluation(splits, inputs.vocabulary, format, "informed", settings.max_eval_sentences)
    with stopping.deferring_interrupts():
        predictions = evaluation.predict(network)

    def record() -> None:
        metrics = evaluation.metrics(predictions)
        run.record_scores(metrics, predictions)
        write_card(best.folder, best.record, markdown_scores(metrics))
        checkpoints.hand_over(position)

    ranks.on_main(record)
