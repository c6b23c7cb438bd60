"""The libraries that a command needs beyond those for tagging, which an install may have left out."""

import re
import shlex
from importlib.metadata import requires
from importlib.util import find_spec

from inerd_train.runtime.errors import InerdError

TRAINING = ("deepspeed", "datasets", "wandb", "seqeval", "conllu", "requests")
SERVING = ("defusedxml", "fastapi", "uvicorn")
DASHBOARDS = ("wandb", "wandb-workspaces")


def _is_installed(library: str) -> bool:
    # A folder named datasets or wandb in the working directory has a spec too, but no origin.
    return bool((spec := find_spec(library.replace("-", "_"))) and spec.origin)


def require(libraries: tuple[str, ...], purpose: str) -> None:
    """Refuse before anything is downloaded or written, and name the versions to install."""
    if missing := [library for library in libraries if not _is_installed(library)]:
        declared = (requirement.partition(";")[0].strip() for requirement in requires("inerd-train") or [])
        pinned = {re.split(r"[^\w-]", requirement)[0]: requirement for requirement in declared}
        command = shlex.join(["pip", "install", *(pinned.get(library, library) for library in missing)])
        raise InerdError(f"{purpose} needs {', '.join(missing)}, which this install lacks. Run: {command}")
