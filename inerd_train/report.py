"""`inerd report`."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from inerd_train.settings import Switch


def report(
    runs: Annotated[list[Path], Parameter(negative="")], /, *, output_dir: Path | None = None, wandb: Switch = False
) -> None:
    """Compare runs with each other and with the paper's tables.

    Parameters
    ----------
    runs
        Run folders, or folders that hold them. Differences are taken from the earlier to the later.
    output_dir
        Also write report.md and report.html here. The page has curves and examples of errors.
    wandb
        Also save a W&B dashboard of these runs.
    """
    from inerd_train.results.comparison.publish import publish

    publish(runs, output_dir, wandb)
