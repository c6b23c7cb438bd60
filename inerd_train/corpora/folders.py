"""Which files of a folder are its train, validation and test splits."""

import re
from pathlib import Path

from inerd_train.runtime.errors import InerdError
from inerd_train.text.lines import format_suffix

SPLITS = ("train", "validation", "test")
_SPELLINGS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("validation", "valid", "val", "dev", "devel", "development", "testa"), "validation"),
    **dict.fromkeys(("test", "testing", "testb"), "test"),
}
_NOT_DATA = {".md", ".py", ".sh", ".ipynb", ".log", ".lock", ".bak", ".yaml", ".yml"}


def _listing(folder: Path) -> list[Path]:
    """Without hidden files, editors' leftovers and scripts."""
    paths = sorted(folder.iterdir()) if folder.is_dir() else []
    paths = [path for path in paths if not path.name.startswith((".", "~")) and not path.name.endswith("~")]
    return [path for path in paths if format_suffix(path) not in _NOT_DATA]


def brat_files(folder: Path) -> list[Path]:
    """Each holds the spans of the text file beside it."""
    return [path for path in _listing(folder) if path.suffix == ".ann"]


def split_named(name: str) -> str | None:
    """The split in a name such as `dev.tsv`, `eng.testb` or `train-00001-of-00004.parquet`."""
    splits = {_SPELLINGS[word] for word in re.findall("[a-z]+", name.lower()) if word in _SPELLINGS}
    return splits.pop() if len(splits) == 1 else None


def split_files(folder: Path) -> dict[str, list[Path]]:
    """A split is one file, several numbered files, or a folder of files."""
    found = {}
    for split in SPLITS:
        paths = [path for path in _listing(folder) if split_named(path.name) == split]
        if len({re.sub(r"\d+", "0", path.name) for path in paths}) > 1:
            names = " and ".join(path.name for path in paths)
            raise InerdError(f"{folder}: {names} could each be the {split} split. Keep one in this folder.")
        if files := [
            file for path in paths for file in (brat_files(path) or _listing(path) or [path]) if file.is_file()
        ]:
            found[split] = files
    return found
