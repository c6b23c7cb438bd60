"""Training and evaluation as Python calls. Their keywords are the commands' flags, with underscores for hyphens."""

import os
import threading
import traceback
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, fields
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from inerd_train.runtime.errors import InerdError

__all__ = ["RunResult", "coarse_tune", "evaluate", "finetune"]

# Runs share torch's random numbers, the process group and the device.
_ONE_AT_A_TIME = threading.RLock()


@dataclass(frozen=True)
class RunResult:
    folder: Path
    """The run folder. After training, it serves as the `model` of another call and for `Tagger.from_pretrained`."""
    scores: dict[str, dict[str, Any]]
    """The content of metrics.json: for each corpus its `split`, `f1`, `precision`, `recall`, `per_type` and more."""

    def __repr__(self) -> str:
        figures = ", ".join(f"{name} {each['split']} F1 {each['f1']:.2f}" for name, each in self.scores.items())
        return f"<RunResult {self.folder}: {figures}>"


def finetune(**flags: Any) -> RunResult:
    """Train on a corpus, keep the best model and score it, as `inerd finetune` does."""
    return _call("finetune", flags)


def coarse_tune(**flags: Any) -> RunResult:
    """Train on several corpora at once, so that the model learns to read a type list, as `inerd coarse-tune` does."""
    return _call("coarse-tune", flags)


def evaluate(**flags: Any) -> RunResult:
    """Score a model on one or more corpora, as `inerd evaluate` does."""
    return _call("evaluate", flags)


def _call(command: str, flags: dict[str, Any]) -> RunResult:
    from inerd_train.runtime import device, ranks, stopping

    try:
        run = _parsed(command, flags)
        from inerd_train.runs.folder import RunFolder

        with _ONE_AT_A_TIME, stopping.borrowed_signals(), device.borrowed():
            try:
                folder = run()
            except BaseException as error:
                _let_go(error)
                raise
            return RunResult(folder.absolute(), ranks.on_main(RunFolder(folder).read_metrics))
    except OSError as error:
        raise InerdError(str(error)) from error


def _parsed(command: str, flags: dict[str, Any]) -> Callable[[], Path]:
    """The command with its settings, read by the command line's own parser."""
    from cyclopts import CycloptsError

    from inerd_train.cli import app
    from inerd_train.runtime.settings import SETTINGS, to_flags

    known = [each.name for each in fields(SETTINGS[command])]
    for name in flags.keys() - known:
        remedy = "".join(f" Did you mean {close}?" for close in get_close_matches(name, known, n=1))
        raise InerdError(f"{command.replace('-', '_')}() has no keyword {name!r}.{remedy}")
    words = to_flags({name: _flag_value(name, value) for name, value in flags.items()})
    try:
        function, bound, _ = app.parse_args([command, *words], print_error=False, exit_on_error=False)
    except CycloptsError as error:
        raise InerdError(str(error)) from None
    return lambda: function(*bound.args, **bound.kwargs)


def _flag_value(name: str, value: Any) -> Any:
    if isinstance(value, os.PathLike):
        # Path("./sample") drops the dot that tells it from the built-in corpus, and so does Path("./ready").
        return Path(value).expanduser().absolute() if name in ("dataset", "model") else os.fspath(value)
    if isinstance(value, str) or not isinstance(value, Iterable):
        return value
    if isinstance(value, list | tuple) and value and all(isinstance(one, str | os.PathLike) for one in value):
        return [_flag_value(name, one) for one in value]
    if name == "dataset":
        raise InerdError("dataset takes a corpus's name, a path, or a list of those. Save data in memory to a file.")
    wanted = "a file's path" if isinstance(value, Mapping) else "one value"
    raise InerdError(f"{name} takes {wanted}, not a {type(value).__name__}.")


def _let_go(error: BaseException) -> None:
    """A notebook keeps the last error, whose frames would keep the model and its optimizer in memory."""
    from inerd_train.runtime import device

    cause: BaseException | None = error
    while cause:
        traceback.clear_frames(cause.__traceback__)
        cause = cause.__context__
    device.release_memory()
