"""Finding and reading the runs of a report. A run without scores is a gap with a cause, never an error."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from inerd_train.runs.folder import RunFolder
from inerd_train.runs.scores import SCORES
from inerd_train.runtime.errors import InerdError
from inerd_train.study.planning import MANIFEST, read_manifest


@dataclass(eq=False)
class ReportedRun:
    folder: Path
    name: str
    state: str = "finished"
    cause: str = ""
    config: dict[str, Any] = field(default_factory=dict)
    """Empty if the run never started or cannot be read."""
    metrics: dict[str, Any] = field(default_factory=dict)
    steps: list[dict[str, Any]] = field(default_factory=list)
    validations: list[dict[str, Any]] = field(default_factory=list)

    @property
    def command(self) -> str:
        return self.config["command"]

    @property
    def settings(self) -> dict[str, Any]:
        return self.config["settings"]

    @property
    def model(self) -> dict[str, Any]:
        return self.config["model"]


def find_runs(paths: Sequence[Path]) -> list[ReportedRun]:
    """The runs in and under the paths, each once, in the order given."""
    folders: dict[Path, Path] = {}
    for path in paths:
        if not path.is_dir():
            raise InerdError(f"{path} is not a folder. Give run folders, or folders that hold them.")
        found = list(_search(path, set()))
        if not found:
            raise InerdError(f"There is no run folder in {path}: none has a config.yaml.")
        for folder in found:
            folders.setdefault(folder.resolve(), Path(os.path.normpath(folder.absolute())))
    top = os.path.commonpath([folder.parent for folder in folders.values()])
    return [read_run(real, str(folder.relative_to(top))) for real, folder in folders.items()]


def _search(folder: Path, above: set[Path]) -> Iterator[Path]:
    if folder.resolve() in above:
        return
    if (folder / MANIFEST).is_file():
        yield from (folder / run for run in read_manifest(folder))
    elif (folder / "config.yaml").is_file() or (folder / "status.json").is_file():
        yield folder
        return
    for child in sorted(folder.iterdir()):
        # W&B keeps a config.yaml of its own.
        if child.is_dir() and child.name != "wandb" and not child.name.startswith("."):
            yield from _search(child, above | {folder.resolve()})


def read_run(folder: Path, name: str) -> ReportedRun:
    if not (folder / "config.yaml").exists() and not (folder / "status.json").exists():
        return ReportedRun(
            folder, name, "not started", "its job is waiting, was cancelled or failed before it wrote anything"
        )
    try:
        return _read(folder, name)
    except (InerdError, OSError) as error:
        return ReportedRun(folder, name, "unreadable", str(error))
    except (ValueError, KeyError, TypeError, AttributeError, yaml.YAMLError) as error:
        return ReportedRun(folder, name, "unreadable", f"a file is damaged ({type(error).__name__}: {error})")


def _read(folder: Path, name: str) -> ReportedRun:
    files = RunFolder(folder)
    status = files.read_status()
    run = ReportedRun(folder, name, status["state"], status.get("cause", ""))
    if run.state == "running" and not files.is_locked():
        run.state, run.cause = "killed", "its job ended without a word, as at a time or memory limit"
    if run.state != "finished" and not (folder / "config.yaml").exists():
        return run
    run.config = files.read_config()
    _require(run.config, "command", "settings", "model", "data", "identity")
    _require(run.model, "name", "origin", "parameters", "stages", "coarse_datasets")
    for entry in files.read_history():
        (run.validations if "validation" in entry else run.steps).append(entry)
    if run.state == "finished":
        run.metrics = files.read_metrics()
        for scores in run.metrics.values():
            _require(scores, "split", "sentences", "per_type", *SCORES)
    return run


def _require(content: dict[str, Any], *keys: str) -> None:
    for key in keys:
        if key not in content:
            raise KeyError(key)
