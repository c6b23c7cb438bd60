"""The `inerd` command. Each subcommand imports its work when it runs, so that help and mistakes answer at once."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from cyclopts import App, ArgumentCollection, Parameter
from cyclopts.config import Dict

from inerd_train.runtime import libraries
from inerd_train.runtime.errors import InerdError
from inerd_train.runtime.settings import (
    DataSettings,
    EvaluateSettings,
    GpuModel,
    Precision,
    PredictSettings,
    Switch,
    TrainSettings,
)
from inerd_train.runtime.stopping import Stopped
from inerd_train.serving.serve_settings import ServeSettings


def _fill_from_recipe(app: App, commands: tuple[str, ...], arguments: ArgumentCollection) -> None:
    """Give the recipe's value to each setting that has no flag."""
    for argument in arguments:
        if argument.name == "--recipe" and argument.tokens:
            from inerd_train.study.recipes import recipe_settings

            recipe = argument.tokens[0].value
            values = recipe_settings(recipe, commands[-1])
            Dict(values, use_commands_as_keys=False, source=f"recipe {recipe}")(app, commands, arguments)


app = App(
    name="inerd",
    help="Train language models to write out named entities, and tag text with them.",
    config=_fill_from_recipe,
    result_action="return_value",
)
check = app.command(App(name="check", help="Try a training job for a few minutes, and say what all of it will cost."))


@app.command
def prepare(settings: DataSettings | None = None) -> None:
    """Download the corpora (by default all eight) and the model, and tokenise. Loads no weights."""
    libraries.require(libraries.TRAINING, "Preparing data")
    from inerd_train.training import commands

    commands.prepare(settings or DataSettings())


@app.command
def coarse_tune(settings: TrainSettings | None = None) -> Path:
    """Train on several corpora at once (by default all eight), so that the model learns to read a type list."""
    libraries.require(libraries.TRAINING, "Training")
    from inerd_train.training import commands

    return commands.train("coarse-tune", settings or TrainSettings()).path


@app.command
def finetune(settings: TrainSettings | None = None) -> Path:
    """Train on a corpus, keep the best model and score it on the test split."""
    libraries.require(libraries.TRAINING, "Training")
    from inerd_train.training import commands

    return commands.train("finetune", settings or TrainSettings()).path


@app.command
def evaluate(settings: EvaluateSettings | None = None) -> Path:
    """Score a model on one, several or all corpora."""
    libraries.require(libraries.TRAINING, "Scoring")
    from inerd_train.training import commands

    return commands.evaluate(settings or EvaluateSettings()).path


def _add_check(command: str) -> None:
    @check.command(name=command, help=f"Check `inerd {command}` with these flags. It leaves no run behind.")
    def check_command(
        settings: TrainSettings | None = None,
        *,
        json: Annotated[Switch, Parameter(help="Print the findings as one JSON object.")] = False,
    ) -> None:
        libraries.require(libraries.TRAINING, "Training")
        from inerd_train.training.check import run_check

        run_check(command, settings or TrainSettings(), json)


_add_check("coarse-tune")
_add_check("finetune")


@app.command
def predict(*files: Annotated[Path, Parameter(name="FILE")], settings: PredictSettings | None = None) -> None:
    """Find the entities in documents. Write JSON Lines, a page, a table or pre-annotations.

    Parameters
    ----------
    files
        Text, JSON Lines, CSV or Parquet files. Default, or -: standard input.
    """
    from inerd_train.serving.tagging import tag_documents

    tag_documents(list(files), settings or PredictSettings())


@app.command
def serve(*, settings: ServeSettings | None = None) -> None:
    """Tag text over HTTP: an API, a page to try it on, and a backend for Label Studio."""
    from inerd_train.serving.server import run_server

    run_server(settings or ServeSettings())


@app.command
def merge(
    model: str,
    output: Path,
    /,
    *,
    base_model: str | None = None,
    precision: Precision | None = None,
    trust_remote_code: Switch = False,
) -> None:
    """Merge a LoRA adapter into its base, and save a plain Hugging Face model.

    Parameters
    ----------
    model
        A run folder, an adapter folder or a Hub id.
    output
        A new folder.
    base_model
        Where the adapter's base model is now.
    precision
        Default: bf16 if the base model is stored in it, else float32.
    trust_remote_code
        Run code from the model's repository.
    """
    from inerd_train.models.source import fetch_model

    if output.exists() and (output.is_file() or any(output.iterdir())):
        raise InerdError(f"{output} exists already. Name a new folder.")
    if not (source := fetch_model(model, base_model, trust_remote_code)).base:
        raise InerdError(f"{model} is a whole model already: there is no adapter to merge.")
    from inerd_train.models.saving import save_merged

    save_merged(source, precision, output)
    print(f"Saved the merged model in {output}.")


@app.command
def report(
    runs: Annotated[list[Path], Parameter(negative="")], /, *, output_dir: Path | None = None, wandb: Switch = False
) -> None:
    """Compare runs with each other and with the paper's tables.

    Parameters
    ----------
    runs
        Run folders, or folders that hold them. Runs that differ in their settings are ranked on validation.
    output_dir
        Also write report.md and report.html here. The page has curves and examples of errors.
    wandb
        Also save a W&B dashboard of these runs.
    """
    libraries.require(libraries.DASHBOARDS if wandb else (), "--wandb")
    from inerd_train.report.publish import publish

    publish(runs, output_dir, wandb)


@app.command
def submit(
    recipe: str,
    /,
    *flags: Annotated[str, Parameter(allow_leading_hyphen=True)],
    output_dir: Path | None = None,
    seeds: Annotated[list[int] | None, Parameter(consume_multiple=True, negative="")] = None,
    sbatch: Annotated[str, Parameter(allow_leading_hyphen=True)] = "",
    check: bool = True,
    local: Switch = False,
    dry_run: Switch = False,
    gpu: GpuModel = "a100-40",
) -> None:
    """Run a recipe's whole study, as Slurm jobs or else on this machine. Run again, it does what is unfinished.

    Parameters
    ----------
    recipe
        A recipe's name or path.
    flags
        Any flags of finetune, such as --model or --data-dir. They win over the recipe in every stage.
    output_dir
        The study's folder. Default: a folder under runs/.
    seeds
        Repeat the study with each of these seeds.
    sbatch
        Flags for sbatch, as in --sbatch="--nodes=4 --time=2:00:00". Sizes leave one-GPU jobs at one GPU.
    check
        Under Slurm, queue `inerd check` first, and start the rest only if it passes.
    local
        Run on this machine even if it has Slurm.
    dry_run
        Print the commands, estimate what each job costs, and do nothing.
    gpu
        The GPU that --dry-run estimates for.
    """
    libraries.require(libraries.TRAINING, "A study")
    from inerd_train.study.planning import plan_study
    from inerd_train.study.submission import Submission

    submission = Submission(plan_study(recipe, flags, output_dir, seeds), sbatch, check, local, dry_run)
    submission.rehearse(gpu) if dry_run else submission.start(main)


@app.command
def init(folder: Path = Path(), /) -> None:
    """Copy the recipes, Slurm scripts and DeepSpeed configs out for editing. Commands run there use the copies.

    Parameters
    ----------
    folder
        Where to put them. Files that are already there stay as they are.
    """
    from inerd_train.runtime.files import copy_out

    copy_out(folder)


def main(arguments: Sequence[str] | None = None) -> None:
    try:
        app(arguments)
    except (InerdError, OSError) as error:
        sys.exit(f"error: {error}")
    except Stopped as stop:
        stop.exit()
    except KeyboardInterrupt:
        sys.exit(130)
