"""`inerd init`."""

from pathlib import Path

from inerd_train.shipped import copy_out


def init(folder: Path = Path(), /) -> None:
    """Copy the recipes, Slurm scripts and DeepSpeed configs out for editing. Commands run there use the copies.

    Parameters
    ----------
    folder
        Where to put them. Files that are already there stay as they are.
    """
    copy_out(folder)
