"""Claiming a run folder: one experiment to a folder, and one job at a time."""

import hashlib
import json
import platform
import re
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path
from typing import Any

from filelock import FileLock

from inerd_train import ranks
from inerd_train.errors import InerdError
from inerd_train.results.predictions import Prediction
from inerd_train.results.run_folder import RunFolder, State
from inerd_train.results.table import print_scores
from inerd_train.results.tracking import Tracker
from inerd_train.settings import LOGISTICS, RunSettings
from inerd_train.training.inputs import Inputs
from inerd_train.training.stopping import Stopped

# The identity has fingerprints in place of these, so that files may move.
FINGERPRINTED = {"dataset", "type_names", "overlaps", "model"}
RUNS = Path("runs")
LIBRARIES = ("inerd-train", "torch", "transformers", "peft", "deepspeed", "datasets", "seqeval")


def _digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()


class Run:
    """Made on every rank. Only the main rank writes."""

    def __init__(self, command: str, settings: RunSettings, inputs: Inputs) -> None:
        """The identity holds the settings as given, so a default that changes does not orphan a stopped run."""
        self.command = command
        self._inputs = inputs
        self._data = {
            corpus.name: {name: split.fingerprint for name, split in corpus.splits.items()} for corpus in inputs.corpora
        }
        self._identity = {
            "command": command,
            "model": inputs.source.fingerprint(),
            "dataset": [f"{c.name} {_digest([self._data[c.name], c.types])[:12]}" for c in inputs.corpora],
            **{name: value for name, value in asdict(settings).items() if name not in LOGISTICS | FINGERPRINTED},
        }
        self.folder = RunFolder(settings.output_dir or RUNS / self._default_name())
        self._lock: FileLock | None = None
        self._tracker: Tracker | None = None
        self._owns_status = False
        self.earlier: dict[str, Any] | None = None
        """The config of the run that this job resumes."""

    def _default_name(self) -> str:
        corpora = self._inputs.corpora
        data = corpora[0].name if len(corpora) == 1 else f"{len(corpora)}-corpora"
        name = f"{self.command}-{data}-{Path(self._inputs.source.record.origin).name}-{_digest(self._identity)[:8]}"
        return re.sub(r"[^\w.-]", "_", name)

    @contextmanager
    def claimed(self) -> Iterator[bool]:
        """Yields whether there is work left, and records how the job ended."""
        ranks.join()
        try:
            self.earlier = ranks.on_main(self._claim)
            finished = ranks.on_main(lambda: self.folder.read_status()["state"] == "finished")
            if finished:
                ranks.say(f"{self.folder.path} holds this run, finished.")
                ranks.on_main(lambda: print_scores(self.folder.read_metrics()))
            self._owns_status = ranks.is_main() and not finished
            yield not finished
        except Stopped as stop:
            self._end("stopped", str(stop))
            ranks.gather(None)  # A launcher kills the other ranks when the first exits.
            stop.exit()
        except BaseException as error:
            self._end("stopped" if isinstance(error, KeyboardInterrupt) else "failed", str(error) or repr(error))
            raise
        finally:
            if self._lock:
                self._lock.release()

    def _claim(self) -> dict[str, Any] | None:
        self._lock = self.folder.lock()
        if self.folder.is_new():
            return None
        config = self.folder.read_config()
        changes = [
            f"{name.replace('_', '-')} was {_shown(was)} and is now {_shown(self._identity.get(name))}"
            for name, was in config["identity"].items()
            if was != self._identity.get(name)
        ]
        if changes:
            causes = "; ".join(changes[:1] if config["command"] != self.command else changes)
            raise InerdError(f"{self.folder.path} holds another run: {causes}. Use another --output-dir.")
        return config

    def start(self, settings: RunSettings, parameters: int) -> None:
        """`settings` are those in force, with every default filled in."""
        ranks.on_main(lambda: self._start(settings, parameters))

    def _start(self, settings: RunSettings, parameters: int) -> None:
        source = self._inputs.source
        config: dict[str, Any] = {
            "command": self.command,
            "settings": asdict(settings)
            | {
                "dataset": settings.dataset or list(self._data),
                "model": source.name,
                "output_dir": str(self.folder.path),
            },
            "model": {
                "name": settings.model or source.name,
                "origin": source.record.origin,
                "revision": source.revision,
                "parameters": parameters,
                "stages": source.record.stages,
                "coarse_datasets": [corpus.name for corpus in source.record.corpora if corpus.stage == "coarse-tune"],
            },
            "data": self._data,
            "ranks": ranks.world_size(),
            "versions": {"python": platform.python_version(), **{name: version(name) for name in LIBRARIES}},
            "identity": self._identity,
            "wandb_id": self.earlier["wandb_id"] if self.earlier else secrets.token_hex(6),
        }
        del config["settings"]["local_rank"]
        config = json.loads(json.dumps(config, default=str))  # Paths become text.
        self.folder.write_config(config)
        self.folder.write_status("running")
        ranks.say(f"Run folder: {self.folder.path}")
        self._tracker = Tracker(self.folder.path, config)

    def log(self, entry: dict[str, Any]) -> None:
        if self._tracker:
            self.folder.append_history(entry)
            self._tracker.log(entry)

    def record_scores(self, metrics: dict[str, Any], predictions: dict[str, list[Prediction]]) -> None:
        if self._tracker:
            self.folder.write_scores(metrics, predictions)
            self._tracker.log_scores(metrics, predictions)

    def finish(self) -> None:
        if ranks.is_main():
            self.folder.write_status("finished")
            self._owns_status = False
            if self._tracker:
                self._tracker.finish(failed=False)
            print_scores(self.folder.read_metrics())

    def _end(self, state: State, cause: str) -> None:
        if self._owns_status:
            with suppress(OSError):  # The cause may be a full disk, and that is the error to show.
                self.folder.write_status(state, cause)
        if self._tracker:
            self._tracker.finish(failed=state == "failed")


def _shown(value: Any) -> str:
    return "the default" if value is None else ", ".join(value) if isinstance(value, list) else str(value)
