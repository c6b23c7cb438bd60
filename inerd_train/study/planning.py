"""From a recipe to the runs of a study, and study.json, which lists them and keeps two studies out of one folder."""

import json
import math
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from inerd_train.corpora.catalogue import expanded
from inerd_train.runs.folder import RunFolder
from inerd_train.runs.identity import digest
from inerd_train.runtime.errors import InerdError
from inerd_train.runtime.files import write_text
from inerd_train.runtime.settings import LOGISTICS, SETTINGS, from_flags, known_to, to_flags
from inerd_train.study.recipes import STAGES, Recipe, find_recipe, load_recipe
from inerd_train.study.sweeps import Choice, combinations

MANIFEST = "study.json"
FORMAT_VERSION = 1
MOST_SWEPT_RUNS = 2000


@dataclass(frozen=True, eq=False)
class PlannedRun:
    name: str
    """Its folder, relative to the study's."""
    command: str
    settings: dict[str, Any]
    needs: "PlannedRun | None"
    """The run whose model it starts from."""
    sbatch: dict[str, Any]
    swept: frozenset[str] = frozenset()
    """A folder's name for each swept value that bears on it, or on a run that it builds on."""

    @property
    def origin(self) -> "PlannedRun":
        """The first of the runs that it builds on, which names a model."""
        return self.needs.origin if self.needs else self

    def identity(self) -> list[str]:
        inherited = [f"{flag} in {self.needs.name}" for flag in self.needs.identity()] if self.needs else []
        return [self.command, *_essentials(self.settings), *inherited]


@dataclass
class Study:
    folder: Path
    runs: list[PlannedRun] = field(default_factory=list)
    """Each after the one that it needs."""
    _by_identity: dict[tuple[str, ...], PlannedRun] = field(default_factory=dict)

    def add(self, run: PlannedRun) -> PlannedRun:
        """Return the run to use. An equal one of another part serves for both, or a report would see two seeds."""
        if (planned := self._by_identity.setdefault(tuple(run.identity()), run)) is run:
            self.runs.append(run)
        return planned

    def has_finished(self, run: PlannedRun) -> bool:
        return RunFolder(self.folder / run.name).read_status()["state"] == "finished"

    def arguments(self, run: PlannedRun) -> list[str]:
        """What follows `inerd`. It spells every setting out, so that editing a recipe cannot change a queued job."""
        model = {"model": self.folder / run.needs.name} if run.needs else {}
        group = run.settings.get("wandb_group", self.folder.resolve().name)
        places = {"wandb_group": group, "output_dir": self.folder / run.name}
        return [run.command, *to_flags(model | run.settings | places)]

    def report_arguments(self) -> list[str]:
        return ["report", str(self.folder.absolute()), f"--output-dir={self.folder / 'report'}"]


def plan_study(
    name_or_path: str, flags: Sequence[str] = (), folder: Path | None = None, seeds: Sequence[int] | None = None
) -> Study:
    path = find_recipe(name_or_path)
    given = from_flags("finetune", flags)
    if "recipe" in given:
        raise InerdError("A study has one recipe, the first argument. To combine two, write one that extends both.")
    if "seed" in given:
        seeds = [*(seeds or []), given.pop("seed")]
    shape = {"seeds": [from_flags("finetune", [f"--seed={seed}"])["seed"] for seed in seeds]} if seeds else {}
    overrides = Recipe({command: known_to(command, given) for command in SETTINGS}, study=shape)

    suffix = f"-{digest(_essentials(given), 8)}" if _essentials(given) else ""
    study = Study(folder or Path("runs", path.stem + suffix))
    for prefix, recipe in _parts(load_recipe(path), path).items():
        _plan_part(study, recipe.under(overrides), prefix, prefix.rstrip("/") or path.stem)
    return study


def _plan_part(study: Study, recipe: Recipe, prefix: str, name: str) -> None:
    stages = set(recipe.study.get("stages", STAGES))
    # An axis without values has taken back an inherited one.
    axes = [axis for axis in recipe.sweep if axis.values and stages.intersection(axis.stages)]
    count, used = math.prod(len(axis.values) for axis in axes), set()
    for seed in recipe.study.get("seeds") or [recipe.values("finetune").get("seed", 0)]:
        for choices in combinations(axes):
            _check(chosen := recipe.at(choices), name)
            used |= _plan_seed(study, chosen, f"{prefix}seed-{seed}", seed, choices)
            if axes and max(count, len(study.runs)) > MOST_SWEPT_RUNS:
                raise InerdError(
                    f"The sweep of {name} has {count:,} combinations, and with its seeds and corpora more than "
                    f"{MOST_SWEPT_RUNS:,} runs, which is the most. List fewer, or submit it in pieces."
                )
    if idle := [axis.key for axis in axes if axis.key not in used]:
        raise InerdError(f"The recipe {name} sweeps {', '.join(idle)}, which none of its runs uses.")


def _essentials(settings: Mapping[str, Any]) -> list[str]:
    return to_flags({name: settings[name] for name in sorted(settings.keys() - LOGISTICS)})


def _parts(whole: Recipe, path: Path) -> dict[str, Recipe]:
    """Each part, by its folder, with the whole's own settings laid over it."""
    parts = {}
    for part_path in whole.study.get("parts", []):
        part = load_recipe(part_path)
        if part.study.get("parts"):
            raise InerdError(f"{part_path} is a part of {path} and has parts itself. List those in its place.")
        if f"{part_path.stem}/" in parts:
            raise InerdError(f"{path} has two parts named {part_path.stem}. Drop or rename one.")
        parts[f"{part_path.stem}/"] = part.under(whole)
    return parts or {"": whole}


def _check(recipe: Recipe, name: str) -> None:
    stages = recipe.study.get("stages", STAGES)
    if not stages:
        raise InerdError(f"The recipe {name} has no stages. List some of: {', '.join(STAGES)}.")
    # The commands' default depends on the GPU, which a login node lacks: it would download the wrong model.
    starts = ["coarse-tune"] if "coarse-tune" in stages else stages
    if not all("model" in recipe.values(stage) for stage in starts):
        raise InerdError(f"The recipe {name} names no model. Pass --model.")
    if recipe.study.get("ablation"):
        if "coarse-tune" not in stages:
            raise InerdError(f"The ablation of {name} needs the coarse-tune stage. Add it, or set `ablation: []`.")
        if any(recipe.values(stage).get("loss") != "full" for stage in ("coarse-tune", "finetune")):
            raise InerdError(f"The ablation of {name} decodes freely, which needs `loss: full`.")


def _plan_seed(study: Study, recipe: Recipe, folder: str, seed: int, choices: Sequence[Choice]) -> set[str]:
    """Add the runs of one seed and one combination. Return the keys of the swept settings that bear on any."""
    stages = recipe.study.get("stages", STAGES)
    first = recipe.values("coarse-tune")
    used: set[str] = set()

    def add(
        name: str, command: str, corpora: Sequence[str], needs: PlannedRun | None = None, **extra: Any
    ) -> PlannedRun:
        settings = recipe.values(command) | {"dataset": list(corpora), "seed": seed} | extra
        unused = {"output_dir", *(("model", "base_model") if needs else ())}
        if settings.get("lora") is False:
            unused |= {axis.setting for axis, _ in choices if axis.setting.startswith("lora_")}
        settings = {setting: value for setting, value in settings.items() if setting not in unused}
        # What a run gets beside its stage's settings is fixed, or else the coarse-tuning's.
        own = [
            choice
            for choice in choices
            if choice.axis.setting not in unused
            and ("coarse-tune" if choice.axis.setting in extra else command) in choice.axis.stages
        ]
        used.update(choice.axis.key for choice in own)
        swept = frozenset(choice.folder for choice in own) | (needs.swept if needs else frozenset())
        resources = {option: value for option, value in recipe.sbatch[command].items() if value is not None}
        return study.add(
            PlannedRun("/".join([folder, *sorted(swept), name]), command, settings, needs, resources, swept)
        )

    def corpora_of(stage: str) -> dict[str, str]:
        return each_corpus(recipe.values(stage).get("dataset") or first.get("dataset", []))

    coarse = None
    if "coarse-tune" in stages:
        coarse = add("coarse-tune", "coarse-tune", [*corpora_of("coarse-tune").values()])
    if "evaluate" in stages:
        add("evaluate", "evaluate", [*corpora_of("evaluate").values()], coarse)
    tuned = {}
    if "finetune" in stages:
        for name, corpus in corpora_of("finetune").items():
            tuned[name] = add(f"finetune/{name}", "finetune", [corpus], coarse)
    if not recipe.study.get("ablation"):
        return used

    # Where --dataset has replaced the corpora of the ablation, the first one stands in.
    wanted, available = each_corpus(recipe.study["ablation"]).values(), list(corpora_of("finetune").items())
    ablated = dict([(name, corpus) for name, corpus in available if corpus in wanted] or available[:1])
    corpora = [*ablated.values()]
    untuned = {name: first[name] for name in ("model", "order", "type_list") if name in first}
    add("ablation/free", "evaluate", corpora, coarse, decoding="free")
    add("ablation/no-coarse", "evaluate", corpora, **untuned)
    add("ablation/no-coarse-free", "evaluate", corpora, decoding="free", **untuned)
    for name, corpus in ablated.items():
        if name in tuned:
            add(f"ablation/finetune-free/{name}", "evaluate", [corpus], tuned[name], decoding="free")
            direct = add(f"ablation/finetune-no-coarse/{name}", "finetune", [corpus], **untuned)
            add(f"ablation/finetune-no-coarse-free/{name}", "evaluate", [corpus], direct, decoding="free")
    return used


def each_corpus(datasets: Sequence[str]) -> dict[str, str]:
    """Each corpus that `datasets` names (by default all eight), under the name of a folder for its run."""
    corpora: dict[str, str] = {}
    for name in dict.fromkeys(expanded(datasets or ["all"])):
        folder = re.sub(r"[^\w.-]+", "-", Path(name).name).strip(".-") or "data"
        while folder in corpora:
            folder += f"-{len(corpora)}"
        corpora[folder] = name
    return corpora


def refuse_changes(study: Study, kept: Collection[str]) -> None:
    """Refuse if a run in `kept` was submitted with other settings. The other runs check that when they start."""
    recorded = read_manifest(study.folder)
    for run in study.runs:
        before, now = recorded.get(run.name), run.identity()
        if run.name in kept and before and before != now:
            old, new = (
                ", ".join(f for f in a if f not in b) or "the default" for a, b in ((before, now), (now, before))
            )
            raise InerdError(
                f"{study.folder / run.name} was submitted with other settings: {old} where this study has {new}. "
                "Give this study another --output-dir."
            )


def write_manifest(study: Study) -> None:
    """Runs of earlier submissions, such as other seeds, stay part of the study."""
    runs = read_manifest(study.folder) | {run.name: run.identity() for run in study.runs}
    record = {"format_version": FORMAT_VERSION, "runs": list(runs), "settings": runs}
    write_text(study.folder / MANIFEST, json.dumps(record, indent=1) + "\n")


def read_manifest(folder: Path) -> dict[str, Any]:
    """Each run of the study in `folder`, with the settings that it was submitted with."""
    if not (path := folder / MANIFEST).exists():
        return {}
    try:
        record = json.loads(path.read_bytes())
        if record["format_version"] == FORMAT_VERSION:
            return {run: record.get("settings", {}).get(run) for run in record["runs"]}
    except (ValueError, KeyError, TypeError, AttributeError):
        raise InerdError(f"{path} is damaged. Delete it: the runs stay, and submitting writes it anew.") from None
    raise InerdError(f"{path} has format {record['format_version']}, not {FORMAT_VERSION}. Upgrade inerd-train.")
