"""A job's hold on its run folder: one experiment to a folder, one job at a time, and a record of how it went."""

import json
import platform
import secrets
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict
from importlib.metadata import version
from typing import Any

from filelock import FileLock

from inerd_train.corpora.corpus import Corpus
from inerd_train.models.source import ModelSource
from inerd_train.runs.folder import RunFolder, State
from inerd_train.runs.identity import default_folder, differences, run_identity, split_fingerprints
from inerd_train.runs.predictions import Prediction
from inerd_train.runs.scores import print_scores
from inerd_train.runs.tracking import Tracker, sweep_run_id
from inerd_train.runtime import device, ranks
from inerd_train.runtime.errors import InerdError
from inerd_train.runtime.settings import RunSettings
from inerd_train.runtime.stopping import Stopped
from inerd_train.sequences.format import Format

LIBRARIES = ("inerd-train", "torch", "transformers", "peft", "deepspeed", "datasets", "seqeval")


class Recorder:
    """Writes a run's folder and its mirror in W&B. Every rank has one, and only the main rank's writes."""

    def __init__(
        self,
        command: str,
        settings: RunSettings,
        format: Format,
        source: ModelSource,
        corpora: Sequence[Corpus],
        first_rules: bool,
    ) -> None:
        self._command, self._settings, self._source = command, settings, source
        self._first_rules = first_rules
        self._data = {corpus.name: split_fingerprints(corpus) for corpus in corpora}
        self._identity = run_identity(command, settings, format, source, corpora)
        self.folder = RunFolder(settings.output_dir or default_folder(self._identity, source, corpora))
        self._lock: FileLock | None = None
        self._tracker: Tracker | None = None
        self._owns_status = False
        self.earlier: dict[str, Any] = {}
        """The config of the run that this job resumes. Empty for a new run."""

    @contextmanager
    def claimed(self) -> Iterator[bool]:
        """Lock the folder, yield whether there is work left, and record how the job ended."""
        device.join_ranks()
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
            raise
        except BaseException as error:
            self._end("stopped" if isinstance(error, KeyboardInterrupt) else "failed", str(error) or repr(error))
            raise
        finally:
            if self._lock:
                self._lock.release()

    def _claim(self) -> dict[str, Any]:
        self._lock = self.folder.lock()
        return self.stored_config()

    def stored_config(self) -> dict[str, Any]:
        """The folder's config, or nothing if it is new. A folder that holds another run is refused."""
        config = {} if self.folder.is_new() else self.folder.read_config()
        if config and (changes := differences(config["identity"], self._identity)):
            raise InerdError(f"{self.folder.path} holds another run: {'; '.join(changes)}. Use another --output-dir.")
        return config

    def start(self, chosen: dict[str, Any], format: Format, parameters: int) -> None:
        """Write config.yaml and open W&B. `chosen` has the values of the settings that were left to the command."""
        ranks.on_main(lambda: self._start(chosen, format, parameters))

    def _start(self, chosen: dict[str, Any], format: Format, parameters: int) -> None:
        source, given = self._source, self._settings
        places = {"dataset": given.dataset or list(self._data), "model": source.name, "output_dir": self.folder.path}
        known = asdict(format) | chosen | places
        config: dict[str, Any] = {
            "command": self._command,
            "settings": {name: known.get(name, value) for name, value in asdict(given).items() if name != "local_rank"},
            "model": {
                "name": given.model or source.name,
                "origin": source.record.origin,
                "revision": source.revision,
                "parameters": parameters,
                "stages": source.record.stages,
                "coarse_datasets": [corpus.name for corpus in source.record.corpora if corpus.stage == "coarse-tune"],
            },
            "format": asdict(format),
            "data": self._data,
            "first_rules": self._first_rules,
            "ranks": ranks.world_size(),
            "device": device.describe(),
            "versions": {"python": platform.python_version(), **{name: version(name) for name in LIBRARIES}},
            "identity": self._identity,
            "wandb_id": self.earlier.get("wandb_id") or sweep_run_id() or secrets.token_hex(6),
        }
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
