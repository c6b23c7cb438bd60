"""Checkpoints that open on any number of ranks and under any ZeRO stage, and the best model so far.

A checkpoint holds each trainable parameter's whole float32 weight and moments, in safetensors files that the ranks
take turns to write. The schedule, the position in the data and the random state all follow from the seed and step.
"""

import json
import re
import shutil
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path

import torch
from deepspeed import utils as zero
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor
from torch.nn import Parameter

from inerd_train.models.sharding import whole_shape
from inerd_train.runs.folder import RunFolder
from inerd_train.runtime import ranks
from inerd_train.runtime.errors import InerdError
from inerd_train.runtime.files import atomic, flush_to_disk, share_like_folder, write_text
from inerd_train.training.engine import Engine
from inerd_train.training.optimizer import STATE, UnshardedAdamW

FORMAT_VERSION = 1
_OWN_NAME = re.compile(r"\.?(step|best)-\d{9}")
FILE_PARAMETERS = 2**27  # 1.5 GiB, which a rank holds in RAM while it writes.


@dataclass
class Position:
    """How far a run has come."""

    step: int = 0
    seconds: float = 0.0
    validated_step: int = 0
    best_step: int = 0
    best_f1: float = -1.0
    validations_since_best: int = 0
    history_bytes: int = 0
    trained: bool = False
    """Only the final scoring is left, so the checkpoint has no tensors."""


class Checkpoints:
    def __init__(self, run: RunFolder, keep: int) -> None:
        self._run = run
        self._folder = run.checkpoints
        self._keep = keep

    def _saved(self) -> list[Path]:
        return sorted(self._folder.glob("step-*"))

    def _path(self, position: Position) -> Path:
        # A run that stops during a validation and again after it saves two positions at one step.
        validated = position.validated_step == position.step
        return self._folder / f"step-{position.step:09}{'-validated' * validated}{'-last' * position.trained}"

    def best(self, position: Position) -> Path:
        return self._folder / f"best-{position.best_step:09}"

    def size(self, position: Position) -> int:
        return sum(path.stat().st_size for path in self._path(position).iterdir())

    def rewind(self) -> Position:
        """On the main rank: put the run folder back as it was at the newest checkpoint."""
        saved = self._saved()
        for path in (damaged := [path for path in saved if not _read_position(path)]):
            if damaged == saved:
                raise InerdError(f"{path} is damaged, and there is no other checkpoint. Delete it to train anew.")
            ranks.say(f"{path} is damaged, and is set aside.")
            path.rename(path.with_name(f"damaged-{path.name}-{time.time_ns()}"))
        position = next(filter(None, map(_read_position, reversed(self._saved()))), Position())
        self._folder.mkdir(exist_ok=True)
        self._run.rewind_history(position.history_bytes)
        self._tidy(position)
        return position

    def handed_over(self) -> bool:
        """Whether the best model is in its final place, where a link stands until then."""
        return self._run.model.is_dir() and not self._run.model.is_symlink()

    def restore(self, engine: Engine, position: Position) -> None:
        """All ranks must call this."""
        if not position.step:
            return
        path = self._path(position)
        try:
            with ExitStack() as stack:
                files = [stack.enter_context(safe_open(file, "pt")) for file in path.glob("*.safetensors")]
                home = {key: file for file in files for key in file.keys()}  # noqa: SIM118
                _restore_state(engine, position.step, lambda name, kind: home[key := f"{name}:{kind}"].get_tensor(key))
        except (SafetensorError, KeyError) as error:
            raise InerdError(f"{path} is damaged ({error}). Delete it to resume from the one before.") from error

    def save(self, engine: Engine, position: Position) -> None:
        """All ranks must call this."""
        target = self._path(position)
        if not position.step or ranks.on_main(target.exists):
            return
        draft = self._folder / f".{target.name}.tmp"
        with self._undone_on_error(draft, "a checkpoint"):
            ranks.on_main(draft.mkdir)
            if not position.trained:
                _write_tensors(engine, draft)
            ranks.on_main(lambda: self._publish(draft, target, position))

    def _publish(self, draft: Path, target: Path, position: Position) -> None:
        flush_to_disk(self._run.history)
        position.history_bytes = self._run.history.stat().st_size
        write_text(draft / "position.json", json.dumps({"format_version": FORMAT_VERSION, **asdict(position)}))
        draft.rename(target)
        flush_to_disk(self._folder)
        self._tidy(position)

    @contextmanager
    def new_best(self, position: Position) -> Iterator[Path]:
        """On the main rank: yields a folder for the model and its predictions. `model` links to it afterwards."""
        with self._undone_on_error(None, "the best model"), atomic(self.best(position)) as draft:
            yield draft
        self._tidy(position)

    @contextmanager
    def _undone_on_error(self, draft: Path | None, what: str) -> Iterator[None]:
        try:
            yield
        except (InerdError, OSError) as error:
            if draft and ranks.is_main():
                shutil.rmtree(draft, ignore_errors=True)
            raise InerdError(
                f"Could not save {what} in {self._folder}: {error}. Earlier checkpoints are intact. "
                "Free some space if the disk is full, then run the same command to resume."
            ) from error

    def _tidy(self, position: Position) -> None:
        """Link `model` to the best one, and keep only the newest checkpoints and the best models that they know."""
        if position.best_step:
            link = self._run.path / ".model.tmp"
            link.unlink(missing_ok=True)
            link.symlink_to(self.best(position).relative_to(self._run.path) / "model")
            link.replace(self._run.model)
        else:
            self._run.model.unlink(missing_ok=True)
        kept = self._saved()[-self._keep :]
        kept += [self.best(each) for each in (position, *map(_read_position, kept)) if each]
        self.clear(kept)

    def clear(self, kept: Collection[Path] = ()) -> None:
        """On the main rank: delete checkpoints, best models and their drafts, and nothing else."""
        for path in sorted(self._folder.iterdir()):
            if _OWN_NAME.match(path.name) and path not in kept:
                # Renamed first, so that a kill cannot leave half a checkpoint under a good name.
                shutil.rmtree(path if path.name.startswith(".") else path.rename(path.with_name(f".{path.name}.old")))

    def hand_over(self, position: Position) -> None:
        """On the main rank: move the best model and its predictions to their final places."""
        best = self.best(position)
        shutil.copytree(best / "predictions", self._run.predictions / "validation", dirs_exist_ok=True)
        self._run.model.unlink()
        (best / "model").rename(self._run.model)


def _read_position(checkpoint: Path) -> Position | None:
    """None if the file is damaged."""
    try:
        content = json.loads((checkpoint / "position.json").read_text())
        if (version := content.pop("format_version")) != FORMAT_VERSION:
            raise InerdError(f"{checkpoint} has format version {version}. Upgrade inerd-train to resume from it.")
        return Position(**content)
    except (FileNotFoundError, ValueError, KeyError, TypeError, AttributeError):
        return None


def _write_tensors(engine: Engine, folder: Path) -> None:
    sizes = {name: whole_shape(each).numel() for name, each in engine.trainable.items()}
    limit = min(FILE_PARAMETERS, sum(sizes.values()) // ranks.world_size())
    files: list[list[str]] = [[]]
    for name in sizes:
        if sum(map(sizes.__getitem__, files[-1])) >= limit:
            files.append([])
        files[-1].append(name)

    for first in range(0, len(files), ranks.world_size()):
        own: dict[str, Tensor] = {}
        for writer, names in enumerate(files[first : first + ranks.world_size()]):
            for name in names:
                for kind in STATE:
                    whole = _read_state(engine, engine.trainable[name], kind)
                    if writer == ranks.rank():
                        own[f"{name}:{kind}"] = whole.cpu()
        ranks.together(partial(_write_file, own, folder / f"{first + ranks.rank():05}.safetensors"))


def _write_file(tensors: dict[str, Tensor], path: Path) -> None:
    if tensors:
        try:
            save_file(tensors, path)
            share_like_folder(path)
        except SafetensorError as error:
            raise OSError(str(error)) from error
        flush_to_disk(path)


def _read_state(engine: Engine, parameter: Parameter, kind: str) -> Tensor:
    """A parameter's whole float32 weight or moment, however ZeRO has spread it. All ranks must call this."""
    if not engine.zero_stage:
        return engine.optimizer.state[parameter][kind]
    if kind == "weight":
        return zero.safe_get_full_fp32_param(parameter)
    return zero.safe_get_full_optimizer_state(parameter, kind)


@torch.no_grad()
def _write_state(engine: Engine, parameter: Parameter, kind: str, value: Tensor) -> None:
    if not engine.zero_stage:
        engine.optimizer.state[parameter][kind].copy_(value)
        return
    set_weight, set_moment = zero.safe_set_full_fp32_param, zero.safe_set_full_optimizer_state
    if engine.zero_stage == 3:
        # Those two fail on a size that the ranks do not divide, so cut and pad this rank's part here.
        set_weight, set_moment = zero.safe_set_local_fp32_param, zero.safe_set_local_optimizer_state
        size = parameter.ds_tensor.ds_numel  # type: ignore[attr-defined]
        part = value.flatten()[ranks.rank() * size :][:size]
        value = torch.cat([part, part.new_zeros(size - len(part))])
    set_weight(parameter, value) if kind == "weight" else set_moment(parameter, value, kind)


def _restore_state(engine: Engine, steps: int, saved: Callable[[str, str], Tensor]) -> None:
    """`saved` gives the tensor for a parameter's name and a kind of state."""
    for kind in STATE:
        for name, parameter in engine.trainable.items():
            _write_state(engine, parameter, kind, saved(name, kind))
        if kind == "weight":
            # An empty step passes the master weights on to the model, and makes AdamW create its moments.
            engine.step([None], learning_rate=0.0)
    if isinstance(engine.optimizer, UnshardedAdamW):
        engine.optimizer.steps = steps
    else:
        for state in engine.optimizer.state.values():
            state["step"].fill_(steps)
