"""From run folders to the terminal, the report's files and W&B."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from inerd_train.report.content import Report
from inerd_train.report.finding import ReportedRun, find_runs
from inerd_train.report.page import page
from inerd_train.report.published import corpus_order
from inerd_train.runs.error_analysis import error_page
from inerd_train.runs.folder import RunFolder
from inerd_train.runs.predictions import read_predictions
from inerd_train.runs.tracking import CONNECT_SECONDS, connect, team_and_project
from inerd_train.runtime.errors import InerdError
from inerd_train.runtime.files import write_text
from inerd_train.runtime.ranks import say

_CURVES = ("loss", "learning_rate", "grad_norm", "tokens_per_second", "share_of_peak", "peak_memory_gib")


def publish(paths: Sequence[Path], output_dir: Path | None, wandb: bool) -> None:
    runs = find_runs(paths)
    subject = ", ".join(path.resolve().name for path in paths) if len(paths) <= 3 else f"{len(runs)} runs"
    report = Report(f"iNERD report: {subject}", runs)
    report.print()
    if output_dir:
        write_text(output_dir / "report.md", report.markdown())
        write_text(output_dir / "report.html", page(report))
        for (run, corpus), name in report.error_pages.items():
            predictions = read_predictions(RunFolder(run.folder).predictions / f"{corpus}.jsonl")
            write_text(output_dir / name, error_page(f"Errors of {run.name} on {corpus}", predictions))
        say(f"\nWrote report.md and report.html in {output_dir}")
    else:
        say("\nAdd --output-dir DIR for Markdown and a page with curves and examples of errors.")
    if wandb:
        for address in save_dashboards(report.title, runs):
            say(f"W&B dashboard: {address}")


def save_dashboards(title: str, runs: Sequence[ReportedRun]) -> list[str]:
    """Save a W&B view of the runs in each project that they logged to, and return the addresses."""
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
            _workspace(title, project, entity, [run for run in started if run.settings["wandb_project"] == project])
            .save()
            .url
            for project in dict.fromkeys(run.settings["wandb_project"] for run in started)
        ]
    except wandb.Error as error:
        raise InerdError(f"W&B did not save the dashboard: {error}") from error


def _workspace(title: str, project: str, default_team: str, runs: list[ReportedRun]) -> Any:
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
        **team_and_project(project, default_team),
        name=title.encode("ascii", "replace").decode(),  # The library refuses emoji and some other letters.
        sections=[views.Section(name=name, panels=content, is_open=True) for name, content in sections.items()],
        settings=views.WorkspaceSettings(x_axis="step", max_runs=min(max(len(runs), 10), 100)),
        runset_settings=views.RunsetSettings(
            filters=views.And(views.Metric("ID").isin([run.config["wandb_id"] for run in runs])),
            pinned_columns=[f"summary:{split}/mean_f1" for split in splits],
        ),
    )
