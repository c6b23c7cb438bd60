"""The run folder: the record of one training or evaluation run."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import yaml
from filelock import FileLock, Timeout

from inerd_train.runs.error_analysis import error_page
from inerd_train.runs.predictions import Prediction, write_predictions
from inerd_train.runtime.errors import InerdError
from inerd_train.runtime.files import write_text

FORMAT_VERSION = 1
_OWN_NAMES = ("history.jsonl", "metrics.json", "model", "checkpoints", "predictions", "errors")

State = Literal["running", "stopped", "failed", "finished"]


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @property
    def model(self) -> Path:
        return self.path / "model"

    @property
    def checkpoints(self) -> Path:
        return self.path / "checkpoints"

    @property
    def history(self) -> Path:
        return self.path / "history.jsonl"

    @property
    def predictions(self) -> Path:
        return self.path / "predictions"

    def lock(self) -> FileLock:
        """Held until released or until the process dies, however it dies."""
        lock = FileLock(self.path / ".lock")
        try:
            lock.acquire(timeout=1)  # Longer than `is_locked` holds it.
        except Timeout:
            raise InerdError(
                f"Another job is running in {self.path}. Wait for it, or use another --output-dir."
            ) from None
        return lock

    def is_locked(self) -> bool:
        if not (self.path / ".lock").exists():
            return False
        try:
            with FileLock(self.path / ".lock", timeout=0):
                return False
        except Timeout:
            return True
        except OSError:  # Someone else's folder, or a read-only one: take the status at its word.
            return self.read_status()["state"] == "running"

    def is_new(self) -> bool:
        """Whether a run has yet to start here. Raises if it would overwrite files that are not a run's."""
        if (self.path / "config.yaml").exists():
            return False
        taken = [name for name in _OWN_NAMES if (self.path / name).exists()]
        # A job that failed before it could start leaves only its status.
        if (status := self.path / "status.json").exists() and not status.read_bytes().startswith(b'{"state": '):
            taken.append(status.name)
        if taken:
            raise InerdError(f"{self.path} is not a run folder, yet holds {taken[0]}. Use another --output-dir.")
        return True

    def read_config(self) -> dict[str, Any]:
        path = self.path / "config.yaml"
        try:
            config = yaml.load(path.read_text(encoding="utf-8"), yaml.CSafeLoader)
        except (FileNotFoundError, yaml.YAMLError, UnicodeError):
            config = None
        if not isinstance(config, dict) or "format_version" not in config:
            raise InerdError(f"{self.path} is not a run folder: it has no config.yaml written by inerd.")
        if config["format_version"] != FORMAT_VERSION:
            raise InerdError(f"{path} has format version {config['format_version']}. Upgrade inerd-train to open it.")
        return config

    def write_config(self, config: dict[str, Any]) -> None:
        content = {"format_version": FORMAT_VERSION, **config}
        write_text(self.path / "config.yaml", yaml.safe_dump(content, sort_keys=False, allow_unicode=True))

    def read_status(self) -> dict[str, str]:
        """A job that was killed leaves `running`."""
        path = self.path / "status.json"
        return json.loads(path.read_text()) if path.exists() else {"state": "running", "cause": ""}

    def write_status(self, state: State, cause: str = "") -> None:
        write_text(self.path / "status.json", json.dumps({"state": state, "cause": cause}) + "\n")

    def read_history(self) -> list[dict[str, Any]]:
        lines = self.history.read_text().splitlines(keepends=True) if self.history.exists() else []
        return [json.loads(line) for line in lines if line.endswith("\n")]  # A kill may cut the last line short.

    def append_history(self, entry: dict[str, Any]) -> None:
        with self.history.open("a") as file:
            file.write(json.dumps(entry) + "\n")

    def rewind_history(self, size: int) -> None:
        """Forget what came after a checkpoint, so that each step is listed once."""
        with self.history.open("a") as file:
            file.truncate(size)

    def read_metrics(self) -> dict[str, Any]:
        return json.loads((self.path / "metrics.json").read_text())

    def write_scores(self, metrics: dict[str, Any], predictions: dict[str, list[Prediction]]) -> None:
        for corpus, sentences in predictions.items():
            write_predictions(self.predictions / f"{corpus}.jsonl", sentences)
            write_text(self.path / "errors" / f"{corpus}.html", error_page(f"Errors on {corpus}", sentences))
        write_text(self.path / "metrics.json", json.dumps(metrics, indent=2) + "\n")
