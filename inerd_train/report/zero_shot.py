"""Test scores on the seven sets of the zero-shot benchmark, beside the published means."""

from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean
from typing import Any

from inerd_train.corpora.catalogue import ZERO_SHOT
from inerd_train.report import published
from inerd_train.report.figures import DESCRIBED, NONE, TRAINED, cited, figure, mean_figure, model_size
from inerd_train.report.pools import SCORED_CORPUS, Pool
from inerd_train.runs.grid import Cell, Figure, Grid, GridRow

Row = dict[str, Pool]
"""One setup's pools, by corpus."""


def zero_shot_rows(pools: Sequence[Pool]) -> list[Row]:
    """A fine-tuning's score on its own corpus joins only a row that has other scores of that model."""
    rows: dict[Any, Row] = defaultdict(dict)
    for pool in pools:
        if pool.corpus in ZERO_SHOT:
            setup = pool.setup
            traits = {key: pool.corpus if value == SCORED_CORPUS else value for key, value in setup.traits.items()}
            rows[setup.origin, setup.stages, frozenset(traits.items())][pool.corpus] = pool
    return [
        row for row in rows.values() if any(run.command != "finetune" for pool in row.values() for run in pool.runs)
    ]


def zero_shot_table(rows: list[Row]) -> Grid:
    sets = [corpus.partition("_")[2] for corpus in ZERO_SHOT]
    grid = Grid("Zero-shot benchmark", ["model", "size", *sets, "mean", "without misc"], text_columns=2)
    grid.caption = "Test F1 on CrossNER's five domains and MIT's two sets of queries."
    means = [[_mean(row, metric) for metric in ("f1", "f1_without_misc")] for row in rows]
    for row, both in zip(rows, means, strict=True):
        named = min(row.values(), key=lambda pool: SCORED_CORPUS in pool.setup.traits.values())
        cells: list[Cell] = [named.name, model_size(named.runs[0].model["parameters"])]
        cells += [figure(pool, "f1", _marks(pool)) if (pool := row.get(corpus)) else NONE for corpus in ZERO_SHOT]
        grid.rows.append(GridRow([*cells, *both]))
    if any(mean != NONE for mean, _ in means):
        for number, (name, size, described, *figures) in enumerate(published.ZERO_SHOT_MEANS):
            cells = [name, size, *[""] * len(sets), *(cited(f1, f" {DESCRIBED}" * described, 1) for f1 in figures)]
            grid.rows.append(GridRow(cells, quiet=True, opens_section=number == 0))
        grid.notes.append(
            "The last rows are published means. Most papers keep misc; leaving it out adds about 2 points."
        )
    if any(mean == NONE for mean, _ in means):
        grid.notes.append(
            "A mean, which compares with published ones, needs the whole test split of all seven sets "
            "and a model that was trained on none: `inerd evaluate --dataset zero-shot`."
        )
    return grid


def _marks(pool: Pool) -> str:
    return TRAINED * bool(pool.trained_on) + DESCRIBED * any(scores.get("described") for _, scores in pool.scored)


def _mean(row: Row, metric: str) -> Figure:
    """Over the seven sets, for each seed that has them all."""
    pools = list(row.values())
    if len(pools) < len(ZERO_SHOT) or any(pool.trained_on or pool.caveats for pool in pools):
        return NONE
    by_seed: dict[tuple[int, ...], list[float]] = defaultdict(list)
    for pool in pools:
        for seeds, (_, scores) in pool.by_seed.items():
            by_seed[seeds] += [scores.get(metric, scores["f1"])] if scores else []
    means = [fmean(scores) for scores in by_seed.values() if len(scores) == len(pools)]
    marks = DESCRIBED * any(map(_marks, pools)) + "!" * (len(means) < len(by_seed))
    return mean_figure(means, marks) if means else NONE
