"""What srun starts on each GPU: an `inerd` command, narrowed to its array task's corpus and ready for the warning."""

import os
import signal
import sys

from inerd_train.runtime import ranks, stopping
from inerd_train.runtime.errors import InerdError

HEADER_ARRAY = {"SLURM_ARRAY_TASK_MIN": "0", "SLURM_ARRAY_TASK_MAX": "7", "SLURM_ARRAY_TASK_COUNT": "8"}


def narrowed(command: str, flags: list[str], index: int) -> list[str] | None:
    """The flags for one task of an array over corpora, or None if there are fewer corpora than that."""
    from inerd_train.runtime.settings import from_flags, to_flags
    from inerd_train.study.planning import each_corpus
    from inerd_train.study.recipes import recipe_settings

    given = from_flags(command, flags)
    settings = (recipe_settings(given["recipe"], command) if "recipe" in given else {}) | given
    corpora = list(each_corpus(settings.get("dataset", [])).items())
    if len(corpora) > 8 and HEADER_ARRAY.items() <= os.environ.items():
        raise InerdError(f"{len(corpora)} corpora need as many tasks. Pass --array=0-{len(corpora) - 1} to sbatch.")
    if index >= len(corpora):
        return None
    folder, corpus = corpora[index]
    if len(corpora) > 1 and "output_dir" in settings:
        given["output_dir"] = settings["output_dir"] / folder
    return to_flags(given | {"dataset": [corpus]})


def own_arguments(command: str, *flags: str) -> list[str]:
    """This task's arguments for `inerd`. A task that is left without a corpus exits."""
    if (index := os.environ.get("SLURM_ARRAY_TASK_ID")) is None or command not in ("finetune", "evaluate"):
        return [command, *flags]
    try:
        own_flags = narrowed(command, list(flags), int(index))
    except InerdError as error:
        sys.exit(f"error: {error}")
    if own_flags is None:
        ranks.say(f"No corpus is left for array task {index}.")
        sys.exit(0)
    return [command, *own_flags]


if __name__ == "__main__":
    stopping.hold_warning()
    from inerd_train.cli import main

    try:
        main(own_arguments(*sys.argv[1:]))
    finally:
        # An exiting interpreter would restore the default, which kills.
        signal.signal(signal.SIGUSR1, signal.SIG_IGN)
