"""A second Python call against the command line, and planning and reporting a large sweep.

    python benchmarks/research.py [--model ID] [--runs 1000]

Each figure is wall-clock seconds, and the CPU seconds of this process and its children.
"""

import argparse
import io
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from contextlib import chdir, redirect_stderr, redirect_stdout
from pathlib import Path

from measuring import seconds, table_head, table_row

from inerd_train import api
from inerd_train.cli import main
from inerd_train.runs.folder import RunFolder
from inerd_train.runtime.settings import to_flags
from inerd_train.study.planning import plan_study, write_manifest


def measure(name: str, work: Callable[[], object]) -> None:
    before = sum(os.times()[:4])
    with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
        wall = seconds(work)
    table_row(name, wall, sum(os.times()[:4]) - before)


def calls(model: str) -> Path:
    """Return one of the run folders."""
    flags = {"dataset": "sample", "model": model, "epochs": 1, "max_train_sentences": 32, "max_eval_sentences": 32}
    command = [sys.executable, "-m", "inerd_train", "finetune", *to_flags(flags)]
    measure("first call, which imports and tokenises", lambda: api.finetune(**flags, output_dir="first"))
    measure("second call", lambda: api.finetune(**flags, output_dir="second"))
    measure("the same run as a command", lambda: subprocess.run(command, check=True, capture_output=True))
    measure("a call for a finished run", lambda: api.finetune(**flags, output_dir="second"))
    return Path("second")


def sweep(model: str, runs: int, example: Path) -> None:
    """The report reads copies of one real run, each with its planned settings."""
    axes = {"learning-rate": [n * 1e-5 for n in range(1, 11)], "batch-size": list(range(1, runs // 10 + 1))}
    Path("sweep.yaml").write_text(f"model: {model}\ndataset: sample\nstudy: {{stages: finetune, sweep: {axes}}}\n")
    study = plan_study("sweep.yaml")
    size = f"{len(study.runs):,} runs"
    measure(f"planning {size}", lambda: plan_study("sweep.yaml"))
    measure(f"--dry-run of {size}", lambda: main(["submit", "sweep.yaml", "--dry-run", "--local"]))
    write_manifest(study)
    config = RunFolder(example).read_config()
    for run in study.runs:
        folder = shutil.copytree(example, study.folder / run.name, ignore=shutil.ignore_patterns("model", "wandb"))
        swept = {name: run.settings[name] for name in ("learning_rate", "batch_size")}
        RunFolder(folder).write_config(config | {"settings": config["settings"] | swept})
    measure(f"a report on {size}", lambda: main(study.report_arguments()))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="distilbert/distilgpt2", help="A Hub id or an absolute path.")
    parser.add_argument("--runs", type=int, default=1000, help="From 10 to 1,000.")
    options = parser.parse_args()
    os.environ["WANDB_MODE"] = "disabled"
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        table_head("work", "seconds", "CPU seconds")
        sweep(options.model, options.runs, calls(options.model))
