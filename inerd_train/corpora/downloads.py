"""Fetching corpora once into the cache: the built-in ones from their pinned sources, and datasets of the Hub."""

import os
import re
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from inerd_train.corpora.built_in import read_built_in, sha256
from inerd_train.corpora.catalogue import CATALOGUE, Source
from inerd_train.corpora.folders import SPLITS, split_files, split_named
from inerd_train.runtime import files, ranks
from inerd_train.runtime.errors import InerdError

CONNECT_SECONDS = 8.0
STALL_SECONDS = 30.0
BUSY = (429, 500, 502, 503, 504)
HUB_PREFIX = "hf:"
_SPELLING = re.compile(r"hf:(?P<repository>\w[\w.-]*/\w[\w.-]*)(:(?P<config>[\w.-]+))?(@(?P<revision>[\w./-]+))?")
# The Hub's own conversion, for datasets that have only a loading script, which is never run.
_CONVERTED = "refs/convert/parquet"


class _DownloadError(Exception):
    pass


def _hub() -> str:
    return (os.environ.get("HF_ENDPOINT") or "https://huggingface.co").rstrip("/")


def _check_hub_answers() -> None:
    """The Hub's own client retries for half a minute before it says that there is no network."""
    try:
        if not _is_offline():
            _get(_hub()).close()
    except _DownloadError as error:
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
    for name, split in [(each, split) for each in names for split in CATALOGUE[each].splits]:
        if split in found[name]:
            continue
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
    if _is_offline():
        raise _DownloadError("HF_HUB_OFFLINE is set")
    source = CATALOGUE[name].source
    names = _file_names(source, split)

    def fill(draft: Path) -> None:
        paths = source.paths[SPLITS.index(split)].split()
        for file, path, address in zip(names, paths, addresses(source, split), strict=True):
            if source.host == "hub":
                _fetch_from_hub(source, path, draft / file)
            else:
                _fetch(address, draft / file, f"{name}/{file}")
        _verify(name, split, [draft / file for file in names])

    files.fill_once(_cache_folder(name, split), fill, names)


def _get(address: str) -> Any:
    """A response to stream. A busy or slow server is asked again, and one that cannot be reached is not."""
    import requests

    retries = requests.adapters.Retry(3, connect=0, read=1, status_forcelist=BUSY, backoff_factor=0.5)
    with requests.Session() as session:
        session.mount(address, requests.adapters.HTTPAdapter(max_retries=retries))
        try:
            return session.get(address, stream=True, timeout=(CONNECT_SECONDS, STALL_SECONDS))
        except requests.RequestException as error:
            raise _DownloadError("no answer in time" if "timed out" in str(error) else str(error)) from None


def _fetch(address: str, target: Path, title: str) -> None:
    import requests

    with _get(address) as response, target.open("wb") as file:
        if not response.ok:
            raise _DownloadError(f"the server answered {response.status_code} {response.reason}")
        size = int(response.headers.get("Content-Length", 0)) or None
        with ranks.progress_bar(title, size, "B", leave=False, unit_scale=True) as bar:
            try:
                for block in response.iter_content(1 << 18):
                    bar.update(file.write(block))
            except requests.RequestException:
                raise _DownloadError(f"the transfer broke off after {file.tell():,} bytes") from None


def _fetch_from_hub(source: Source, path: str, target: Path) -> None:
    """The Hub's client sends the user's token, and retries."""
    from huggingface_hub import hf_hub_download

    _get(_hub()).close()  # Without a network, the client would retry for half a minute.
    with tempfile.TemporaryDirectory(dir=target.parent) as cache:
        where: dict[str, Any] = {"repo_type": "dataset", "revision": source.revision, "endpoint": _hub()}
        try:
            Path(hf_hub_download(source.repository, path, cache_dir=cache, **where)).resolve().rename(target)
        except Exception as error:  # It has many ways to say that it got no file.
            raise _DownloadError(" ".join(str(error).split())[:300]) from None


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


def hub_folder(spelling: str, only: str | None = None) -> tuple[Path, str]:
    """A Hub dataset as a folder of Parquet splits, and a name for the corpus. The split `only` becomes train."""
    from urllib.parse import quote

    if not (match := _SPELLING.fullmatch(spelling)):
        raise InerdError(
            f"{spelling!r} is not a Hub dataset. Write hf:owner/name, then :config or @revision if needed."
        )
    folder = (
        files.cache_dir()
        / "corpora"
        / "hub"
        / quote(spelling.removeprefix(HUB_PREFIX) + (f" {only}" if only else ""), safe="")
    )

    def fill(draft: Path) -> None:
        ranks.say(f"Downloading {spelling} to {folder}. Its licence is on its Hub page.")
        splits = _load(spelling, **match.groupdict())
        _save({"train": splits[only]} if only and only in splits else splits, draft, spelling)

    files.fill_once(folder, fill)
    return folder, "-".join(filter(None, [match["repository"].replace("/", "_"), match["config"]]))


def _load(spelling: str, repository: str, config: str | None, revision: str | None) -> Any:
    try:
        _check_hub_answers()
        from datasets import load_dataset

        try:
            return load_dataset(repository, config, revision=revision)
        except RuntimeError as error:
            if revision or "script" not in str(error):
                raise
            return load_dataset(repository, data_dir=converted_config(repository, config), revision=_CONVERTED)
    # The library raises many unrelated kinds for a wrong name, a gated dataset or no network.
    except Exception as error:
        raise InerdError(
            f"could not load {spelling}: {error}\n"
            "Check the name and your access (hf auth login), or save its splits in a folder and give that path."
        ) from None


def converted_config(repository: str, config: str | None) -> str:
    """The conversion has a folder for each config, and loading its top would mix them."""
    from huggingface_hub import list_repo_files

    paths = list_repo_files(repository, repo_type="dataset", revision=_CONVERTED)
    configs = sorted({path.partition("/")[0] for path in paths if path.endswith(".parquet")})
    if (chosen := config or (configs[0] if len(configs) == 1 else "default")) not in configs:
        raise ValueError(f"it has the configs {', '.join(configs)}. Name one, as in hf:{repository}:CONFIG.")
    return chosen


def _save(splits: Any, folder: Path, spelling: str) -> None:
    usual = {name: split for name in splits if (split := split_named(name))}
    if not usual or len(set(usual.values())) < len(usual):
        raise InerdError(
            f"{spelling} has the splits {', '.join(splits)}. "
            "Save those you want in a folder as train, validation and test, and give that path."
        )
    for name, split in usual.items():
        splits[name].to_parquet(folder / f"{split}.parquet")
