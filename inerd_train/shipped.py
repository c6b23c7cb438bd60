"""Where the recipes, Slurm scripts and DeepSpeed configs are."""

import shutil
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


def copy_out(target: Path) -> None:
    """Copy every shipped file that `target` lacks."""
    for folder in FOLDERS:
        (target / folder).mkdir(parents=True, exist_ok=True)
        for source in sorted(original(folder).iterdir()):
            copy = target / folder / source.name
            if not copy.exists():
                shutil.copy(source, copy)
                print(f"wrote {copy}")
            elif copy.read_bytes() != source.read_bytes():
                print(f"kept {copy}, which differs from the shipped file")
    marker = "inerd commands run in this folder use the recipes, Slurm scripts and DeepSpeed configs here.\n"
    (target / INIT_MARKER).write_text(marker, encoding="utf-8")
