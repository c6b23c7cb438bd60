"""What `inerd submit` does with a plan: find what is left, prepare it, and hand it to Slurm or run it here."""

import shlex
import shutil
from collections.abc import Sequence
from typing import Any

from inerd_train.cli import main
from inerd_train.flags import known_to, to_flags
from inerd_train.ranks import say
from inerd_train.study import local, slurm
from inerd_train.study.plan import Run, Study
from inerd_train.study.record import is_finished, refuse_changes, write_record


def submit_study(study: Study, sbatch_flags: str, force_local: bool, dry_run: bool) -> None:
    has_slurm = shutil.which("sbatch") is not None
    # Without Slurm, a dry run with --sbatch still shows what a cluster would get.
    on_slurm = not force_local and (has_slurm or (dry_run and bool(sbatch_flags)))
    # The queue is read first: a job that leaves it in between has finished by the time its folder is read.
    queue = slurm.Queue(study, sbatch_flags, dry_run, read=on_slurm and has_slurm)
    finished = {run.name for run in study.runs if is_finished(study, run)}
    waiting = queue.waiting(finished)
    left = [run for run in study.runs if run.name not in finished and run.name not in waiting]
    refuse_changes(study, finished | waiting.keys())
    say(f"{study.folder}: {len(finished)} runs finished, {len(waiting)} in the queue, {len(left)} to start.")

    preparations = _preparations(left)
    if dry_run:
        here = [] if on_slurm else [*map(study.arguments, left), study.report_arguments()]
        for arguments in [*preparations, *here]:
            print(shlex.join(["inerd", *arguments]))
        if on_slurm:
            queue.submit(left, waiting)
    elif on_slurm:
        for arguments in preparations:
            main(arguments)
        write_record(study)
        queue.submit(left, waiting)
    else:
        for arguments in preparations:
            local.prepare(arguments)
        write_record(study)
        local.run_all(study, left)


def _preparations(runs: Sequence[Run]) -> list[list[str]]:
    """One `inerd prepare` for each pretrained model, with all the corpora that runs from it read."""
    corpora: dict[tuple[str, ...], dict[str, Any]] = {}
    for run in runs:
        origin = run
        while origin.needs:
            origin = origin.needs
        models = {name: value for name, value in origin.settings.items() if name in ("model", "base_model")}
        settings = known_to("prepare", models | run.settings)
        dataset = settings.pop("dataset")
        corpora.setdefault(tuple(sorted(to_flags(settings))), {}).update(dict.fromkeys(dataset))
    return [["prepare", *flags, *to_flags({"dataset": list(names)})] for flags, names in corpora.items()]
