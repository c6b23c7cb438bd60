"""A study on Slurm: what each job asks for, and queueing a check for each model, each run and the report."""

import os
import re
import shlex
import subprocess
import sys
from argparse import ArgumentError, ArgumentParser
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from inerd_train.runs.identity import digest
from inerd_train.runtime.errors import InerdError
from inerd_train.runtime.files import shipped_file
from inerd_train.runtime.ranks import say
from inerd_train.study.planning import PlannedRun, Study

# The options that say how large a job is, with their short forms.
_SIZES = {"nodes": "-N", "ntasks": "-n", "gpus": "-G", "ntasks-per-node": "", "gpus-per-node": "", "gres": ""}
_GRES_GPUS = re.compile(r"(?<![^,])(gpu(?::(?!\d+(?:,|$))[^:,]+)?)(?::(\d+))?(?![^,])")

Options = dict[str, str]


class JobSize(NamedTuple):
    nodes: int
    gpus_per_node: int
    ram_bytes: int
    """On each node."""

    @property
    def ranks(self) -> int:
        return self.nodes * max(self.gpus_per_node, 1)


def script(command: str) -> Path:
    return shipped_file("slurm", f"{command.replace('-', '_')}.sh")


def header(command: str) -> Options:
    return dict(re.findall(r"(?m)^#SBATCH\s+--([\w-]+)=(\S*)", script(command).read_text()))


def job_size(options: Options) -> JobSize:
    def number(text: str) -> int:
        return int(found[0]) if (found := re.match(r"\d+", text.rpartition(":")[2])) else 0

    gres = _GRES_GPUS.search(options.get("gres", ""))
    gpus = int(gres[2] or 1) if gres else number(options.get("gpus-per-node", ""))
    memory = options.get("mem", "")
    ram = number(memory) * 1024 ** {"K": 1, "G": 3, "T": 4}.get(memory.upper().rstrip("B")[-1:], 2)
    return JobSize(number(options.get("nodes", "1")) or 1, gpus, ram or 2**40)


class Resources:
    """A job asks for its script's header, then its recipe's options, then the user's flags.

    Sizes in `--sbatch` are meant for the large jobs. A job on one GPU stays on one, unless all jobs are such.
    """

    def __init__(self, sbatch_flags: str, runs: Sequence[PlannedRun]) -> None:
        parser = ArgumentParser(add_help=False, allow_abbrev=False, exit_on_error=False)
        for name, short in _SIZES.items():
            parser.add_argument(f"--{name}", *filter(None, [short]), dest=name)
        try:
            sizes, self.other_flags = parser.parse_known_args(shlex.split(sbatch_flags))
        except (ValueError, ArgumentError) as error:
            raise InerdError(f"--sbatch {sbatch_flags!r} cannot be split into flags: {error}.") from None
        self._sizes: Options = {name: value for name, value in vars(sizes).items() if value is not None}
        self._has_large = any(map(_is_large, runs))

    def options(self, run: PlannedRun) -> Options:
        """Beyond its script's header. `other_flags` come after these."""
        own = {option: str(value) for option, value in run.sbatch.items()}
        return _settled(own | (self._capped(1) if self._has_large and not _is_large(run) else self._sizes))

    def size(self, run: PlannedRun) -> JobSize:
        return job_size(header(run.command) | self.options(run))

    def check_options(self, run: PlannedRun) -> Options:
        """The run's own nodes, with the check's time limit."""
        own = header("check")
        inherited = {option: value for option, value in header(run.command).items() if own.get(option) != value}
        unwanted = ("job-name", "array", "time", "signal", "output", "open-mode")
        return {option: value for option, value in (inherited | self.options(run)).items() if option not in unwanted}

    def report_options(self) -> Options:
        return {option: value for option, value in self._capped(0).items() if value} | {"nodes": "1"}

    def _capped(self, gpus: int) -> Options:
        """The user's choice of GPU, but no more than so many."""

        def fewer(found: re.Match[str]) -> str:
            return f"{found[1]}:{min(int(found[2] or 1), gpus)}" if gpus else ""

        options = {}
        if "gpus-per-node" in self._sizes and gpus:
            options["gpus-per-node"] = re.sub(
                r"\d+$", lambda n: str(min(int(n[0]), gpus)), self._sizes["gpus-per-node"]
            )
        if "gres" in self._sizes:
            options["gres"] = ",".join(filter(None, _GRES_GPUS.sub(fewer, self._sizes["gres"]).split(",")))
        return options


def _is_large(run: PlannedRun) -> bool:
    own = header(run.command) | {option: str(value) for option, value in run.sbatch.items()}
    return run.command == "coarse-tune" or job_size(own).ranks > 1


def _settled(options: Options) -> Options:
    """Some sites take GPUs only as --gres, so that takes back the header's --gpus-per-node."""
    return options | {"gpus-per-node": ""} if _GRES_GPUS.search(options.get("gres", "")) else options


class Queue:
    """A study's jobs. They are known by their names, so no file can fall out of step with Slurm."""

    def __init__(self, study: Study, resources: Resources, check: bool, dry_run: bool, read: bool) -> None:
        self.study, self.resources, self.check, self.dry_run = study, resources, check, dry_run
        self.mark = f"@{digest(str(study.folder.resolve()), 8)}"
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

    def submit(self, runs: Sequence[PlannedRun], waiting: Mapping[str, str]) -> None:
        if not runs and "report" in self.jobs:
            return
        # Jobs whose prerequisite has failed will never start, and the old report would not wait for the new jobs.
        stale = [self.jobs.pop(name) for name in [*(run.name for run in runs), "report"] if name in self.jobs]
        if stale and self.dry_run:
            print("scancel", *stale)
        elif stale:
            _slurm("scancel", *stale)

        started = dict(waiting)
        checks = self._submit_checks(runs, started) if self.check else {}
        for run in runs:
            flags = [*self._flags(self.resources.options(run)), "--array="]  # One job, whatever the header says.
            if before := started.get(run.needs.name if run.needs else "") or checks.get(_model_of(run)):
                flags += [f"--dependency=afterok:{before}", "--kill-on-invalid-dep=yes"]
            started[run.name] = self._sbatch(run.name, flags, self.study.arguments(run))

        options = self._flags(self.resources.report_options())
        if partition := os.environ.get("INERD_CPU_PARTITION"):
            options += [f"--partition={partition}", "--constraint="]
        if earlier := (self.jobs | started).values():
            options.append(f"--dependency=afterany:{':'.join(earlier)}")
        self._sbatch("report", options, self.study.report_arguments())
        if not self.dry_run:
            say(f"Logs go to {self.study.folder / 'logs'} and the report to {self.study.folder / 'report'}.")

    def _submit_checks(self, runs: Sequence[PlannedRun], started: Mapping[str, str]) -> dict[str, str]:
        """For each model, check the first training run that could start now. Return each model's job."""
        checks: dict[str, str] = {}
        unfinished = {*started, *(run.name for run in runs)}
        for run in runs:
            is_blocked = run.needs and run.needs.name in unfinished
            if run.command != "evaluate" and not is_blocked and _model_of(run) not in checks:
                name, flags = f"check/{run.name}", self._flags(self.resources.check_options(run))
                job = self.jobs.get(name) or self._sbatch(name, flags, ["check", *self.study.arguments(run)])
                checks[_model_of(run)] = job
        return checks

    def _flags(self, options: Mapping[str, str]) -> list[str]:
        return [*(f"--{option}={value}" for option, value in options.items()), *self.resources.other_flags]

    def _sbatch(self, name: str, options: Sequence[str], arguments: Sequence[str]) -> str:
        log = self.study.folder / "logs" / f"{name}.out"
        command = [
            *("sbatch", "--parsable", *options),
            f"--job-name={name.replace('/', ':')}{self.mark}",
            f"--output={str(log).replace('%', '%%')}",
            *(str(script(arguments[0])), *arguments[1:]),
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


def _model_of(run: PlannedRun) -> str:
    return run.origin.settings["model"]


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
