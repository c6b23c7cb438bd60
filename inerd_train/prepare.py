"""`inerd prepare`, which also runs as a script under python, deepspeed, torchrun or srun."""

import sys
from pathlib import Path

if not __package__:  # Run as a script: import from the checkout, and let no file here shadow a library.
    sys.path[0] = str(Path(__file__).resolve().parents[1])

from inerd_train.cli import main
from inerd_train.settings import DataSettings


def prepare(settings: DataSettings | None = None) -> None:
    """Download the corpora (by default all eight) and the model, and tokenise. Loads no weights."""
    from inerd_train.training.inputs import prepare_inputs

    prepare_inputs(settings or DataSettings())


if __name__ == "__main__":
    main(["prepare", *sys.argv[1:]])
