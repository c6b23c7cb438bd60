"""A training run from end to end, and the one loop that coarse-tuning and fine-tuning share."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from random import Random
from typing import Any

import torch

from inerd_train.models.loading import DTYPES, load_for_decoding
from inerd_train.models.network import Network
from inerd_train.models.record import write_card
from inerd_train.models.saving import collect_weights, save_model
from inerd_train.models.source import fetch_model
from inerd_train.runs.predictions import read_predictions, write_predictions
from inerd_train.runs.recorder import Recorder
from inerd_train.runs.scores import SCORES, markdown_scores, score
from inerd_train.runtime import device, ranks, stopping
from inerd_train.runtime.errors import InerdError
from inerd_train.runtime.settings import TrainSettings
from inerd_train.sequences.packing import TrainingRow
from inerd_train.training.checkpoints import Checkpoints, Position
from inerd_train.training.engine import Engine, start_engine
from inerd_train.training.evaluation import Evaluation, Predictions
from inerd_train.training.inputs import Inputs
from inerd_train.training.memory import GIB
from inerd_train.training.plan import Plan, make_plan


def run_training(command: str, settings: TrainSettings, inputs: Inputs, recorder: Recorder) -> None:
    """Train or resume, then score the best model. A signal saves a checkpoint and raises `Stopped`."""
    checkpoints = Checkpoints(recorder.folder, settings.keep_checkpoints)
    if not ranks.on_main(checkpoints.handed_over):
        plan = make_plan(command, settings, inputs, recorder.earlier)
        engine = start_engine(plan)
        recorder.start(plan.chosen_settings(), plan.record.format, plan.work.parameters)
        position = ranks.on_main(checkpoints.rewind)
        ranks.say(plan.describe() + f" Resuming after step {position.step}." * bool(position.step))
        trainer = Trainer(plan, engine, recorder, checkpoints, position)
        if not position.trained:
            checkpoints.restore(engine, position)
            try:
                with stopping.deferring_interrupts():
                    trainer.train()
            except InerdError:
                engine.close()  # A Python program may go on to the next run.
                raise
        engine.close()
        for split in plan.final_scoring.splits:
            if split.split != settings.split:
                ranks.say(
                    f"{split.corpus.name} has no test split, so its score is on validation, which chose the model."
                )
        trainer.score_best(trainer.load_best(), plan.final_scoring)
    if ranks.is_main():
        checkpoints.clear()
    recorder.finish()


@dataclass
class Trainer:
    plan: Plan
    engine: Engine
    recorder: Recorder
    checkpoints: Checkpoints
    position: Position

    def train(self) -> None:
        """Return when the best model is final."""
        try:
            self._loop()
        except stopping.Stopped:
            self.checkpoints.save(self.engine, self.position)
            raise
        self.position.trained = True
        self.checkpoints.save(self.engine, self.position)

    def _loop(self) -> None:
        schedule, position = self.plan.schedule, self.position
        remaining = range(position.step + 1, schedule.steps + 1)
        ahead = self.plan.batches.ahead(remaining, self.plan.memory.tokens, ranks.rank(), ranks.world_size())
        last_save = time.monotonic()
        with ranks.progress_bar("training", schedule.steps, "step", initial=position.step) as bar:
            while True:
                due = position.step % schedule.validation_steps == 0 or position.step == schedule.steps
                if due and position.step > position.validated_step:
                    entry = self.keep_if_best(self.predict(self.plan.validation))
                    bar.clear()
                    ranks.say(f"step {position.step}: validation F1 {entry['f1']:.2f}{' (best)' * entry['best']}")
                if position.step == schedule.steps or position.validations_since_best == schedule.patience:
                    return
                overdue = ranks.total(time.monotonic() - last_save > schedule.save_seconds)[0]
                if overdue or position.step % schedule.save_steps == 0:
                    self.checkpoints.save(self.engine, position)
                    last_save = time.monotonic()
                if position.step >= remaining.start:  # A job that was warned while it loaded still gains a step.
                    stopping.stop_if_requested()
                bar.set_postfix(loss=f"{self.step(next(ahead))['loss']:.3f}", refresh=False)
                bar.update()

    def step(self, rows: Sequence[TrainingRow | None]) -> dict[str, Any]:
        """Take the next optimizer step, and return its line of the history."""
        plan, position, step = self.plan, self.position, self.position.step + 1
        peak_flops = device.peak_flops(DTYPES[plan.precision]) * ranks.world_size()
        began = time.perf_counter()
        learning_rate = plan.optimizer.learning_rate * plan.schedule.rate_share(step)
        torch.manual_seed(Random(f"{plan.seed} {step} {ranks.rank()}").getrandbits(32))
        try:
            result = self.engine.step(rows, learning_rate)
        except torch.OutOfMemoryError as error:
            raise InerdError(
                f"The GPU ran out of memory at step {step}. Run the same command with --activation-checkpointing, "
                f"or with --micro-batch-tokens below {plan.memory.tokens}."
            ) from error
        if not math.isfinite(result.loss + result.grad_norm):
            raise InerdError(
                f"At step {step} the loss is {result.loss:.4g} and the gradient's norm {result.grad_norm:.4g}. "
                "The last checkpoint and the best model are intact. "
                "Try a lower --learning-rate, or --precision float32."
            )
        seconds = time.perf_counter() - began
        position.step = step
        position.seconds += seconds
        return self._log(
            loss=result.loss,
            learning_rate=learning_rate,
            grad_norm=result.grad_norm,
            tokens=result.tokens,
            tokens_per_second=round(result.tokens / seconds, 1),
            share_of_peak=float(f"{plan.work.flops(result.fed_tokens, result.targets) / seconds / peak_flops:.3g}"),
            peak_memory_gib=round(result.peak_bytes / GIB, 2),
        )

    def _log(self, **values: Any) -> dict[str, Any]:
        step, seconds = self.position.step, round(self.position.seconds, 3)
        entry = {"step": step, "epoch": round(step / self.plan.batches.steps_per_epoch, 4), "seconds": seconds} | values
        self.recorder.log(entry)
        return entry

    def predict(self, evaluation: Evaluation) -> Predictions:
        """With the model as it is now, sharded or not."""
        self.engine.deepspeed.eval()
        return evaluation.predict(self.engine.network, self.engine.deepspeed if self.engine.zero_stage == 3 else None)

    def keep_if_best(self, predictions: Predictions) -> dict[str, Any]:
        """Score a validation, save the model if none was better, and return the line of the history."""
        position, scores = self.position, ranks.on_main(lambda: _validation_scores(predictions))
        # A tie goes to the later model, but does not renew the patience.
        best = scores["f1"] >= position.best_f1
        position.validations_since_best = 0 if scores["f1"] > position.best_f1 else position.validations_since_best + 1
        position.validated_step = position.step
        if best:
            position.best_step, position.best_f1 = position.step, scores["f1"]
            weights = collect_weights(self.engine.network)
            ranks.on_main(lambda: self._save_best(weights, predictions))
        return self._log(**scores, best=best)

    def _save_best(self, weights: dict[str, torch.Tensor], predictions: Predictions) -> None:
        with self.checkpoints.new_best(self.position) as folder:
            save_model(self.engine.network, weights, self.plan.source.vocabulary, self.plan.record, folder / "model")
            self.plan.seen.write(folder / "model")
            for corpus, sentences in predictions.items():
                write_predictions(folder / "predictions" / f"{corpus}.jsonl", sentences)

    def load_best(self) -> Network:
        """From disk, so that the final scores are those that `inerd evaluate` gives."""
        start = self.plan.source
        base = str(start.whole.folder)  # Its Hub id may lead to another revision.
        best = fetch_model(self.checkpoints.best(self.position) / "model", base, start.trust_remote_code)
        return load_for_decoding(best, self.plan.precision, device.current())

    def score_best(self, network: Network, evaluation: Evaluation) -> None:
        """Record the final scores, and move the best model to its place."""
        with stopping.deferring_interrupts():
            predictions = evaluation.predict(network)

        def record() -> None:
            validated = sorted((self.checkpoints.best(self.position) / "predictions").glob("*.jsonl"))
            metrics = evaluation.metrics(predictions, {path.stem: read_predictions(path) for path in validated})
            self.recorder.record_scores(metrics, predictions)
            write_card(self.checkpoints.best(self.position) / "model", self.plan.record, markdown_scores(metrics))
            self.checkpoints.hand_over(self.position)

        ranks.on_main(record)


def _validation_scores(predictions: Predictions) -> dict[str, Any]:
    """The model is chosen by the micro-F1 over all corpora, as in the paper."""
    by_corpus = {corpus: score(sentences) for corpus, sentences in predictions.items()}
    pooled = score(list(chain.from_iterable(predictions.values())))
    return {
        "validation": {corpus: {name: scores[name] for name in SCORES} for corpus, scores in by_corpus.items()},
        "f1": pooled["f1"],
        "set_f1": pooled["set_f1"],
    }
