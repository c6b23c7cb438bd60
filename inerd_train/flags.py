"""Settings as command-line flags and back, through the commands' own parser."""

from collections.abc import Iterable, Mapping
from dataclasses import fields
from typing import Any

from cyclopts import App, ArgumentCollection, CycloptsError

from inerd_train.errors import InerdError
from inerd_train.settings import DataSettings, EvaluateSettings, TrainSettings

SETTINGS: dict[str, type[DataSettings]] = {
    "prepare": DataSettings,
    "coarse-tune": TrainSettings,
    "finetune": TrainSettings,
    "evaluate": EvaluateSettings,
}


def known_to(command: str, values: Mapping[str, Any]) -> dict[str, Any]:
    """The values for which the command has a setting."""
    names = {field.name for field in fields(SETTINGS[command])}
    return {name: value for name, value in values.items() if name in names}


def to_flags(values: Mapping[str, Any]) -> list[str]:
    """Each value is joined to its flag, so that one that starts with a hyphen stays a value."""
    flags = []
    for name, value in values.items():
        for one in value if isinstance(value, list) else [value]:
            if one is not None:
                flags.append(f"--{name.replace('_', '-')}={str(one).lower() if isinstance(one, bool) else one}")
    return flags


def from_flags(command: str, flags: Iterable[str]) -> dict[str, Any]:
    """The settings that the flags give, checked and converted. Defaults and environment variables are left out."""
    given: set[str] = set()

    def note_given(app: App, commands: tuple[str, ...], arguments: ArgumentCollection) -> None:
        given.update(argument.keys[0] for argument in arguments if any(t.source == "cli" for t in argument.tokens))

    def receive(settings: Any = None) -> None: ...

    receive.__annotations__["settings"] = SETTINGS[command] | None
    app = App(default_command=receive, config=note_given, help_flags=[], version_flags=[])
    try:
        _, bound, _ = app.parse_args(list(flags), print_error=False, exit_on_error=False)
    except CycloptsError as error:
        raise InerdError(str(error)) from None
    return {name: value for name, value in vars(bound.arguments["settings"]).items() if name in given} if given else {}
