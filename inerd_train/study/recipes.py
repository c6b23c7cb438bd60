"""Recipes: small YAML files of settings that inherit from each other. docs/study.md describes the format."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field, fields
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import yaml

from inerd_train.runtime.errors import InerdError
from inerd_train.runtime.files import shipped
from inerd_train.runtime.settings import LOGISTICS, SETTINGS, from_flags, known_to, to_flags
from inerd_train.study.sweeps import Axis, Choice

STAGES = ("coarse-tune", "evaluate", "finetune")
STUDY_KEYS = ("stages", "seeds", "ablation", "parts", "sbatch", "sweep")
MOST_VALUES = 100
_NOT_SWEPT = {
    "seed": "List seeds under `seeds`.",
    "dataset": "A study fine-tunes on each corpus of `dataset`. For several mixtures, use `parts`.",
    "split": "Every training run is scored on validation too.",
    **dict.fromkeys(LOGISTICS, "It says where or how fast a run goes, so all its values make the same run."),
}


@dataclass(frozen=True)
class Recipe:
    """A recipe with all that it inherits. A value of None takes back an inherited one."""

    settings: dict[str, dict[str, Any]] = field(default_factory=dict)  # by command
    sbatch: dict[str, dict[str, Any]] = field(default_factory=dict)  # by stage
    study: dict[str, list[Any]] = field(default_factory=dict)  # stages, seeds, ablation, parts
    sweep: tuple[Axis, ...] = ()

    def under(self, other: "Recipe") -> "Recipe":
        """This recipe with another laid over it. What the other sets or sweeps, this one sweeps no longer."""
        taken = {(stage, name) for stage in STAGES for name in other.settings.get(stage, {})}
        taken |= {(stage, axis.setting) for axis in other.sweep for stage in axis.stages}
        kept = (
            axis._replace(stages=tuple(stage for stage in axis.stages if (stage, axis.setting) not in taken))
            for axis in self.sweep
        )
        return Recipe(
            {command: self.settings.get(command, {}) | other.settings.get(command, {}) for command in SETTINGS},
            {stage: self.sbatch.get(stage, {}) | other.sbatch.get(stage, {}) for stage in STAGES},
            self.study | other.study,
            (*(axis for axis in kept if axis.stages), *other.sweep),
        )

    def at(self, choices: Iterable[Choice]) -> "Recipe":
        """With one value for each swept setting."""
        settings = {command: dict(values) for command, values in self.settings.items()}
        for axis, value in choices:
            for stage in axis.stages:
                settings[stage][axis.setting] = value
        return Recipe(settings, self.sbatch, self.study)

    def values(self, command: str) -> dict[str, Any]:
        return {name: value for name, value in self.settings.get(command, {}).items() if value is not None}


def recipe_settings(name_or_path: str, command: str) -> dict[str, Any]:
    """What a recipe sets for one command."""
    return load_recipe(find_recipe(name_or_path)).values(command)


def find_recipe(name_or_path: str, child: Path | None = None) -> Path:
    """A recipe that another one names is looked for beside it first."""
    folder = shipped("launch/recipes")
    given = Path(name_or_path).expanduser()
    places = [child.parent / given, child.parent / f"{given}.yaml"] if child else [given]
    for path in [*places, folder / f"{given}.yaml"]:
        # A user's paper.yaml may extend the shipped recipe of that name.
        if path.is_file() and path.resolve() != child:
            return path.resolve()
    names = ", ".join(sorted(path.stem for path in folder.glob("*.yaml")))
    named_by = f", which {child} names" if child else ""
    raise InerdError(f"There is no recipe {name_or_path!r}{named_by}. Give a YAML file's path or one of: {names}.")


def load_recipe(path: Path, children: tuple[Path, ...] = ()) -> Recipe:
    if path in children:
        raise InerdError(f"Recipes extend each other in a circle: {' -> '.join(map(str, (*children, path)))}.")
    try:
        with path.open("rb") as file:
            document = _mapping(yaml.load(file, _Loader), "the file")
        parents = [find_recipe(str(name), path) for name in _listed(document.pop("extends", None))]
        own = _parse(document, path)
    except (InerdError, yaml.YAMLError) as error:
        raise InerdError(f"Recipe {path}: {error}") from None
    recipe = Recipe()
    for parent in parents:
        recipe = recipe.under(load_recipe(parent, (*children, path)))
    return recipe.under(own)


class _Loader(yaml.BaseLoader):
    """Leaves values as text for the flags' parser (YAML would read 12:00:00 as 43200), and refuses repeated keys."""

    def construct_scalar(self, node: Any) -> Any:
        return None if node.style is None and node.value in ("", "~", "null") else node.value

    def construct_mapping(self, node: Any, deep: bool = False) -> dict[Any, Any]:
        mapping: dict[str, Any] = {}
        for key, value in node.value:
            name = str(key.value).replace("_", "-")
            if name in mapping:
                raise InerdError(f"line {key.start_mark.line + 1} sets {name!r} a second time. Keep one of the two.")
            mapping[name] = self.construct_object(value, deep)
        return mapping


def _parse(document: dict[str, Any], path: Path) -> Recipe:
    _refuse_unknown(document, [*_keys(*STAGES), *STAGES, "study", "extends"], "at the top")
    study = _mapping(document.pop("study", None), "study")
    sections = {stage: _mapping(document.pop(stage, None), stage) for stage in STAGES}
    for stage, section in sections.items():
        _refuse_unknown(section, _keys(stage), f"under {stage}")
    # Preparing serves the first stage.
    sections["prepare"] = sections["coarse-tune"]
    settings = {command: _checked(command, document) | _checked(command, sections[command]) for command in SETTINGS}

    _refuse_unknown(study, STUDY_KEYS, "under study")
    resources = _mapping(study.pop("sbatch", None), "sbatch")
    _refuse_unknown(resources, STAGES, "under sbatch")
    sbatch = {stage: _mapping(options, f"sbatch's {stage}") for stage, options in resources.items()}
    sweep = _mapping(study.pop("sweep", None), "sweep")
    shape: dict[str, list[Any]] = {key: [str(one) for one in _listed(value)] for key, value in study.items()}
    _refuse_unknown(shape.get("stages", []), STAGES, "in stages")
    if "seeds" in shape:
        shape["seeds"] = [_checked("evaluate", {"seed": seed})["seed"] for seed in shape["seeds"]]
    if "parts" in shape:
        shape["parts"] = [find_recipe(name, path) for name in shape["parts"]]
    return Recipe(settings, sbatch, shape, _sweep(sweep))


def _sweep(section: dict[str, Any]) -> tuple[Axis, ...]:
    """A stage's section wins over the top, as for plain settings."""
    _refuse_unknown(section, [*_keys(*STAGES), *STAGES], "under sweep")
    by_stage = {stage: _mapping(section.pop(stage, None), f"sweep's {stage}") for stage in STAGES}
    recipe = Recipe(sweep=tuple(_axes(section, STAGES, "")))
    for stage, own in by_stage.items():
        _refuse_unknown(own, _keys(stage), f"under sweep's {stage}")
        recipe = recipe.under(Recipe(sweep=tuple(_axes(own, (stage,), f"{stage}."))))
    return recipe.sweep


def _axes(section: dict[str, Any], stages: tuple[str, ...], prefix: str) -> Iterator[Axis]:
    for key, given in section.items():
        setting, having = key.replace("-", "_"), tuple(stage for stage in stages if key in _keys(stage))
        if setting in _NOT_SWEPT:
            raise InerdError(f"{key} cannot be swept. {_NOT_SWEPT[setting]}")
        if len(listed := _listed(given)) > MOST_VALUES:
            raise InerdError(f"The sweep lists {len(listed):,} values of {key}. The most is {MOST_VALUES}.")
        values = dict.fromkeys(_checked(having[0], {key: [value]})[setting] for value in listed)
        yield Axis(prefix + key, setting, having, tuple(values))


def _keys(*commands: str) -> list[str]:
    names = {field.name for command in commands for field in fields(SETTINGS[command])} - {"recipe", "local_rank"}
    return sorted(name.replace("_", "-") for name in names)


def _checked(command: str, section: dict[str, Any]) -> dict[str, Any]:
    values = known_to(command, {key.replace("-", "_"): value for key, value in section.items()})
    for name, value in values.items():
        if any(isinstance(one, dict | list) for one in _listed(value)):
            raise InerdError(f"{name.replace('_', '-')} takes plain values, not {value}.")
        if len(_listed(value)) > 1 and name not in ("dataset", "corpus_sentences"):
            raise InerdError(
                f"{name.replace('_', '-')} takes one value. To try several, list them under study's sweep."
            )
    return dict.fromkeys(values) | (from_flags(command, to_flags(values)) if values else {})


def _refuse_unknown(keys: Collection[str], known: Collection[str], where: str) -> None:
    for key in keys:
        if key not in known:
            close = get_close_matches(key, known, n=1)
            remedy = f"Did you mean {close[0]!r}?" if close else f"Use one of: {', '.join(known)}."
            raise InerdError(f"{key!r} is not known {where}. {remedy}")


def _mapping(value: Any, what: str) -> dict[str, Any]:
    if not isinstance(value, dict | None):
        raise InerdError(f"{what} must hold lines of the form `key: value`.")
    return dict(value or {})


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]
