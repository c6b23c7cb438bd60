"""The program's own files: atomic writes, the cache, standard output, and the shipped recipes and scripts."""

import os
import shutil
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO


def cache_dir() -> Path:
    """Where downloaded corpora and tokenised data are kept."""
    hub_home = Path(os.environ.get("HF_HOME", "~/.cache/huggingface"))
    return Path(os.environ.get("INERD_CACHE_DIR") or hub_home / "inerd").expanduser()


def flush_to_disk(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def atomic(target: Path) -> Iterator[Path]:
    """Yield a path to write a file or a new folder to. It becomes `target` only if the block ends well."""
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".{target.name}.{os.getpid()}.tmp")
    try:
        yield draft
        for path in draft.rglob("*") if draft.is_dir() else [draft]:
            flush_to_disk(path)
        draft.replace(target)
    finally:
        if draft.is_dir():
            shutil.rmtree(draft)
        draft.unlink(missing_ok=True)


def fill_once(folder: Path, fill: Callable[[Path], object], needed: Sequence[str] = ()) -> None:
    """Make a folder of the cache, unless it is there with the `needed` files. Of several processes, one does."""

    def is_whole() -> bool:
        return folder.is_dir() and all((folder / name).is_file() for name in needed)

    if is_whole():
        return
    from filelock import FileLock

    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{folder}.lock"):
        if not is_whole():
            shutil.rmtree(folder, ignore_errors=True)
            with atomic(folder) as draft:
                draft.mkdir()
                fill(draft)


def share_like_folder(*paths: Path) -> None:
    """safetensors writes files that only their owner can read, whatever the umask."""
    for path in paths:
        with suppress(OSError):  # Some network mounts have no modes to change.
            path.chmod(path.parent.stat().st_mode & 0o666)


def write_text(target: Path, text: str) -> None:
    with atomic(target) as draft:
        draft.write_text(text, encoding="utf-8")


@contextmanager
def standard_output_alone() -> Iterator[BinaryIO]:
    """Standard output, for the results. What libraries print, as Gloo does when it connects, goes to stderr."""
    results = os.dup(1)
    os.dup2(2, 1)
    try:
        with open(results, "wb", closefd=False) as stream:
            yield stream
    finally:
        sys.stdout.flush()
        os.dup2(results, 1)
        os.close(results)


FOLDERS = ("launch/recipes", "slurm", "ds_configs")

# `inerd init` leaves this file beside its copies, so that an unrelated folder named slurm is never mistaken for ours.
INIT_MARKER = ".inerd"


def original(folder: str) -> Path:
    """The copy that the wheel carries inside the package, or else the one in the checkout."""
    package = Path(__file__).resolve().parents[1]
    bundled = package / "bundled" / folder
    return bundled if bundled.is_dir() else package.parent / folder


def shipped(folder: str) -> Path:
    """The folder in use: the user's editable copy, if `inerd init` made one in the working directory."""
    if Path(INIT_MARKER).is_file() and Path(folder).is_dir():
        return Path(folder).resolve()
    return original(folder)


def shipped_file(folder: str, name: str) -> Path:
    """A file of the folder in use. Copies made by an earlier version may lack it, and the original then serves."""
    return copy if (copy := shipped(folder) / name).exists() else original(folder) / name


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
