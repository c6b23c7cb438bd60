"""A dataset of the Hugging Face Hub, fetched once and kept as a folder of Parquet splits."""

import re
from pathlib import Path
from typing import Any

from inerd_train import files, ranks
from inerd_train.corpora.downloads import check_hub_answers
from inerd_train.corpora.folders import split_named
from inerd_train.errors import InerdError

PREFIX = "hf:"
_SPELLING = re.compile(r"hf:(?P<repository>\w[\w.-]*/\w[\w.-]*)(:(?P<config>[\w.-]+))?(@(?P<revision>[\w./-]+))?")
# The Hub's own conversion, for datasets that have only a loading script, which is never run.
_CONVERTED = "refs/convert/parquet"


def hub_folder(spelling: str) -> tuple[Path, str]:
    """The dataset's folder, and a name for the corpus."""
    from urllib.parse import quote

    from filelock import FileLock

    if not (match := _SPELLING.fullmatch(spelling)):
        raise InerdError(
            f"{spelling!r} is not a Hub dataset. Write hf:owner/name, then :config or @revision if needed."
        )
    folder = files.cache_dir() / "corpora" / "hub" / quote(spelling.removeprefix(PREFIX), safe="")
    if not folder.is_dir():
        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{folder}.lock"):
            if not folder.is_dir():
                ranks.say(f"Downloading {spelling} to {folder}. Its licence is on its Hub page.")
                _save(_load(spelling, **match.groupdict()), folder, spelling)
    return folder, "-".join(filter(None, [match["repository"].replace("/", "_"), match["config"]]))


def _load(spelling: str, repository: str, config: str | None, revision: str | None) -> Any:
    try:
        check_hub_answers()
        from datasets import load_dataset

        try:
            return load_dataset(repository, config, revision=revision)
        except RuntimeError as error:
            if revision or "script" not in str(error):
                raise
            return load_dataset(repository, data_dir=config, revision=_CONVERTED)
    # The library raises many unrelated kinds for a wrong name, a gated dataset or no network.
    except Exception as error:
        raise InerdError(
            f"could not load {spelling}: {error}\n"
            "Check the name and your access (hf auth login), or save its splits in a folder and give that path."
        ) from None


def _save(splits: Any, folder: Path, spelling: str) -> None:
    usual = {name: split for name in splits if (split := split_named(name))}
    if not usual or len(set(usual.values())) < len(usual):
        raise InerdError(
            f"{spelling} has the splits {', '.join(splits)}. "
            "Save those you want in a folder as train, validation and test, and give that path."
        )
    with files.atomic(folder) as draft:
        draft.mkdir()
        for name, split in usual.items():
            splits[name].to_parquet(draft / f"{split}.parquet")
