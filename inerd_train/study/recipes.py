"""Recipes: small YAML files of settings that inherit from each other. docs/study.md describes the format."""

from collections.abc import Collection
from dataclasses import dataclass, field, fields
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import yaml

from inerd_train.runtime.errors import InerdError
from inerd_train.runtime.files import shipped
from inerd_train.runtime.settings import SETTINGS, from_flags, known_to, to_flags

STAGES = ("coarse-tune", "evaluate", "finetune")
STUDY_KEYS = ("stages", "seeds", "ablation", "parts", "sbatch")


@dataclass(frozen=True)
class Recipe:
    """A recipe with all that it inherits. A value of None takes back an inherited one."""

    settings: dict[str, dict[str, Any]] = field(default_factory=dict)  # by command
    sbatch: dict[str, dict[str, Any]] = field(default_factory=dict)  # by stage
    study: dict[str, list[Any]] = field(default_factory=dict)  # stages, seeds, ablation, parts

    def under(self, other: "Recipe") -> "Recipe":
        """This recipe with another laid over it."""
        return Recipe(
            {command: self.settings.get(command, {}) | other.settings.get(command, {}) for command in SETTINGS},
            {stage: self.sbatch.get(stage, {}) | other.sbatch.get(stage, {}) for stage in STAGES},
            self.study | other.study,
        )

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
    shape: dict[str, list[Any]] = {key: [str(one) for one in _listed(value)] for key, value in study.items()}
    _refuse_unknown(shape.get("stages", []), STAGES, "in stages")
    if "seeds" in shape:
        shape["seeds"] = [_checked("evaluate", {"seed": seed})["seed"] for seed in shape["seeds"]]
    if "parts" in shape:
        shape["parts"] = [find_recipe(name, path) for name in shape["parts"]]
    return Recipe(settings, sbatch, shape)


def _keys(*commands: str) -> list[str]:
    names = {field.name for command in commands for field in fields(SETTINGS[command])} - {"recipe", "local_rank"}
    return sorted(name.replace("_", "-") for name in names)


def _checked(command: str, section: dict[str, Any]) -> dict[str, Any]:
    values = known_to(command, {key.replace("-", "_"): value for key, value in section.items()})
    for name, value in values.items():
        if any(isinstance(one, dict | list) for one in _listed(value)):
            raise InerdError(f"{name.replace('_', '-')} takes plain values, not {value}.")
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
