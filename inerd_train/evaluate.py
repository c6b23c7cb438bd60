"""`inerd evaluate`, which also runs as a script under python, deepspeed, torchrun or srun."""

import sys
from pathlib import Path

if not __package__:  # Run as a script: import from the checkout, and let no file here shadow a library.
    sys.path[0] = str(Path(__file__).resolve().parents[1])

from inerd_train.cli import main
from inerd_train.settings import EvaluateSettings


def evaluate(settings: EvaluateSettings | None = None) -> None:
    """Score a model on one, several or all corpora."""
    from inerd_train.training.evaluation_job import evaluate_model

    evaluate_model(settings or EvaluateSettings())


if __name__ == "__main__":
    main(["evaluate", *sys.argv[1:]])
