"""A saved W&B view that compares the runs of a report. It holds panels and run ids, and no data."""

from collections.abc import Sequence
from typing import Any

from inerd_train.errors import InerdError
from inerd_train.results.comparison.published import corpus_order
from inerd_train.results.comparison.runs import Run
from inerd_train.results.tracking import CONNECT_SECONDS, connect

_CURVES = ("loss", "learning_rate", "grad_norm", "tokens_per_second")


def save_dashboards(title: str, runs: Sequence[Run]) -> list[str]:
    """Save a view in each project that the runs logged to, and return their addresses."""
    import wandb

    started = [run for run in runs if run.config]
    if not started:
        raise InerdError("--wandb needs at least one run that has started.")
    try:
        if not connect():
            raise InerdError("--wandb needs W&B online: run `wandb login`, and unset WANDB_MODE.")
        entity = wandb.setup().settings.entity or wandb.Api(timeout=CONNECT_SECONDS).default_entity
        if not entity:
            raise InerdError("Your W&B account has no default team. Set WANDB_ENTITY.")
        return [
            _workspace(title, entity, project, [run for run in started if run.settings["wandb_project"] == project])
            .save()
            .url
            for project in dict.fromkeys(run.settings["wandb_project"] for run in started)
        ]
    except wandb.Error as error:
        raise InerdError(f"W&B did not save the dashboard: {error}") from error


def _workspace(title: str, entity: str, project: str, runs: list[Run]) -> Any:
    import wandb_workspaces.reports.v2 as panels
    import wandb_workspaces.workspaces as views

    def lines(names: list[str]) -> list[Any]:
        return [panels.LinePlot(title=name, x="step", y=[name]) for name in names]

    def bars(names: list[str]) -> list[Any]:
        return [panels.BarPlot(title=name, metrics=[name]) for name in names]

    corpora = sorted({corpus for run in runs for corpus in run.config["data"]}, key=corpus_order)
    splits = sorted({scores["split"] for run in runs for scores in run.metrics.values()}) or ["test"]
    tables = ["per_type", "errors"] if any(run.settings["wandb_errors"] for run in runs) else ["per_type"]
    sections = {
        **{
            f"Scores on {split}": bars(
                [f"{split}/mean_f1", f"{split}/mean_set_f1", *(f"{split}/{corpus}/f1" for corpus in corpora)]
            )
            for split in splits
        },
        "Validation": lines(["validation/f1", "validation/set_f1", *(f"validation/{name}/f1" for name in corpora)]),
        "Training": lines([f"train/{name}" for name in _CURVES]),
        "Tables": [panels.WeavePanelSummaryTable(table_name=name) for name in tables],
    }
    return views.Workspace(
        entity=entity,
        project=project,
        name=title.encode("ascii", "replace").decode(),  # The library refuses emoji and some other letters.
        sections=[views.Section(name=name, panels=content, is_open=True) for name, content in sections.items()],
        settings=views.WorkspaceSettings(x_axis="step", max_runs=min(max(len(runs), 10), 100)),
        runset_settings=views.RunsetSettings(
            filters=views.And(views.Metric("ID").isin([run.config["wandb_id"] for run in runs])),
            pinned_columns=[f"summary:{split}/mean_f1" for split in splits],
        ),
    )
