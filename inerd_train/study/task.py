"""What srun starts on each GPU: an `inerd` command, narrowed to its array task's corpus and ready for the warning."""

import os
import signal
import sys
import threading

HEADER_ARRAY = {"SLURM_ARRAY_TASK_MIN": "0", "SLURM_ARRAY_TASK_MAX": "7", "SLURM_ARRAY_TASK_COUNT": "8"}


def repeat_warning(number: int, frame: object) -> None:
    """Send the warning again until the command handles it. One that never does uses the time to finish."""
    timer = threading.Timer(0.5, os.kill, (os.getpid(), number))
    timer.daemon = True
    timer.start()


def narrowed(command: str, flags: list[str], index: int) -> list[str] | None:
    """The flags for one task of an array over corpora, or None if there are fewer corpora than that."""
    from inerd_train.errors import InerdError
    from inerd_train.flags import from_flags, to_flags
    from inerd_train.recipes import recipe_settings
    from inerd_train.study.each_corpus import each_corpus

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


def run(command: str, flags: list[str]) -> None:
    from inerd_train.cli import main
    from inerd_train.errors import InerdError
    from inerd_train.ranks import say

    index = os.environ.get("SLURM_ARRAY_TASK_ID")
    if index is None or command not in ("finetune", "evaluate"):
        return main([command, *flags])
    try:
        own_flags = narrowed(command, flags, int(index))
    except InerdError as error:
        sys.exit(f"error: {error}")
    if own_flags is None:
        return say(f"No corpus is left for array task {index}.")
    main([command, *own_flags])


if __name__ == "__main__":
    signal.signal(signal.SIGUSR1, repeat_warning)
    try:
        run(sys.argv[1], sys.argv[2:])
    finally:
        # An exiting interpreter would restore the default, which kills.
        signal.signal(signal.SIGUSR1, signal.SIG_IGN)
