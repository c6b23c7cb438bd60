"""The `evaluate` command's work."""

from dataclasses import replace

from inerd_train import ranks
from inerd_train.errors import InerdError
from inerd_train.models.record import ModelRecord
from inerd_train.sequences.format import Format
from inerd_train.settings import EvaluateSettings
from inerd_train.training import stopping
from inerd_train.training.inputs import open_inputs
from inerd_train.training.runs import RUNS, Run


def evaluate_model(settings: EvaluateSettings) -> None:
    stopping.listen_for_warning()
    settings = replace(settings, model=settings.model or _newest_run())
    inputs = open_inputs(settings)
    inputs.require(inputs.corpora, settings.split)
    format = _format(settings, inputs.source.record)
    settings = replace(settings, order=format.order, type_list=format.type_list)
    run = Run("evaluate", settings, inputs)
    with run.claimed() as unfinished:
        if not unfinished:
            return
        from inerd_train.models.loading import load_for_decoding, load_skeleton
        from inerd_train.training.evaluation import Evaluation

        splits = [inputs.prepared(corpus, settings.split) for corpus in inputs.corpora]
        network = load_for_decoding(
            inputs.source, inputs.vocabulary, settings.precision, ranks.device(), settings.trust_remote_code
        )
        run.start(
            replace(settings, precision=network.precision),
            load_skeleton(inputs.source, settings.trust_remote_code).num_parameters(),
        )
        evaluation = Evaluation(splits, inputs.vocabulary, format, settings.decoding, settings.max_eval_sentences)
        with stopping.deferring_interrupts():
            predictions = evaluation.predict(network)
        ranks.on_main(lambda: run.record_scores(evaluation.metrics(predictions), predictions))
        run.finish()


def _newest_run() -> str:
    finished = [path for path in RUNS.glob("*/metrics.json") if path.with_name("model").exists()]
    if not finished:
        raise InerdError("Name the model to score with --model: a run folder, a model folder or a Hub id.")
    newest = max(finished, key=lambda path: path.stat().st_mtime).parent
    ranks.say(f"Model: {newest}, the newest finished run. For another, pass --model.")
    return str(newest)


def _format(settings: EvaluateSettings, record: ModelRecord) -> Format:
    asked = record.format.switched(settings.order, settings.type_list)
    if record.stages and asked != record.format:
        trained = f"--order {record.format.order} --{'' if record.format.type_list else 'no-'}type-list"
        raise InerdError(f"{settings.model} was trained with {trained}, and reads no other format. Leave those out.")
    if record.stages and settings.decoding == "free":
        record.format.require_free_decoding()
    return asked
