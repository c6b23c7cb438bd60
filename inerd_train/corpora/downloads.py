"""Finding a built-in corpus's files: in the data folder, else in the cache, else at its pinned source."""

import os
from collections.abc import Sequence
from pathlib import Path
from queue import Empty, SimpleQueue
from threading import Thread
from typing import Any

from inerd_train import files, ranks
from inerd_train.corpora.built_in import read_built_in, sha256
from inerd_train.corpora.catalogue import CATALOGUE, Source
from inerd_train.corpora.folders import SPLITS, split_files
from inerd_train.errors import InerdError

CONNECT_SECONDS = 8.0
STALL_SECONDS = 30.0


class _DownloadError(Exception):
    pass


def _hub() -> str:
    return (os.environ.get("HF_ENDPOINT") or "https://huggingface.co").rstrip("/")


def check_hub_answers() -> None:
    """The Hub's own client retries for half a minute before it says that there is no network."""
    from urllib.error import HTTPError

    try:
        if not _is_offline():
            _connect(_hub()).close()
    except _DownloadError as error:
        if not isinstance(error.__cause__, HTTPError):
            raise InerdError(f"cannot reach {_hub()}: {error}") from None


def addresses(source: Source, split: str) -> list[str]:
    if source.host == "hub":
        root = f"{_hub()}/datasets/{source.repository}/resolve"
    else:
        github = os.environ.get("INERD_GITHUB_ENDPOINT") or "https://raw.githubusercontent.com"
        root = f"{github.rstrip('/')}/{source.repository}"
    return [f"{root}/{source.revision}/{path}" for path in source.paths[SPLITS.index(split)].split()]


def _file_names(source: Source, split: str) -> list[str]:
    paths = source.paths[SPLITS.index(split)].split()
    return [f"{split}{place if len(paths) > 1 else ''}{Path(path).suffix}" for place, path in enumerate(paths)]


def _cache_folder(name: str, split: str) -> Path:
    return files.cache_dir() / "corpora" / f"{name}-{CATALOGUE[name].source.revision[:12]}" / split


def corpus_files(names: Sequence[str], data_dir: Path | None) -> dict[str, dict[str, list[Path]]]:
    """The files of each split of each corpus. What is nowhere on disk is downloaded."""
    found = {name: split_files(data_dir / name) if data_dir else {} for name in names}
    missing = []
    for name, split in ((name, split) for name in names for split in SPLITS if split not in found[name]):
        paths = [_cache_folder(name, split) / file for file in _file_names(CATALOGUE[name].source, split)]
        found[name][split] = paths
        if not all(path.is_file() for path in paths):
            missing.append((name, split))
    for place, (name, split) in enumerate(missing):
        if place == 0 or missing[place - 1][0] != name:
            entry = CATALOGUE[name]
            ranks.say(f"Downloading {name} ({entry.credit}). Licence: {entry.licence}.")
        try:
            _download(name, split)
        except _DownloadError as error:
            raise InerdError(_how_to_fetch(str(error), missing[place:], data_dir)) from None
    return found


def _how_to_fetch(cause: str, missing: list[tuple[str, str]], data_dir: Path | None) -> str:
    lines = [f"could not download {missing[0][0]}: {cause}."]
    if data_dir and not data_dir.is_dir():
        lines.append(f"The data folder {data_dir} does not exist.")
    lines.append("Save these files (gzipped or not)" + (":" if data_dir else " in a folder DIR; pass --data-dir DIR:"))
    for name, split in missing:
        source = CATALOGUE[name].source
        for file, address in zip(_file_names(source, split), addresses(source, split), strict=True):
            lines.append(f"  {(data_dir or Path('DIR')) / name / file}  from  {address}")
    return "\n".join(lines)


def _is_offline() -> bool:
    return os.environ.get("HF_HUB_OFFLINE", "").lower() in ("1", "on", "true", "yes")


def _download(name: str, split: str) -> None:
    import shutil

    from filelock import FileLock

    if _is_offline():
        raise _DownloadError("HF_HUB_OFFLINE is set")
    source, folder = CATALOGUE[name].source, _cache_folder(name, split)
    names = _file_names(source, split)
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(folder.with_suffix(".lock")):
        if all((folder / file).is_file() for file in names):
            return
        shutil.rmtree(folder, ignore_errors=True)
        with files.atomic(folder) as draft:
            draft.mkdir()
            for file, address in zip(names, addresses(source, split), strict=True):
                _fetch(address, draft / file, f"{name}/{file}")
            _verify(name, split, [draft / file for file in names])


def _connect(address: str) -> Any:
    """A socket's timeout covers neither the name lookup nor the sum over a host's addresses, so a thread waits."""
    from urllib.request import urlopen

    answers: SimpleQueue[Any] = SimpleQueue()

    def ask() -> None:
        try:
            answers.put(urlopen(address, timeout=STALL_SECONDS))
        except Exception as error:
            answers.put(error)

    Thread(target=ask, daemon=True).start()
    try:
        answer = answers.get(timeout=CONNECT_SECONDS)
    except Empty:
        raise _DownloadError(f"no answer within {CONNECT_SECONDS:g} s") from None
    if isinstance(answer, Exception):
        raise _DownloadError(str(answer)) from answer
    return answer


def _fetch(address: str, target: Path, title: str) -> None:
    from http.client import HTTPException

    from tqdm import tqdm

    with _connect(address) as response, target.open("wb") as file:
        size = getattr(response, "length", None)
        with tqdm(desc=title, total=size, unit="B", unit_scale=True, leave=False, disable=None) as progress:
            while True:
                try:
                    block = response.read(1 << 18)
                except (OSError, HTTPException) as error:
                    raise _DownloadError(f"the transfer broke off ({error})") from None
                if not block:
                    break
                progress.update(file.write(block))
        if size and file.tell() < size:
            raise _DownloadError(f"the transfer broke off after {file.tell():,} of {size:,} bytes")


def _verify(name: str, split: str, paths: list[Path]) -> None:
    entry, place = CATALOGUE[name], SPLITS.index(split)
    if entry.source.sha256:
        if (found := sha256(paths[0])) != entry.source.sha256[place]:
            raise _DownloadError(f"the {split} file has SHA-256 {found}, not {entry.source.sha256[place]}")
        return
    try:
        count = sum(1 for _ in read_built_in(entry, paths))
    except InerdError as error:
        raise _DownloadError(f"what came is not the corpus ({error})") from None
    if count != entry.sentences[place]:
        raise _DownloadError(f"the {split} split has {count:,} sentences, not {entry.sentences[place]:,}")
