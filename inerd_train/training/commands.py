"""The start of `prepare`, `finetune`, `coarse-tune` and `evaluate`. Most refusals come before torch is imported."""

from dataclasses import replace

from inerd_train.decoding.wanted_types import scored_types
from inerd_train.runs.folder import RunFolder
from inerd_train.runs.identity import RUNS
from inerd_train.runtime import device, ranks, stopping
from inerd_train.runtime.errors import InerdError
from inerd_train.runtime.settings import DataSettings, EvaluateSettings, TrainSettings
from inerd_train.training.inputs import open_evaluation_inputs, open_inputs, open_training_inputs, seen_text


def prepare(settings: DataSettings) -> None:
    inputs = open_inputs(settings, "all")
    width = max(len("corpus"), *(len(corpus.name) for corpus in inputs.corpora))
    columns = ("sentences", "entities", "tokens", "misplaced")
    print(f"{'corpus':{width}}  {'split':10}" + "".join(f"{column:>11}" for column in columns))
    for corpus in inputs.corpora:
        for split in corpus.splits:
            prepared = inputs.prepared(corpus, split)
            counts = "".join(f"{getattr(prepared, column):11,}" for column in columns)
            print(f"{corpus.name:{width}}  {split:10}{counts}{'  partial' * prepared.partial}", flush=True)
    print("misplaced: entities that the default format would read back at another place")


def train(command: str, settings: TrainSettings) -> RunFolder:
    stopping.listen_for_warning()
    inputs = open_training_inputs(command, settings)
    recorder = inputs.recorder(command, settings)
    with recorder.claimed() as unfinished:
        if unfinished:
            from inerd_train.training.trainer import run_training

            run_training(command, settings, inputs, recorder)
    return recorder.folder


def evaluate(settings: EvaluateSettings) -> RunFolder:
    stopping.listen_for_warning()
    settings = replace(settings, model=settings.model or _newest_run())
    inputs = open_evaluation_inputs(settings)
    record, named = inputs.source.record, bool(settings.type_names)
    types = {corpus.name: scored_types(record, corpus, named or corpus.built_in) for corpus in inputs.corpora}
    recorder = inputs.recorder("evaluate", settings)
    with recorder.claimed() as unfinished:
        if not unfinished:
            return recorder.folder
        from inerd_train.models.loading import load_for_decoding, load_skeleton
        from inerd_train.training.evaluation import Evaluation

        splits = [inputs.prepared(corpus, settings.split) for corpus in inputs.corpora]
        evaluation = Evaluation(
            splits,
            inputs.source.vocabulary,
            inputs.format,
            settings.decoding,
            settings.max_eval_sentences,
            seen_text(settings, inputs),
            types,
            settings.threshold,
            record.trained_on,
        )
        network = load_for_decoding(inputs.source, settings.precision, device.current())
        recorder.start(
            {"precision": settings.precision or network.precision},
            inputs.format,
            load_skeleton(inputs.source).num_parameters(),
        )
        with stopping.deferring_interrupts():
            predictions = evaluation.predict(network)
        ranks.on_main(lambda: recorder.record_scores(evaluation.metrics(predictions, {}), predictions))
        recorder.finish()
    return recorder.folder


def _newest_run() -> str:
    finished = [path for path in RUNS.glob("*/metrics.json") if path.with_name("model").exists()]
    if not finished:
        raise InerdError("Name the model to score with --model: a run folder, a model folder or a Hub id.")
    newest = max(finished, key=lambda path: path.stat().st_mtime).parent
    ranks.say(f"Model: {newest}, the newest finished run. For another, pass --model.")
    return str(newest)
