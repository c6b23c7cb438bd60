"""Finding a model's files, on disk or on the Hub, without loading them."""

import hashlib
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any

from safetensors import SafetensorError

from inerd_train.models.record import RECORD_FILE, ModelRecord
from inerd_train.runtime import ranks
from inerd_train.runtime.errors import InerdError
from inerd_train.runtime.settings import READY
from inerd_train.sequences.vocabulary import Vocabulary

READY_FOLDER = Path(__file__).with_name(READY)
ADAPTER_WEIGHTS = "adapter_model.safetensors"
_WEIGHTS = (ADAPTER_WEIGHTS, "model.safetensors", "pytorch_model.bin")
_CONFIGS = ("config.json", "adapter_config.json")
_TOKENIZER_FILES = ("tokenizer.json", "tokenizer.model", "vocab.json")
_HUB_ID = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?")
_SAMPLES, _SAMPLE_BYTES = 256, 4096


@dataclass(frozen=True)
class ModelSource:
    """Where a model's files are, and how they may be loaded."""

    name: str
    """A Hub id or an absolute path."""
    folder: Path
    revision: str | None
    record: ModelRecord
    base: "ModelSource | None"
    """Set for an adapter."""
    trust_remote_code: bool

    @property
    def whole(self) -> "ModelSource":
        """The source of the full weights."""
        return self.base or self

    def fingerprint(self) -> str:
        """A hash of the weights, wherever they lie. It samples the files, since reading 26 GB would take minutes."""
        digest = hashlib.sha256(self.base.fingerprint().encode() if self.base else b"")
        for path in weight_files(self.folder):
            size = path.stat().st_size
            with path.open("rb") as file:
                for offset in range(0, size, max(size // _SAMPLES, _SAMPLE_BYTES)):
                    file.seek(offset)
                    digest.update(file.read(_SAMPLE_BYTES))
        return digest.hexdigest()[:16]

    def load(self, auto_class: Any, **options: Any) -> Any:
        """Call one of transformers' loaders on this folder. Remote code runs only if the user has allowed it."""
        with self.loading_errors():
            return auto_class.from_pretrained(self.folder, trust_remote_code=self.trust_remote_code, **options)

    @contextmanager
    def loading_errors(self) -> Iterator[None]:
        try:
            yield
        except (ValueError, KeyError, ImportError, SafetensorError) as error:
            if "trust_remote_code" in str(error) and not self.trust_remote_code:
                cause = "needs code from its own repository. If you trust it, pass --trust-remote-code."
            else:
                cause = f"does not load as a causal language model: {str(error).strip().splitlines()[0]}"
            raise InerdError(f"{self.name} {cause}") from error

    @cached_property
    def vocabulary(self) -> Vocabulary:
        from transformers import AutoTokenizer

        return Vocabulary(self._with_tokenizer.load(AutoTokenizer))

    @property
    def _with_tokenizer(self) -> "ModelSource":
        """An adapter may leave the tokenizer to its base."""
        return self if _has_tokenizer(self.folder) else self.whole

    @cached_property
    def tokenizer_fingerprint(self) -> str:
        if self._with_tokenizer is not self:
            return self.whole.tokenizer_fingerprint
        # transformers rebuilds a tokenizer from its files in a way that depends on the model's family.
        config = self.folder / "config.json"
        family = re.findall(r'"model_type":\s*"(.*?)"', config.read_text()) if config.exists() else []
        digest = hashlib.sha256(f"{version('transformers')} {family}".encode())
        for name in (*_TOKENIZER_FILES, "merges.txt", "tokenizer_config.json", "special_tokens_map.json"):
            if (self.folder / name).exists():
                digest.update((self.folder / name).read_bytes())
        return digest.hexdigest()[:16]


def fetch_model(
    name: str | Path,
    base_model: str | None = None,
    trust_remote_code: bool = False,
    revision: str | None = None,
    needed_by: str | None = None,
) -> ModelSource:
    """Resolve a run folder, a model folder or a Hub id. A model in the Hub's cache needs no network."""
    if name == READY:
        if Path(READY).exists():
            ranks.say(f"{READY} is the package's own model. For your folder of that name, write ./{READY}")
        folder, revision = READY_FOLDER, None
    elif (path := Path(name).expanduser()).exists():
        folder, revision = _model_folder(path.resolve()), None
        name = str(folder)
    elif isinstance(name, str) and is_hub_id(name):
        folder = cached_folder(name, revision) or _download(name, revision, needed_by)
        revision = folder.name
    else:
        raise InerdError(f"There is no model folder or run folder at {name}.")

    record = ModelRecord.read(folder) if (folder / RECORD_FILE).exists() else ModelRecord(origin=name)
    base = None
    if (folder / ADAPTER_WEIGHTS).exists():
        base = replace(_adapter_base(name, record, base_model), trust_remote_code=trust_remote_code)
    return ModelSource(str(name), folder, revision, record, base, trust_remote_code)


def is_hub_id(name: str) -> bool:
    """`runs/typo` is spelled like one, and should not wait for the network."""
    path = Path(name)
    among_runs = path.parent.name == "runs" or (path.parent.name and any(path.parent.glob("*/status.json")))
    return name != READY and bool(_HUB_ID.fullmatch(name)) and not path.exists() and not among_runs


def _model_folder(path: Path) -> Path:
    if (path / "config.yaml").exists() and not weight_files(path):
        if not (path / "model").exists():
            raise InerdError(f"The run in {path} has no model. Training saves one at its first validation.")
        path = path / "model"
    if not _is_complete(path):
        raise InerdError(f"{path} is neither a run folder nor a model folder with a config, weights and a tokenizer.")
    return path


def _adapter_base(name: str, record: ModelRecord, relocated: str | None) -> ModelSource:
    if record.base is None:
        raise InerdError(f"{name} is an adapter from another program. Merge it into its base model with PEFT first.")
    if relocated:
        base = fetch_model(relocated)
        if base.base:
            raise InerdError(f"--base-model must be a whole model, and {relocated} is an adapter.")
        return base
    advice = "Say where that model is now with --base-model."
    try:
        base = fetch_model(record.base.name, revision=record.base.revision, needed_by=name)
    except InerdError as error:
        raise InerdError(f"The base model of the adapter {name} is missing. {error} {advice}") from error
    if base.fingerprint() != record.base.fingerprint:
        raise InerdError(f"{base.name} no longer holds the weights that the adapter {name} was trained on. {advice}")
    return base


def weight_files(folder: Path) -> list[Path]:
    for name in _WEIGHTS:
        if (folder / name).exists():
            return [folder / name]
        if (index := folder / f"{name}.index.json").exists():
            return [folder / shard for shard in sorted(set(json.loads(index.read_text())["weight_map"].values()))]
    return []


def _has_tokenizer(folder: Path) -> bool:
    return any((folder / name).exists() for name in _TOKENIZER_FILES)


def _is_complete(folder: Path) -> bool:
    weights = weight_files(folder)
    return (
        bool(weights)
        and all(path.exists() for path in weights)
        and any((folder / name).exists() for name in _CONFIGS)
        and (_has_tokenizer(folder) or weights[0].name == ADAPTER_WEIGHTS)
    )


@contextmanager
def hub_errors(name: str, needed_by: str | None = None) -> Iterator[None]:
    """Turn the Hub client's failures into messages with a remedy. Preparing an adapter gets its revision of a base."""
    from huggingface_hub.errors import GatedRepoError, RepositoryNotFoundError

    try:
        yield
    except GatedRepoError as error:
        raise InerdError(
            f"{name} is gated. Ask for access at https://huggingface.co/{name}, "
            "then run `hf auth login` or set HF_TOKEN."
        ) from error
    except RepositoryNotFoundError as error:
        raise InerdError(f"{name} is neither a folder nor a model on the Hub that you can read.") from error
    except Exception as error:  # The Hub's client has many ways to say that it got no answer.
        raise InerdError(
            f"{name} is not a folder, is not in the Hub's cache, and could not be downloaded ({error}). "
            f"Run `inerd prepare --model {needed_by or name}` on a machine that has a network and shares HF_HOME."
        ) from error


def cached_folder(name: str, revision: str | None = None) -> Path | None:
    """A Hub model's folder in the cache, if all its files are there."""
    from huggingface_hub import try_to_load_from_cache

    configs = (try_to_load_from_cache(name, config, revision=revision) for config in _CONFIGS)
    return next(filter(_is_complete, (Path(each).parent for each in configs if isinstance(each, str))), None)


def _download(name: str, revision: str | None, needed_by: str | None) -> Path:
    from huggingface_hub import HfApi, snapshot_download

    with hub_errors(name, needed_by):
        files = [file.rfilename for file in HfApi().model_info(name, revision=revision, timeout=20).siblings or []]
        weights = (
            ".safetensors" if any(re.fullmatch(r"(adapter_)?model[^/]*\.safetensors", f) for f in files) else ".bin"
        )
        wanted = [
            file
            for file in files
            if "/" not in file
            and file.endswith((weights, ".json", ".txt", ".model", ".py"))
            and not file.startswith("consolidated")  # The same weights again, for another library.
        ]
        folder = Path(snapshot_download(name, revision=revision, allow_patterns=wanted))
    if not _is_complete(folder):
        raise InerdError(f"{name} on the Hub lacks a config, weights or a tokenizer.")
    return folder
