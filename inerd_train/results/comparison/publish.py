"""From run folders to the terminal, the report's files and W&B."""

from collections.abc import Sequence
from pathlib import Path

from inerd_train.files import write_text
from inerd_train.ranks import say
from inerd_train.results.comparison.content import Report
from inerd_train.results.comparison.dashboard import save_dashboards
from inerd_train.results.comparison.page import page
from inerd_train.results.comparison.runs import find_runs


def publish(paths: Sequence[Path], output_dir: Path | None, wandb: bool) -> None:
    runs = find_runs(paths)
    subject = ", ".join(path.resolve().name for path in paths) if len(paths) <= 3 else f"{len(runs)} runs"
    report = Report(f"iNERD report: {subject}", runs)
    report.print()
    if output_dir:
        write_text(output_dir / "report.md", report.markdown())
        write_text(output_dir / "report.html", page(report))
        say(f"\nWrote report.md and report.html in {output_dir}")
    else:
        say("\nAdd --output-dir DIR for Markdown and a page with curves and examples of errors.")
    if wandb:
        for address in save_dashboards(report.title, runs):
            say(f"W&B dashboard: {address}")
