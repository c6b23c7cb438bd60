"""Which scores belong together: those whose runs, and the runs that they started from, differ only in the seed."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePath
from typing import Any, NamedTuple

from inerd_train.report.finding import ReportedRun, read_run
from inerd_train.report.published import corpora_name
from inerd_train.runs.identity import bearing_on_results
from inerd_train.runs.scores import caveats
from inerd_train.runtime.settings import SETTINGS

_HANDLED_APART = {"seed", "model", "dataset", "split", "decoding"}

MERGED = "merged validation"
"""Stands for the corpus in a coarse-tuning's best validation score."""
SCORED_CORPUS = "the scored corpus"
LONGEST_VARIANT = 100
_DONE = {"coarse-tune": "coarse-tuned", "finetune": "fine-tuned"}

Traits = dict[tuple[str, str], str]
"""(stage, setting): value"""


@dataclass
class Setup:
    """How a model was made, whatever the seed and the corpus."""

    origin: str
    stages: tuple[str, ...]
    traits: Traits
    model: str = ""
    variant: str = ""
    """What tells it from other setups of the same model and stages, in short."""
    details: str = ""
    """The same in full, if `variant` is only a number."""
    training: str = ""
    """Its stages in words, unless all setups have the same."""

    @property
    def name(self) -> str:
        return f"{self.model} ({self.variant})" if self.variant else self.model

    @property
    def full_name(self) -> str:
        return f"{self.name}, {self.training}" if self.training else self.name


class Result(NamedTuple):
    run: ReportedRun
    scores: dict[str, Any] | None
    """None for a gap."""


@dataclass(eq=False)
class Pool:
    """One setup on one split of one corpus, with a result for each seed."""

    setup: Setup
    corpus: str
    split: str
    decoding: str
    by_seed: dict[tuple[int, ...], Result] = field(default_factory=dict)

    @property
    def scored(self) -> list[tuple[ReportedRun, dict[str, Any]]]:
        return [(run, scores) for run, scores in self.by_seed.values() if scores is not None]

    @property
    def runs(self) -> list[ReportedRun]:
        return [result.run for result in self.by_seed.values()]

    @property
    def name(self) -> str:
        return self.setup.full_name + (", free decoding" if self.decoding == "free" else "")

    @property
    def caveats(self) -> set[str]:
        return {caveat for _, scores in self.scored for caveat in scores["caveats"]} - {"free", "trained"}

    @property
    def trained_on(self) -> bool:
        """Whether the model learnt from the corpus. Where scores do not say, the run's config does."""
        return SCORED_CORPUS in self.setup.traits.values() or any(
            scores.get("trained_on", run.command != "evaluate" or self.corpus in run.model["coarse_datasets"])
            for run, scores in self.scored
        )


class Pools:
    def __init__(self, runs: Sequence[ReportedRun]) -> None:
        self.all: list[Pool] = []
        self.notes: list[str] = []
        self.setup_of: dict[ReportedRun, Setup] = {}
        """That of the run's first score."""
        started = [run for run in runs if run.config]
        self._by_output_dir = defaultdict(list)
        for run in started:
            self._by_output_dir[run.settings.get("output_dir")].append(run)
        self._setups: dict[Any, Setup] = {}
        self._copies: dict[tuple[Any, ...], list[Any]] = defaultdict(list)
        self._lineages: dict[ReportedRun, list[ReportedRun]] = {}
        pools: dict[Any, Pool] = {}
        for run in started:
            for corpus, split, decoding, scores in _results(run):
                setup = self._setup(run, corpus, split)
                self.setup_of.setdefault(run, setup)
                pool = pools.setdefault((id(setup), corpus, split, decoding), Pool(setup, corpus, split, decoding))
                self._add(pool, Result(run, scores))
        self.all = list(pools.values())
        self.setups = list(self._setups.values())
        _name(self.setups)
        for pool in self.all:
            if len({str(run.config.get("versions")) for run, _ in pool.scored}) > 1:
                self.notes.append(f"The seeds of {pool.name} on {pool.corpus} ran with different library versions.")

    def _add(self, pool: Pool, result: Result) -> None:
        """A model that is scored twice, as by its own run and by `evaluate`, is still one seed."""
        run, scores = result
        seeds = self.seeds(run)
        first = pool.by_seed.setdefault(seeds, result)
        if first.scores is None and scores is not None:
            pool.by_seed[seeds] = result
        elif first.scores and scores and abs(first.scores["f1"] - scores["f1"]) >= 0.005:
            self.notes.append(
                f"{run.name} has the settings and seed of {first.run.name} but scores {scores['f1']:.2f} F1 on "
                f"{pool.corpus}, not {first.scores['f1']:.2f}. The tables count only {first.run.name}."
            )

    def seeds(self, run: ReportedRun) -> tuple[int, ...]:
        return tuple(step.settings["seed"] for step in self.lineage(run))

    def lineage(self, run: ReportedRun) -> list[ReportedRun]:
        """The runs that trained the scored model, oldest first, as far back as they can be found."""
        if run not in self._lineages:
            parent = self._parent(run)
            own = [] if run.command == "evaluate" else [run]
            self._lineages[run] = (self.lineage(parent) if parent else []) + own
        return self._lineages[run]

    def _parent(self, run: ReportedRun) -> ReportedRun | None:
        if not run.model["stages"]:
            return None
        given = Path(run.model["name"])
        source = given.parent if given.name == "model" else given
        # Runs that were copied off a cluster still name each other by the folders that they had there.
        found = list(self._by_output_dir[str(source)])
        found.sort(key=lambda other: -len(os.path.commonpath([other.folder, run.folder])))
        for other in found or [read_run(source.resolve(), str(source))]:
            if other.config and [*other.model["stages"], other.command] == run.model["stages"]:
                return other if other.model["origin"] == run.model["origin"] else None
        return None

    def _setup(self, run: ReportedRun, corpus: str, split: str) -> Setup:
        lineage = self.lineage(run)
        stages = (*run.model["stages"], *([] if run.command == "evaluate" else [run.command]))
        traits: Traits = {}
        oldest = lineage[0] if lineage else run
        if oldest.model["stages"]:  # Its parent is gone, so only the path tells one parent from another.
            traits[oldest.model["stages"][-1], "in"] = oldest.model["name"]
        weights = oldest.config["identity"].get("model")
        traits["starting", "weights"] = f"version {self._version((oldest.model['name'], ''), weights)}"
        stage = ""
        for step in lineage:
            earlier = step.model["stages"].count(step.command)
            stage = f"{step.command} {earlier + 1}" if earlier else step.command
            corpora = list(step.config["data"])
            alone = step.command == "finetune" and corpora == [corpus]
            traits[stage, "on"] = SCORED_CORPUS if alone else corpora_name(corpora)
            traits |= {(stage, name): value for name, value in _bearing(step).items()}
            traits[stage, "data"] = self._copy(step, corpora, ["train", "validation"])
        if corpus != MERGED and (copy := self._copy(run, [corpus], [split])) != "as first given":
            traits["scoring", "data"] = copy.removeprefix(f"{corpus}/")  # One setup serves for all corpora.
        if run.command == "evaluate":
            traits |= {
                ("scoring", name): value for name, value in _bearing(run).items() if traits.get((stage, name)) != value
            }
        origin = run.model["origin"]
        return self._setups.setdefault((origin, stages, frozenset(traits.items())), Setup(origin, stages, traits))

    def _copy(self, run: ReportedRun, corpora: list[str], splits: list[str]) -> str:
        """Name the splits whose sentences differ from those of the first run that used them."""
        changed = []
        for corpus in sorted(corpora):
            for split in splits:
                fingerprint = run.config["data"].get(corpus, {}).get(split)
                if run.settings.get("type_names"):  # That file may have been edited. The identity has its digest.
                    fingerprint = [
                        entry for entry in run.config["identity"]["dataset"] if entry.rpartition(" ")[0] == corpus
                    ]
                if (number := self._version((corpus, split, run.settings.get("type_names")), fingerprint)) > 1:
                    changed.append(f"{corpus}/{split} version {number}")
        return " + ".join(changed) or "as first given"

    def _version(self, name: tuple[Any, ...], fingerprint: Any) -> int:
        """Number the contents that went by one name, as they come."""
        known = self._copies[name]
        if fingerprint not in known:
            known.append(fingerprint)
        return known.index(fingerprint) + 1


def _bearing(run: ReportedRun) -> dict[str, str]:
    return {
        name.replace("_", "-"): _spelled(value)
        for name, value in bearing_on_results(run.settings, SETTINGS[run.command]).items()
        if name not in _HANDLED_APART
    }


def _spelled(value: Any) -> str:
    if isinstance(value, bool):
        return "on" if value else "off"
    return "unset" if value is None else str(value).removesuffix(".0")


def _results(run: ReportedRun) -> Iterator[tuple[str, str, str, dict[str, Any] | None]]:
    """Each (corpus, split, decoding, scores) that the run has, or would have if it had finished."""
    finished = run.state == "finished"
    decoding = run.settings.get("decoding", "informed")
    if run.command == "coarse-tune":
        yield MERGED, "validation", run.settings["validation_decoding"], best_validation(run) if finished else None
    for corpus, scores in run.metrics.items():
        yield corpus, scores["split"], scores.get("decoding", decoding), scores | {"caveats": caveats(corpus, scores)}
    if not finished:
        for corpus in run.config["data"]:
            yield corpus, run.settings.get("split", "test"), decoding, None


def best_validation(run: ReportedRun) -> dict[str, Any] | None:
    best = next((entry for entry in reversed(run.validations) if entry["best"]), None)
    if best is None:
        return None
    # The paper's merged split holds OntoNotes v12 too, so that needs no mark here.
    applies = {
        "partial": any(scores.get("partial") for scores in run.metrics.values()),
        "short lists": any(scores.get("short_lists") for scores in run.metrics.values()),
        "sampled": run.settings.get("max_eval_sentences"),
    }
    return best | {"caveats": [caveat for caveat, does in applies.items() if does]}


def describe(traits: Traits, keys: Sequence[tuple[str, str]], implied_stage: str = "") -> str:
    return ", ".join(f"{trait_name(key, implied_stage)} {traits[key]}" for key in keys if key in traits)


def trait_name(key: tuple[str, str], implied_stage: str) -> str:
    stage, name = key
    return name if stage == implied_stage and name != "on" else f"{stage} {name}"


def differing_traits(setups: Sequence[Setup]) -> list[tuple[str, str]]:
    keys = dict.fromkeys(key for setup in setups for key in setup.traits)
    return [key for key in keys if len({setup.traits.get(key) for setup in setups}) > 1]


def _name(setups: list[Setup]) -> None:
    """Call each setup by its model and by whatever tells it from its like."""
    origins = {setup.origin for setup in setups}
    stages_differ = len({setup.stages for setup in setups}) > 1
    alike = defaultdict(list)
    for setup in setups:
        short = PurePath(setup.origin).name
        setup.model = short if sum(PurePath(origin).name == short for origin in origins) == 1 else setup.origin
        if stages_differ:
            setup.training = " + ".join(_DONE.get(stage, stage) for stage in setup.stages) or "untuned"
        alike[setup.origin, setup.stages].append(setup)
    numbered = 0
    for (_, stages), group in alike.items():
        differing = differing_traits(group)
        for setup in group:
            setup.variant = describe(setup.traits, differing, stages[-1] if stages else "scoring")
        if any(len(setup.variant) > LONGEST_VARIANT for setup in group):
            for setup in group:
                numbered += 1
                setup.variant, setup.details = f"setup {numbered}", setup.variant or "as the others, without these"
