"""The one training loop, for coarse-tuning and fine-tuning."""

import math
import time
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from random import Random
from typing import Any

import torch

from inerd_train import ranks
from inerd_train.errors import InerdError
from inerd_train.models.record import ModelRecord
from inerd_train.models.saving import collect_weights, save_model
from inerd_train.progress import progress_bar
from inerd_train.results.predictions import write_predictions
from inerd_train.results.scores import score
from inerd_train.results.table import SCORES
from inerd_train.sequences.examples import TrainingRow
from inerd_train.settings import TrainSettings
from inerd_train.training import stopping
from inerd_train.training.batches import Batches
from inerd_train.training.checkpoints import Checkpoints, Position
from inerd_train.training.engine import Engine
from inerd_train.training.evaluation import Evaluation, Predictions
from inerd_train.training.runs import Run


def schedule(step: int, steps: int, warmup: float) -> float:
    """The share of the peak rate: a linear rise, then a linear fall that would reach zero after the last step."""
    rising = math.ceil(warmup * steps)
    return min(step / max(rising, 1), (steps + 1 - step) / (steps + 1 - max(rising, 1)))


@dataclass
class Loop:
    settings: TrainSettings
    """With every default filled in."""
    run: Run
    engine: Engine
    batches: Batches
    validation: Evaluation
    checkpoints: Checkpoints
    record: ModelRecord
    position: Position
    steps: int

    def train(self) -> None:
        """Returns when the best model is final. A signal saves a checkpoint and raises `Stopped`."""
        try:
            self._train()
        except stopping.Stopped:
            self.checkpoints.save(self.engine, self.position)
            raise
        self.position.trained = True
        self.checkpoints.save(self.engine, self.position)

    def _train(self) -> None:
        settings, position = self.settings, self.position
        assert settings.micro_batch_tokens
        remaining = range(position.step + 1, self.steps + 1)
        ahead = self.batches.ahead(remaining, settings.micro_batch_tokens, ranks.rank(), ranks.world_size())
        last_save = time.monotonic()
        with progress_bar("training", self.steps, "step", initial=position.step) as bar:
            while True:
                if self._validation_is_due():
                    self._validate(bar)
                if position.step == self.steps or position.validations_since_best == settings.patience:
                    return
                if settings.save_steps:
                    save = position.step % settings.save_steps == 0
                else:
                    save = ranks.total(time.monotonic() - last_save > 60 * settings.save_minutes)[0] > 0
                if save:
                    self.checkpoints.save(self.engine, position)
                    last_save = time.monotonic()
                if position.step >= remaining.start:  # A job that was warned while it loaded still gains a step.
                    stopping.stop_if_requested()
                loss = self._step(ahead)
                bar.set_postfix(loss=f"{loss:.3f}", refresh=False)
                bar.update()

    def _step(self, ahead: Iterator[list[TrainingRow | None]]) -> float:
        began = time.perf_counter()
        settings, position = self.settings, self.position
        step = position.step + 1
        assert settings.learning_rate
        learning_rate = settings.learning_rate * schedule(step, self.steps, settings.warmup)
        torch.manual_seed(Random(f"{settings.seed} {step} {ranks.rank()}").getrandbits(32))
        try:
            loss, grad_norm, tokens = self.engine.step(next(ahead), learning_rate)
        except torch.OutOfMemoryError as error:
            raise InerdError(
                f"The GPU ran out of memory at step {step}. Run the same command with --activation-checkpointing, "
                f"or with --micro-batch-tokens below {settings.micro_batch_tokens}."
            ) from error
        if not math.isfinite(loss + grad_norm):
            raise InerdError(
                f"At step {step} the loss is {loss:.4g} and the gradient's norm {grad_norm:.4g}. The last checkpoint "
                "and the best model are intact. Try a lower --learning-rate, or --precision float32."
            )
        seconds = time.perf_counter() - began
        position.step = step
        position.seconds += seconds
        entry = {"loss": loss, "learning_rate": learning_rate, "grad_norm": grad_norm, "tokens": tokens}
        self.run.log(self._clocks() | entry | {"tokens_per_second": round(tokens / seconds, 1)})
        return loss

    def _clocks(self) -> dict[str, Any]:
        step = self.position.step
        epoch = round(step / self.batches.steps_per_epoch, 4)
        return {"step": step, "epoch": epoch, "seconds": round(self.position.seconds, 3)}

    def _validation_is_due(self) -> bool:
        step, interval = self.position.step, self.settings.eval_steps or self.batches.steps_per_epoch
        return step > self.position.validated_step and (step % interval == 0 or step == self.steps)

    def _validate(self, bar: Any) -> None:
        engine, position = self.engine, self.position
        engine.deepspeed.eval()
        predictions = self.validation.predict(engine.network, engine.deepspeed if engine.stage == 3 else None)
        entry = ranks.on_main(lambda: _validation_scores(predictions))
        # A tie goes to the later model, but does not renew the patience.
        best = entry["f1"] >= position.best_f1
        position.validations_since_best = 0 if entry["f1"] > position.best_f1 else position.validations_since_best + 1
        position.validated_step = position.step
        if best:
            position.best_step, position.best_f1 = position.step, entry["f1"]
            weights = collect_weights(engine.network)
            ranks.on_main(lambda: self._save_best(weights, predictions))
        self.run.log(self._clocks() | entry | {"best": best})
        bar.clear()
        ranks.say(f"step {position.step}: validation F1 {entry['f1']:.2f}{' (best)' * best}")

    def _save_best(self, weights: dict[str, torch.Tensor], predictions: Predictions) -> None:
        with self.checkpoints.new_best(self.position) as folder:
            save_model(self.engine.network, weights, self.validation.vocabulary, self.record, folder / "model")
            for corpus, sentences in predictions.items():
                write_predictions(folder / "predictions" / f"{corpus}.jsonl", sentences)


def _validation_scores(predictions: Predictions) -> dict[str, Any]:
    """The model is chosen by the micro-F1 over all corpora, as in the paper."""
    by_corpus = {corpus: score(sentences) for corpus, sentences in predictions.items()}
    pooled = score(list(chain.from_iterable(predictions.values())))
    return {
        "validation": {corpus: {name: scores[name] for name in SCORES} for corpus, scores in by_corpus.items()},
        "f1": pooled["f1"],
        "set_f1": pooled["set_f1"],
    }
