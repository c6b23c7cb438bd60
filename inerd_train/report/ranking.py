"""Setups that were validated on the same sentences, in the order of their validation F1. Test scores have no say."""

from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property
from statistics import fmean
from typing import Any, NamedTuple

from inerd_train.report.figures import NONE, explained, mean_figure, symbols
from inerd_train.report.finding import ReportedRun
from inerd_train.report.pools import Pools, Setup, best_validation, differing_traits, trait_name
from inerd_train.report.published import corpora_name
from inerd_train.runs.grid import Cell, Figure, Grid, GridRow
from inerd_train.runs.scores import caveats

MOST_IN_DETAIL = 10


class Score(NamedTuple):
    f1: float
    caveats: list[str]


@dataclass(eq=False)
class Candidate:
    setup: Setup
    by_seed: dict[tuple[int, ...], ReportedRun] = field(default_factory=dict)
    ranking: list["Candidate"] = field(default_factory=list, repr=False)
    """It and its rivals, the best first."""
    place: int = 0
    """Its index there."""

    @cached_property
    def validation(self) -> list[Score]:
        return [score for run in self.by_seed.values() if (score := _validation(run))]

    @cached_property
    def f1(self) -> float:
        """Below all scores if it has none."""
        return fmean(score.f1 for score in self.validation) if self.validation else -1


class Rankings:
    def __init__(self, pools: Pools) -> None:
        self._pools = pools
        self._candidates: dict[ReportedRun, Candidate] = {}
        rivals: dict[Any, dict[int, Candidate]] = defaultdict(dict)
        for run, setup in pools.setup_of.items():
            if run.command != "evaluate" or run.settings["split"] == "validation":
                candidate = rivals[_conditions(run, setup)].setdefault(id(setup), Candidate(setup))
                if candidate.by_seed.setdefault(pools.seeds(run), run).state != "finished":
                    candidate.by_seed[pools.seeds(run)] = run
                self._candidates[run] = candidate
        self.all: list[list[Candidate]] = []
        for candidates in rivals.values():
            ranking = sorted(candidates.values(), key=lambda candidate: -candidate.f1)
            if ranking[1:] and ranking[0].validation:
                self.all.append(ranking)
                for place, candidate in enumerate(ranking):
                    candidate.ranking, candidate.place = ranking, place

    def of(self, run: ReportedRun) -> Candidate | None:
        """Where it is ranked. A score on the test split stands where the run that trained its model does."""
        for each in [run, *self._pools.lineage(run)[-1:]]:
            if (candidate := self._candidates.get(each)) and candidate.ranking:
                return candidate
        return None

    def in_detail(self, run: ReportedRun) -> bool:
        return not (candidate := self.of(run)) or candidate.place < MOST_IN_DETAIL

    def grids(self) -> list[Grid]:
        return [explained(_table(ranking)) for ranking in self.all]


def _conditions(run: ReportedRun, setup: Setup) -> Any:
    """What two validation scores must share to be compared."""
    settings = run.settings
    sentences = frozenset((corpus, splits.get("validation")) for corpus, splits in run.config["data"].items())
    labels = frozenset(run.config["identity"]["dataset"]) if settings.get("type_names") else None
    decoding = settings.get("validation_decoding") or settings.get("decoding")
    return run.command, setup.stages, sentences, labels, settings.get("max_eval_sentences"), decoding


def _validation(run: ReportedRun) -> Score | None:
    if run.command == "evaluate":
        return _mean(run, "validation")
    best = best_validation(run) if run.state == "finished" else None
    return Score(best["f1"], best["caveats"]) if best else None


def _mean(run: ReportedRun, split: str) -> Score | None:
    """Over the corpora that the run scored on that split."""
    scored = {corpus: scores for corpus, scores in run.metrics.items() if scores["split"] == split}
    marks = [caveat for corpus, scores in scored.items() for caveat in caveats(corpus, scores)]
    return Score(fmean(scores["f1"] for scores in scored.values()), marks) if scored else None


def _figure(scores: list[Score], runs: int) -> Figure:
    marks = symbols({caveat for score in scores for caveat in score.caveats}) + "!" * (len(scores) < runs)
    return mean_figure([score.f1 for score in scores], marks) if scores else NONE


def _table(ranking: list[Candidate]) -> Grid:
    best = ranking[0]
    stages, run = best.setup.stages, next(iter(best.by_seed.values()))
    keys = differing_traits([candidate.setup for candidate in ranking])
    implied = "scoring" if run.command == "evaluate" else stages[-1]
    names = ["rank", "model", *(trait_name(key, implied) for key in keys), "run"]
    title = f"Ranking: {run.command} on {corpora_name(run.config['data'])}"
    title += f", after {' + '.join(run.model['stages'])}" * bool(run.model["stages"])
    grid = Grid(title, [*names, "validation F1", "behind the best", "test F1"], text_columns=len(names))
    grid.caption = "By F1 on the same validation sentences. Test scores have no part in the order."
    ranks: dict[float, int] = {}
    for candidate in ranking:
        runs, rank = list(candidate.by_seed.values()), ranks.setdefault(candidate.f1, candidate.place + 1)
        cells: list[Cell] = [str(rank) if candidate.validation else "", candidate.setup.model]
        cells += [*(candidate.setup.traits.get(key, "default") for key in keys), runs[0].name]
        if candidate.validation:
            tests = [score for run in runs if (score := _mean(run, "test"))]
            behind = f"{best.f1 - candidate.f1:.2f}" if candidate.place else ""
            cells += [_figure(candidate.validation, len(runs)), behind, _figure(tests, len(tests))]
        else:
            cells += [Figure(runs[0].state, " !", alert=True), NONE, NONE]
        grid.rows.append(GridRow(cells))
    if len(run.config["data"]) > 1:
        means = "Both scores are means" if run.command == "evaluate" else "The test score is the mean"
        grid.caption += f" {means} over the corpora."
    if len(ranking) > MOST_IN_DETAIL:
        grid.notes.append(f"Only the first {MOST_IN_DETAIL} have differences, curves, types and errors in this report.")
    return grid
