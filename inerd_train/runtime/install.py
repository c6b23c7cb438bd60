"""The libraries that the install for tagging leaves out."""

from importlib.util import find_spec

from inerd_train.runtime.errors import InerdError

TRAINING_LIBRARIES = ("deepspeed", "datasets", "wandb", "seqeval", "conllu", "requests")


def not_installed(library: str) -> InerdError:
    return InerdError(f"this needs {library}, which an install for tagging lacks. Install again without --no-deps.")


def require_training_libraries() -> None:
    """Refuse before a model is downloaded or a run folder is made."""
    if missing := [name for name in TRAINING_LIBRARIES if not find_spec(name)]:
        raise not_installed(missing[0])
