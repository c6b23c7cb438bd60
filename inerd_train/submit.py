"""`inerd submit`."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from inerd_train.settings import Switch


def submit(
    recipe: str,
    /,
    *flags: Annotated[str, Parameter(allow_leading_hyphen=True)],
    output_dir: Path | None = None,
    seeds: Annotated[list[int] | None, Parameter(consume_multiple=True, negative="")] = None,
    sbatch: Annotated[str, Parameter(allow_leading_hyphen=True)] = "",
    local: Switch = False,
    dry_run: Switch = False,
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
        Flags for every sbatch call, as in --sbatch="--nodes=1 --time=2:00:00". They win over the recipe.
    local
        Run on this machine even if it has Slurm.
    dry_run
        Print the commands and do nothing.
    """
    from inerd_train.study.plan import plan_study
    from inerd_train.study.submission import submit_study

    submit_study(plan_study(recipe, flags, output_dir, seeds), sbatch, local, dry_run)
