"""The run folder's mirror in W&B. Nothing that goes wrong here ends a run."""

import os
import shlex
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path
from statistics import fmean
from typing import Any
from unittest.mock import patch

from inerd_train.runs.predictions import Prediction, mention, mistakes
from inerd_train.runs.scores import SCORES, caveats
from inerd_train.runtime.ranks import say

CONNECT_SECONDS = 10
FINISH_SECONDS = 30
ERRORS_PER_CORPUS = 1000

_COUNTS = ("also_in_training", "best_threshold")
_CLOCKS = ("step", "epoch", "seconds")
_TYPE_COLUMNS = ("precision", "recall", "f1", "support")


def _start_client() -> bool:
    """Without its chatter and crash reports. False if the program that called us has one, which stays as it is."""
    os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
    import wandb
    from wandb.sdk.wandb_setup import singleton

    if is_ours := singleton().settings_if_loaded is None:
        wandb.setup(wandb.Settings(silent=True))
    return is_ours


def connect() -> bool:
    """Start W&B's client. True if it is set to go online and has a key."""
    _start_client()
    import wandb

    mode = wandb.setup().settings.mode
    return mode not in ("offline", "dryrun", "disabled") and wandb.login(prompt=False, verify=False)


def team_and_project(project: str, default_team: str | None = None) -> dict[str, Any]:
    """W&B's arguments for a project that may be written as `team/name`."""
    team, _, name = project.rpartition("/")
    return {"project": name, "entity": team or default_team}


def sweep_run_id() -> str | None:
    """Under `wandb agent`, the sweep has chosen the run's id."""
    return os.environ.get("WANDB_RUN_ID") if os.environ.get("WANDB_SWEEP_ID") else None


class Tracker:
    """Made on the main rank from the content of config.yaml. Its `wandb_id` lets a resumed job continue its run."""

    def __init__(self, folder: Path, config: dict[str, Any]) -> None:
        self._folder = folder.resolve()
        self._config = config
        self._run: Any = None
        self._warned = self._owns_client = False
        if os.environ.get("WANDB_MODE") != "disabled":
            with self._guard():
                self._start()

    @contextmanager
    def _guard(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if not self._warned:
                say(f"W&B failed ({_first_line(error)}). The run goes on; {self._folder} has its record.")
            self._warned = True

    def _start(self) -> None:
        self._owns_client = _start_client()
        import wandb

        try:
            # Synced after a later part, an earlier one would overwrite the final figures.
            parts = self._folder.glob("wandb/offline-run-*/*.wandb")
            can_connect, waits = connect(), any(not Path(f"{part}.synced").exists() for part in parts)
            self._run = self._open("online") if can_connect and not waits else None
            mode = wandb.setup().settings.mode
            reason = "no API key" if mode == "online" else f"its mode is {mode}"
            reason = "an earlier part of this run is not synced yet" if can_connect else reason
        except wandb.Error as error:
            if not self._owns_client:  # It keeps the run's id in use, and so cannot log the run offline.
                raise
            mode, reason = "offline", f"could not connect: {_first_line(error)}"
            self._end_client()  # Or it would go on trying to reach the server.
            _start_client()
        if self._run:
            say(f"W&B: {self._run.url}")
        elif mode != "disabled":
            self._run = self._open("offline")
            runs = f"{shlex.quote(str(self._folder / 'wandb'))}/offline-run-*"
            say(f"W&B logs offline ({reason}). To upload: wandb sync {runs}")

    def _open(self, mode: Any) -> Any:
        import wandb
        from wandb.sdk.lib.import_hooks import unregister_all_post_import_hooks

        settings = self._config["settings"]
        run = wandb.init(
            mode=mode,
            dir=self._folder,
            id=self._config["wandb_id"],
            resume="allow",
            reinit="create_new",
            **team_and_project(settings["wandb_project"]),
            group=settings["wandb_group"],
            job_type=self._config["command"],
            name=_run_name(self._folder, settings["wandb_group"]),
            config={key: value for key, value in self._config.items() if key not in ("identity", "wandb_id")},
            allow_val_change=True,
            settings=wandb.Settings(
                # The console shows tagged sentences and errors that quote data, and a git diff may hold a corpus.
                console="off",
                silent=True,
                save_code=False,
                disable_code=True,
                disable_git=True,
                init_timeout=CONNECT_SECONDS,
                finish_timeout=FINISH_SECONDS,
            ),
        )
        # W&B reports each library that is imported later, and the import would fail if its helper process had died.
        unregister_all_post_import_hooks()
        # W&B's own step cannot go back, and a resumed job repeats the steps since its checkpoint.
        run.define_metric("step")
        run.define_metric("*", step_metric="step")
        return run

    def log(self, entry: dict[str, Any]) -> None:
        """Mirror a line of history.jsonl."""
        if self._run is None:
            return
        with self._guard():
            row = {name: entry[name] for name in _CLOCKS if name in entry}
            if "validation" not in entry:
                self._run.log(row | {f"train/{name}": value for name, value in entry.items() if name not in row})
                return
            row |= {f"validation/{name}": entry[name] for name in ("f1", "set_f1")}
            for corpus, scores in entry["validation"].items():
                row |= {f"validation/{corpus}/{name}": scores[name] for name in SCORES}
            if entry["best"]:
                row |= {f"best/{name}": entry[name] for name in ("f1", "set_f1", "step")}
            self._run.log(row)

    def log_scores(self, metrics: dict[str, Any], predictions: dict[str, list[Prediction]]) -> None:
        """Mirror metrics.json in the summary and a table. Sentences go up only with `--wandb-errors`."""
        if self._run is None:
            return
        with self._guard():
            import wandb

            self._run.summary.update(_summary(metrics))
            rows = [
                [corpus, scores["split"], label, *(of_type[name] for name in _TYPE_COLUMNS)]
                for corpus, scores in metrics.items()
                for label, of_type in scores["per_type"].items()
            ]
            tables = {"per_type": wandb.Table(["corpus", "split", "type", *_TYPE_COLUMNS], rows)}
            if self._config["settings"]["wandb_errors"]:
                columns: list[Any] = ["corpus", "kind", "gold", "gold type", "predicted", "predicted type", "sentence"]
                rows = [
                    [corpus, *row]
                    for corpus, sentences in predictions.items()
                    for row in islice(_error_rows(sentences), ERRORS_PER_CORPUS)
                ]
                tables["errors"] = wandb.Table(columns, rows)
            # Offline, tables wait where they are staged, and the folder may be synced from another machine.
            with patch.dict(os.environ, {"WANDB_DATA_DIR": str(self._folder / "wandb")}):
                self._run.log(tables)

    def finish(self, failed: bool) -> None:
        run, self._run = self._run, None
        if run is not None:
            with self._guard():
                run.finish(exit_code=int(failed))
        self._end_client()

    def _end_client(self) -> None:
        """That ends every run of the process. W&B also exits if its helper process has died."""
        if self._owns_client:
            import wandb

            with self._guard(), suppress(SystemExit):
                wandb.teardown()


def _first_line(error: Exception) -> str:
    return str(error).partition("\n")[0] or type(error).__name__


def _run_name(folder: Path, group: str | None) -> str:
    """A study's runs share their folders' last names, so they go by their path within it."""
    within = [parent for parent in folder.parents if parent.name == group]
    return str(folder.relative_to(within[-1])) if within else folder.name


def _summary(metrics: dict[str, Any]) -> dict[str, Any]:
    summary: dict[str, Any] = {}
    for_mean = defaultdict(list)
    for corpus, scores in metrics.items():
        split = scores["split"]
        summary |= {f"{split}/{corpus}/{name}": scores[name] for name in (*SCORES, "sentences")}
        summary |= {f"{split}/{corpus}/{name}": scores[name] for name in _COUNTS if scores.get(name) is not None}
        summary[f"{split}/{corpus}/caveats"] = ", ".join(caveats(corpus, scores))
        for name in "f1", "set_f1":
            for_mean[f"{split}/mean_{name}"].append(scores[name])
    return summary | {name: fmean(values) for name, values in for_mean.items()}


def _error_rows(predictions: list[Prediction]) -> Iterator[list[str]]:
    for prediction in predictions:
        for kind, *spans in mistakes(prediction):
            row = [kind]
            for span in spans:
                row += [mention(prediction.words, span), span.type] if span else ["", ""]
            yield [*row, " ".join(prediction.words)]
