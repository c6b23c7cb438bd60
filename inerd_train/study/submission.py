"""What `inerd submit` does with a study: find what is left, prepare it, and hand it to Slurm or run it here."""

import multiprocessing
import os
import shlex
import shutil
import signal
import sys
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout
from typing import Any

from inerd_train.runtime import device
from inerd_train.runtime.errors import InerdError
from inerd_train.runtime.ranks import say
from inerd_train.runtime.settings import GpuModel, known_to, to_flags
from inerd_train.study.planning import PlannedRun, Study, refuse_changes, write_manifest
from inerd_train.study.slurm import Queue, Resources

Inerd = Callable[[list[str]], None]

# Importing these takes longer than a small run. Each run gets a new process, forked from one that has them.
PRELOADED = ["inerd_train.training.trainer", "datasets", "wandb"]


class Submission:
    def __init__(self, study: Study, sbatch_flags: str, check: bool, force_local: bool, dry_run: bool) -> None:
        has_slurm = shutil.which("sbatch") is not None
        # Without Slurm, a dry run with --sbatch still shows what a cluster would get.
        self._on_slurm = not force_local and (has_slurm or (dry_run and bool(sbatch_flags)))
        self._study, self._resources = study, Resources(sbatch_flags, study.runs)
        # The queue is read first: a job that leaves it in between has finished by the time its folder is read.
        self._queue = Queue(study, self._resources, check, dry_run, read=self._on_slurm and has_slurm)
        finished = {run.name for run in study.runs if study.has_finished(run)}
        self._waiting = waiting = self._queue.waiting(finished)
        self._left = left = [run for run in study.runs if run.name not in finished and run.name not in waiting]
        refuse_changes(study, finished | waiting.keys())
        say(f"{study.folder}: {len(finished)} runs finished, {len(waiting)} in the queue, {len(left)} to start.")

    def start(self, inerd: Inerd) -> None:
        """`inerd` runs a command, given its arguments."""
        for arguments in _preparations(self._left):
            inerd(arguments) if self._on_slurm else _prepare_here(inerd, arguments)
        write_manifest(self._study)
        if self._on_slurm:
            self._queue.submit(self._left, self._waiting)
        else:
            _run_here(inerd, self._study, self._left)

    def rehearse(self, gpu: GpuModel) -> None:
        """Print a shell script that does what `start` would, and the estimates beside it on standard error."""
        from inerd_train.runs.grid import print_grid
        from inerd_train.study.estimates import estimate_table

        estimates = estimate_table({run: self._resources.size(run) for run in self._left}, gpu)
        here = [] if self._on_slurm else [*map(self._study.arguments, self._left), self._study.report_arguments()]
        for arguments in [*_preparations(self._left), *here]:
            print(shlex.join(["inerd", *arguments]))
        if self._on_slurm:
            self._queue.submit(self._left, self._waiting)
        sys.stdout.flush()
        with redirect_stdout(sys.stderr):
            print_grid(estimates)


def _preparations(runs: Sequence[PlannedRun]) -> list[list[str]]:
    """One `inerd prepare` for each pretrained model, with all the corpora that runs from it read."""
    corpora: dict[tuple[str, ...], dict[str, Any]] = {}
    for run in runs:
        models = {name: value for name, value in run.origin.settings.items() if name in ("model", "base_model")}
        settings = known_to("prepare", models | run.settings)
        dataset = settings.pop("dataset")
        corpora.setdefault(tuple(sorted(to_flags(settings))), {}).update(dict.fromkeys(dataset))
    return [["prepare", *flags, *to_flags({"dataset": list(names)})] for flags, names in corpora.items()]


def _prepare_here(inerd: Inerd, arguments: list[str]) -> None:
    if status := _in_new_process(inerd, arguments):
        sys.exit(status)


def _run_here(inerd: Inerd, study: Study, runs: Sequence[PlannedRun]) -> None:
    """Run one after another. A failed run stops only those that need it, and the report is made anyway."""
    gaps: dict[str, str] = {}
    for number, run in enumerate(runs, 1):
        if run.needs and run.needs.name in gaps:
            gaps[run.name] = "skipped"
            continue
        say(f"\n[{number}/{len(runs)}] {shlex.join(['inerd', *study.arguments(run)])}")
        if _in_new_process(inerd, study.arguments(run)) or not study.has_finished(run):
            gaps[run.name] = "failed"
    if _in_new_process(inerd, study.report_arguments()):
        gaps["report"] = "failed"
    if gaps:
        listed = ", ".join(f"{name} ({cause})" for name, cause in gaps.items())
        raise InerdError(f"The study is incomplete: {listed}. The causes are above. Mend them and submit again.")


def _in_new_process(inerd: Inerd, arguments: list[str]) -> int:
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(PRELOADED)
    process = context.Process(target=_run, args=(inerd, arguments))
    process.start()
    received: list[int] = []

    def let_it_save(number: int, frame: object) -> None:
        received.append(number)
        process.terminate()

    previous = {number: signal.signal(number, let_it_save) for number in (signal.SIGINT, signal.SIGTERM)}
    process.join()
    for number, handler in previous.items():
        signal.signal(number, handler)
    if received:
        sys.exit(128 + received[0])
    return process.exitcode or 0


def _run(inerd: Inerd, arguments: list[str]) -> None:
    gpus = device.gpu_count()
    if not gpus or arguments[0] in ("prepare", "report"):
        return inerd(arguments)
    # A forked process cannot use a GPU if an import has touched it, so GPUs get a fresh interpreter.
    launcher = ["-m", "torch.distributed.run", "--standalone", f"--nproc-per-node={gpus}"] if gpus > 1 else []
    os.execv(sys.executable, [sys.executable, *launcher, "-m", "inerd_train", *arguments])
