"""`inerd check`: each part of a training job once, in a scratch folder, and from that the cost of the whole job."""

import io
import json
import os
import shutil
import signal
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout
from dataclasses import replace
from datetime import timedelta
from importlib import import_module
from itertools import product
from pathlib import Path
from random import Random
from typing import TYPE_CHECKING, Any, BinaryIO
from unittest.mock import patch

from inerd_train.runs.recorder import Recorder
from inerd_train.runtime import device, ranks
from inerd_train.runtime.errors import InerdError
from inerd_train.runtime.files import standard_output_alone
from inerd_train.runtime.settings import TrainSettings
from inerd_train.training.inputs import Inputs, open_training_inputs
from inerd_train.training.memory import GIB

if TYPE_CHECKING:
    from inerd_train.training.evaluation import Evaluation
    from inerd_train.training.trainer import Trainer

# Steps are timed until there are the fewest and the seconds are over, or there are the most.
FEWEST_STEPS, MOST_STEPS, STEP_SECONDS = 3, 40, 12.0
DECODED_SENTENCES = {"cpu": 160, "gpu": 1500}  # For each rank.
ALL_REDUCE_BYTES = {"cpu": 2**24, "gpu": 2**28}
CONNECT_SECONDS = 240
WARNING_SECONDS = 300  # The scripts' --signal.

_STORAGE = "Use an --output-dir that every node sees, with room under your quota and with flock and symbolic links."
_MEMORY = "If memory ran out, pass --activation-checkpointing, a lower --micro-batch-tokens or a smaller --model."


def run_check(command: str, settings: TrainSettings, as_json: bool) -> None:
    with ExitStack() as stack:
        check = _Check(command, stack.enter_context(standard_output_alone()), as_json)
        # When Slurm cancels the job, the scratch folder still goes.
        stack.callback(signal.signal, signal.SIGTERM, signal.signal(signal.SIGTERM, lambda *_: sys.exit(143)))
        check.run(settings, stack)


class _Check:
    """Every rank runs it, and the main rank prints."""

    def __init__(self, command: str, output: BinaryIO, as_json: bool) -> None:
        self._command, self._output, self._as_json = command, output, as_json
        self._findings: dict[str, Any] = {}
        self._seconds: dict[str, float] = {}
        """What each part took here."""
        self._projected = 0.0

    def run(self, settings: TrainSettings, stack: ExitStack) -> None:
        inputs = self._open(settings)
        self._connect()
        with self._part("run folder", _STORAGE):
            real = inputs.recorder(self._command, settings)
            ranks.on_main(real.stored_config)
            scratch = stack.enter_context(_scratch_folder(real.folder.path))
            recorder = inputs.recorder(self._command, replace(settings, output_dir=scratch))
            stack.enter_context(recorder.claimed())
        # Compute nodes often have no network, and the W&B server should get no run.
        stack.enter_context(patch("huggingface_hub.constants.HF_HUB_OFFLINE", True))
        if os.environ.get("WANDB_MODE") != "disabled":
            stack.enter_context(patch.dict(os.environ, WANDB_MODE="offline"))
        trainer = self._load(settings, inputs, recorder)
        self._train(trainer)
        self._validate_and_save(trainer)
        self._score(trainer)
        self._conclude(trainer, settings.keep_checkpoints, scratch)

    @contextmanager
    def _part(self, name: str, remedy: str, once: bool = True) -> Iterator[None]:
        """Time a part of the check, and give its failure a remedy. `once` says that the real job spends that too."""
        began = time.perf_counter()
        try:
            yield
        except (InerdError, OSError, RuntimeError, MemoryError) as error:
            cause = (
                str(error) if isinstance(error, InerdError) else f"{str(error).strip(' .') or repr(error)}. {remedy}"
            )
            raise InerdError(self._failure(name, cause)) from error
        self._seconds[name] = time.perf_counter() - began
        self._projected += self._seconds[name] * once

    def _failure(self, name: str, cause: str) -> str:
        if self._as_json:
            self._print(json.dumps({"ok": False, "failed": name, "error": cause, **self._findings}))
        return f"The check failed at: {name}. {cause}"

    def _found(self, name: str, text: str, **findings: Any) -> None:
        self._findings |= {key: float(f"{x:.4g}") if isinstance(x, float) else x for key, x in findings.items()}
        (ranks.say if self._as_json else self._print)(f"{name:15}{text}")

    def _print(self, line: str) -> None:
        if ranks.is_main():
            self._output.write(f"{line}\n".encode())
            self._output.flush()

    def _open(self, settings: TrainSettings) -> Inputs:
        if device.may_have_gpu():  # A bad driver should not wait for downloads.
            with self._part("device", "Ask your site whether the node's driver works."):
                device.current()
        with self._part("inputs", "Run `inerd prepare` with these flags where there is a network.", once=False):
            inputs = open_training_inputs(self._command, settings)
        with self._part("imports", "Run launch/setup.sh again."):
            for module in ("datasets", "inerd_train.training.trainer"):
                import_module(module)
            vocabulary = inputs.source.vocabulary
        with self._part("tokenising", "Set INERD_CACHE_DIR to a folder with room that every node sees.", once=False):
            for corpus, split in product(inputs.corpora, {"train", "validation", settings.split}):
                if split in corpus.splits:
                    inputs.prepared(corpus, split)
        self._found("inputs", f"{inputs.source.name}, {len(vocabulary.tokenizer):,} tokens", model=inputs.source.name)
        return inputs

    def _connect(self) -> None:
        import torch

        def give_up() -> None:  # A rank that waits in NCCL runs no more Python.
            cause = f"The ranks did not reach each other in {CONNECT_SECONDS} s. {ranks.NETWORK_REMEDY}"
            print(f"error: {self._failure('all-reduce', cause)}", file=sys.stderr, flush=True)
            os._exit(1)

        watchdog, size = threading.Timer(CONNECT_SECONDS, give_up), ranks.world_size()
        watchdog.start()
        with self._part("all-reduce", ranks.NETWORK_REMEDY, once=False), ExitStack() as stack:
            stack.callback(watchdog.cancel)
            device.join_ranks()
            device.set_up_for_training()
            names = " and ".join(dict.fromkeys(ranks.gather(device.describe())))
            self._found("device", f"{size} x {names}", device=names, ranks=size)
            if size == 1:
                return self._found("all-reduce", "not needed on one rank", all_reduce_gb_per_second=None)
            numbers = torch.ones(ALL_REDUCE_BYTES[_kind()] // 4, device=device.current())
            for _ in range(3):  # The first ones set up the connections.
                began = device.clock()
                torch.distributed.all_reduce(numbers.fill_(1))
                rate = 2 * (size - 1) / size * numbers.nbytes / (device.clock() - began) / 1e9
            if not (numbers == size).all():
                raise RuntimeError("The sum is wrong. Try NCCL_P2P_DISABLE=1, and tell your site.")
            self._found("all-reduce", f"{rate:.3g} GB/s of bus bandwidth", all_reduce_gb_per_second=rate)
        del numbers
        device.release_memory()

    def _load(self, settings: TrainSettings, inputs: Inputs, recorder: Recorder) -> "Trainer":
        from inerd_train.training.checkpoints import Checkpoints
        from inerd_train.training.engine import start_engine
        from inerd_train.training.plan import make_plan
        from inerd_train.training.trainer import Trainer

        with self._part("loading", f"Run `inerd prepare` with these flags where there is a network. {_MEMORY}"):
            plan = make_plan(self._command, settings, inputs, {})
            engine = start_engine(plan)
            with patch("sys.stderr", io.StringIO()):  # It would announce the scratch folder as a run.
                recorder.start(plan.chosen_settings(), plan.record.format, plan.work.parameters)
            checkpoints = Checkpoints(recorder.folder, settings.keep_checkpoints)
            trainer = Trainer(plan, engine, recorder, checkpoints, ranks.on_main(checkpoints.rewind))
        seconds, error = self._seconds["loading"], engine.packing_error
        self._found("loading", f"{seconds:.0f} s, with the Hub switched off", loading_seconds=seconds)
        self._found("packing", f"packed and single logits differ by {error:.2%}", packing_error=error)
        return trainer

    def _train(self, trainer: "Trainer") -> None:
        """Time steps from all over the run, and scale by tokens. The first is slower, and counts only once."""
        plan, batches, entries = trainer.plan, trainer.plan.batches, []
        steps, seconds, tokens, longest = plan.schedule.steps, 0.0, 0.0, 0
        with self._part("training", _MEMORY, once=False):
            chosen = Random(0).sample(range(1, steps + 1), min(steps, MOST_STEPS))
            for number, step in enumerate([1, *chosen]):
                rows = batches.rows(step, plan.memory.tokens, ranks.rank(), ranks.world_size())
                longest = max([longest, *(len(row.row.ids) for row in rows if row)])
                trainer.position.step, began = step - 1, time.perf_counter()
                entry = trainer.step(rows) | {"took": time.perf_counter() - began}
                entry["length"] = sum(item.length for item in batches.items(step))
                entries.append(entry)
                if number:
                    seconds, tokens = seconds + entry["took"], tokens + entry["length"]
                if ranks.total(number >= FEWEST_STEPS and seconds > STEP_SECONDS)[0]:
                    break
        first, *timed = entries
        all_tokens = batches.tokens_per_epoch * steps / batches.steps_per_epoch
        self._projected += first["took"] + seconds / tokens * (all_tokens - first["length"])
        rate = sum(entry["tokens"] for entry in timed) / seconds
        share = sum(entry["share_of_peak"] * entry["took"] for entry in timed) / seconds
        text = f"{len(timed)} steps: {rate:,.0f} tokens a second, {share:.0%} of the hardware's peak"
        self._found("training", text, tokens_per_second=rate, share_of_peak=share)
        longest = max(ranks.gather(longest))
        real, estimate = timed[-1]["peak_memory_gib"], plan.memory.device_bytes(longest) / GIB
        text = f"{real:.1f} GiB a rank at the peak; estimated {estimate:.1f} for passes of up to {longest:,} tokens"
        self._found("memory", text, peak_memory_gib=real, estimated_memory_gib=estimate)

    def _validate_and_save(self, trainer: "Trainer") -> None:
        schedule, (sample, scale) = trainer.plan.schedule, _sampled(trainer.plan.validation)
        with self._part("validation", _MEMORY, once=False):
            predictions = trainer.predict(sample)
        with self._part("scorer", "Run launch/setup.sh again."):
            ranks.on_main(lambda: sample.metrics(predictions, {}))  # Its first use imports much.
        with self._part("saving the model", _STORAGE, once=False):
            trainer.keep_if_best(predictions)
        each = self._seconds["validation"] * scale + self._seconds["saving the model"]
        self._projected += each * -(-schedule.steps // schedule.validation_steps)
        with self._part("checkpoint", _STORAGE, once=False):
            trainer.checkpoints.save(trainer.engine, trainer.position)
            size = ranks.on_main(lambda: trainer.checkpoints.size(trainer.position)) / GIB
        seconds = self._seconds["checkpoint"]
        late = f". Slurm's warning leaves {WARNING_SECONDS} s: pass --signal=USR1@{2 * seconds:.0f} to sbatch"
        text = f"{size:.3g} GiB in {seconds:.1f} s{late * (seconds > 0.7 * WARNING_SECONDS)}"
        self._found("checkpoint", text, checkpoint_gib=size, checkpoint_seconds=seconds)

    def _score(self, trainer: "Trainer") -> None:
        sample, scale = _sampled(trainer.plan.final_scoring)
        with self._part("loading the saved model", f"{_STORAGE} {_MEMORY}"):
            trainer.engine.close()
            network = trainer.load_best()
        with self._part("decoding", _MEMORY, once=False):
            trainer.score_best(network, sample)
        self._projected += self._seconds["decoding"] * scale
        with self._part("finishing", _STORAGE), redirect_stdout(io.StringIO()):
            trainer.recorder.finish()
        rate = sum(len(sample.rows(split)) for split in sample.splits) / self._seconds["decoding"]
        self._found("decoding", f"{rate:,.1f} sentences a second", decoded_sentences_per_second=rate)

    def _conclude(self, trainer: "Trainer", kept: int, scratch: Path) -> None:
        schedule = trainer.plan.schedule
        saves = (schedule.steps - 1) // schedule.save_steps + self._projected // schedule.save_seconds
        seconds, saves = ranks.gather((self._projected + saves * self._seconds["checkpoint"], saves))[0]
        hours, disk = seconds / 3600 * ranks.world_size() * device.is_gpu(), trainer.plan.work.disk_bytes(saves, kept)
        text = f"{schedule.steps:,} steps in about {timedelta(seconds=round(seconds))}, {hours:.1f} GPU-hours"
        figures = {"steps": schedule.steps, "projected_seconds": seconds, "gpu_hours": hours, "disk_gib": disk / GIB}
        self._found("whole run", f"{text}, up to {disk / GIB:.3g} GiB of disk", **figures)
        with self._part("disk", _STORAGE):
            used = ranks.on_main(lambda: sum(path.lstat().st_size for path in scratch.rglob("*")))
            if (free := ranks.on_main(lambda: shutil.disk_usage(scratch).free) + used) < disk:
                raise InerdError(
                    f"The run needs up to {disk / GIB:.3g} GiB, and {scratch.parent} has {free / GIB:.3g} free. "
                    "Use another --output-dir, or --keep-checkpoints 1."
                )
        self._print(json.dumps({"ok": True, **self._findings}) if self._as_json else "The check passed.")


def _kind() -> str:
    return "gpu" if device.is_gpu() else "cpu"


def _sampled(whole: "Evaluation") -> tuple["Evaluation", float]:
    """A sample that follows the gold answers, as a trained model nearly would, and how much larger the whole is."""
    each = -(-DECODED_SENTENCES[_kind()] * ranks.world_size() // len(whole.splits))
    sample = replace(whole, max_sentences=min(each, whole.max_sentences or each), follow_gold=True)
    return sample, whole.tokens() / sample.tokens()


@contextmanager
def _scratch_folder(run_folder: Path) -> Iterator[Path]:
    """On the file system that the run would use. Every rank must see it."""
    parent = next(path for path in (run_folder.absolute(), *run_folder.absolute().parents) if path.exists())
    scratch = Path(ranks.on_main(lambda: tempfile.mkdtemp(prefix=".inerd-check-", dir=parent)))
    try:
        if not all(ranks.gather(scratch.is_dir())):
            raise OSError(f"Some ranks do not see {parent}.")
        yield scratch
    finally:
        if ranks.is_main():
            shutil.rmtree(scratch, ignore_errors=True)
