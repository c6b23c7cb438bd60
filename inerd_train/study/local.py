"""Runs a study on this machine, one run after another."""

import multiprocessing
import os
import shlex
import signal
import sys
from collections.abc import Sequence

from inerd_train.cli import main
from inerd_train.errors import InerdError
from inerd_train.ranks import say
from inerd_train.study.plan import Run, Study
from inerd_train.study.record import is_finished

# Importing these takes longer than a small run. Each run gets a new process, forked from one that has them.
PRELOADED = ["inerd_train.training.stages", "datasets", "wandb"]


def prepare(arguments: list[str]) -> None:
    if status := _in_new_process(arguments):
        sys.exit(status)


def run_all(study: Study, runs: Sequence[Run]) -> None:
    """A failed run stops only those that need it, and the report is made in any case."""
    gaps: dict[str, str] = {}
    for number, run in enumerate(runs, 1):
        if run.needs and run.needs.name in gaps:
            gaps[run.name] = "skipped"
            continue
        say(f"\n[{number}/{len(runs)}] {shlex.join(['inerd', *study.arguments(run)])}")
        if _in_new_process(study.arguments(run)) or not is_finished(study, run):
            gaps[run.name] = "failed"
    if _in_new_process(study.report_arguments()):
        gaps["report"] = "failed"
    if gaps:
        listed = ", ".join(f"{name} ({cause})" for name, cause in gaps.items())
        raise InerdError(f"The study is incomplete: {listed}. The causes are above. Mend them and submit again.")


def _in_new_process(arguments: list[str]) -> int:
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(PRELOADED)
    process = context.Process(target=_run, args=(arguments,))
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


def _run(arguments: list[str]) -> None:
    import torch

    gpus = torch.cuda.device_count()
    if not gpus or arguments[0] in ("prepare", "report"):
        return main(arguments)
    # A forked process cannot use CUDA if an import has touched it, so GPUs get a fresh interpreter.
    launcher = ["-m", "torch.distributed.run", "--standalone", f"--nproc-per-node={gpus}"] if gpus > 1 else []
    os.execv(sys.executable, [sys.executable, *launcher, "-m", "inerd_train", *arguments])
