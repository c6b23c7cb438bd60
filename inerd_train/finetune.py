"""`inerd finetune`, which also runs as a script under python, deepspeed, torchrun or srun."""

import sys
from pathlib import Path

if not __package__:  # Run as a script: import from the checkout, and let no file here shadow a library.
    sys.path[0] = str(Path(__file__).resolve().parents[1])

from inerd_train.cli import main
from inerd_train.settings import TrainSettings


def finetune(settings: TrainSettings | None = None) -> None:
    """Train on a corpus, keep the best model and score it on the test split."""
    from inerd_train.training.job import train

    train("finetune", settings or TrainSettings())


if __name__ == "__main__":
    main(["finetune", *sys.argv[1:]])
