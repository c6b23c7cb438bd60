"""Where the recipes, Slurm scripts and DeepSpeed configs are."""

from pathlib import Path

FOLDERS = ("launch/recipes", "slurm", "ds_configs")

# `inerd init` leaves this file beside its copies, so that an unrelated folder named slurm is never mistaken for ours.
INIT_MARKER = ".inerd"


def original(folder: str) -> Path:
    """The copy that the wheel carries inside the package, or else the one in the checkout."""
    package = Path(__file__).resolve().parent
    bundled = package / "bundled" / folder
    return bundled if bundled.is_dir() else package.parent / folder


def shipped(folder: str) -> Path:
    """The folder in use: the user's editable copy, if `inerd init` made one in the working directory."""
    if Path(INIT_MARKER).is_file() and Path(folder).is_dir():
        return Path(folder).resolve()
    return original(folder)
