"""Queues a study's runs as Slurm jobs, one for each run, and the report after them."""

import os
import shlex
import subprocess
import sys
from collections.abc import Collection, Mapping, Sequence

from inerd_train.errors import InerdError
from inerd_train.ranks import say
from inerd_train.shipped import shipped
from inerd_train.study.plan import Run, Study, digest


class Queue:
    """A study's jobs. They are known by their names, so no file can fall out of step with Slurm."""

    def __init__(self, study: Study, sbatch_flags: str, dry_run: bool, read: bool) -> None:
        self.study, self.dry_run = study, dry_run
        try:
            self.flags = shlex.split(sbatch_flags)
        except ValueError as error:
            raise InerdError(f"--sbatch {sbatch_flags!r} cannot be split into flags: {error}.") from None
        self.mark = f"@{digest(str(study.folder.resolve()))}"
        lines = _slurm("squeue", "--me", "--all", "--noheader", "--format=%i %j").splitlines() if read else []
        jobs = (line.partition(" ") for line in lines if line.endswith(self.mark))
        self.jobs = {name.removesuffix(self.mark).replace(":", "/"): job for job, _, name in jobs}
        self.printed = 0

    def waiting(self, finished: Collection[str]) -> dict[str, str]:
        """The job of each run that is queued or running, but not of one whose prerequisite has failed."""
        waiting: dict[str, str] = {}
        for run in self.study.runs:
            can_start = run.needs is None or run.needs.name in finished or run.needs.name in waiting
            if run.name in self.jobs and run.name not in finished and can_start:
                waiting[run.name] = self.jobs[run.name]
        return waiting

    def submit(self, runs: Sequence[Run], waiting: Mapping[str, str]) -> None:
        if not runs and "report" in self.jobs:
            return
        # Jobs whose prerequisite has failed will never start, and the old report would not wait for the new jobs.
        stale = [self.jobs.pop(name) for name in [*(run.name for run in runs), "report"] if name in self.jobs]
        if stale and self.dry_run:
            print("scancel", *stale)
        elif stale:
            _slurm("scancel", *stale)

        started = dict(waiting)
        for run in runs:
            options = [f"--{option}={value}" for option, value in run.sbatch.items()]
            options += [*self.flags, "--array="]  # A run is one job, whatever the script's header says.
            if run.needs and run.needs.name in started:
                options += [f"--dependency=afterok:{started[run.needs.name]}", "--kill-on-invalid-dep=yes"]
            started[run.name] = self._sbatch(run.name, options, self.study.arguments(run))

        options = [*self.flags, "--nodes=1", "--ntasks-per-node=1"]
        if any(flag.startswith("--gpus-per-node") for flag in self.flags):
            options.append("--gpus-per-node=0")
        if partition := os.environ.get("INERD_CPU_PARTITION"):
            options += [f"--partition={partition}", "--constraint="]
        if earlier := (self.jobs | started).values():
            options.append(f"--dependency=afterany:{':'.join(earlier)}")
        self._sbatch("report", options, self.study.report_arguments())
        if not self.dry_run:
            say(f"Logs go to {self.study.folder / 'logs'} and the report to {self.study.folder / 'report'}.")

    def _sbatch(self, name: str, options: Sequence[str], arguments: Sequence[str]) -> str:
        log = self.study.folder / "logs" / f"{name}.out"
        script = shipped("slurm") / f"{arguments[0].replace('-', '_')}.sh"
        command = [
            *("sbatch", "--parsable", *options),
            f"--job-name={name.replace('/', ':')}{self.mark}",
            f"--output={str(log).replace('%', '%%')}",
            *(str(script), *arguments[1:]),
        ]
        if self.dry_run:
            self.printed += 1
            # A dependency holds only job ids and the variables set by earlier lines, which the shell must expand.
            words = (word if word.startswith("--dependency=after") else shlex.quote(word) for word in command)
            print(f"JOB{self.printed}=$({' '.join(words)})")
            return f"$JOB{self.printed}"
        # Slurm does not make a log's folder, and fails the job without a word.
        log.parent.mkdir(parents=True, exist_ok=True)
        job = _slurm(*command).strip().partition(";")[0]
        print(f"job {job}: {name}")
        return job


def _slurm(*command: str) -> str:
    # Users' SQUEUE_* variables would filter the queue. Jobs run on the Python that submits them.
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("SQUEUE_")}
    result = subprocess.run(command, capture_output=True, text=True, env={"INERD_PYTHON": sys.executable} | inherited)
    if result.returncode:
        raise InerdError(
            f"{command[0]} failed: {result.stderr.strip()}\n"
            "Check slurm/site.sh and --sbatch, then submit again. Jobs that are already queued stay."
        )
    return result.stdout
