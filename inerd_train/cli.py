"""The `inerd` command."""

import sys
from collections.abc import Sequence

from cyclopts import App, ArgumentCollection
from cyclopts.config import Dict

from inerd_train.errors import InerdError

COMMANDS = ("prepare", "coarse-tune", "finetune", "evaluate", "predict", "merge", "report", "submit", "init")


def _fill_from_recipe(app: App, commands: tuple[str, ...], arguments: ArgumentCollection) -> None:
    """Give the recipe's value to each setting that has no flag."""
    for argument in arguments:
        if argument.name == "--recipe" and argument.tokens:
            from inerd_train.recipes import recipe_settings

            recipe = argument.tokens[0].value
            values = recipe_settings(recipe, commands[0])
            Dict(values, use_commands_as_keys=False, source=f"recipe {recipe}")(app, commands, arguments)


def build_app() -> App:
    app = App(
        name="inerd",
        help="Train language models to write out named entities, and tag text with them.",
        config=_fill_from_recipe,
        result_action="return_value",
    )
    for command in COMMANDS:
        module = command.replace("-", "_")
        app.command(f"inerd_train.{module}:{module}", name=command)
    return app


def main(arguments: Sequence[str] | None = None) -> None:
    try:
        build_app()(arguments)
    except (InerdError, OSError) as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
