"""A pool's score as a cell, with its spread and its marks."""

import re
from collections.abc import Iterable, Sequence
from statistics import fmean, stdev

from inerd_train.report.pools import Pool
from inerd_train.runs.grid import Figure, Grid, as_figure
from inerd_train.runs.scores import CAVEATS

NONE = Figure("-")
SYMBOLS = {"partial": "†", "sampled": "‡", "v12": "§", "short lists": "¤"}
TRAINED, UNTRAINED, DESCRIBED = "¶", "°", "◊"
MEANINGS = {
    **{symbol: f"{caveat}: {CAVEATS[caveat]}" for caveat, symbol in SYMBOLS.items()},
    TRAINED: "the model was trained on this corpus, so the score is not zero-shot",
    UNTRAINED: "the model was not trained on this corpus, unlike the paper's",
    DESCRIBED: "the types had descriptions",
    "!": "a run has no score; see Gaps",
}


def symbols(caveats: Iterable[str]) -> str:
    return "".join(symbol for caveat, symbol in SYMBOLS.items() if caveat in caveats)


def mean_figure(values: Sequence[float], marks: str = "", decimals: int = 2) -> Figure:
    spread = f" ±{stdev(values):.{decimals}f} ({len(values)})" if len(values) > 1 else ""
    return Figure(f"{fmean(values):.{decimals}f}", spread + (marks and f" {marks}"))


def figure(pool: Pool | None, metric: str, more_marks: str = "") -> Figure:
    if pool is None:
        return NONE
    if not pool.scored:
        state = pool.runs[0].state
        return NONE if state == "finished" else Figure(state, " !", alert=True)
    marks = symbols(pool.caveats) + more_marks + "!" * (len(pool.scored) < len(pool.runs))
    return mean_figure([scores[metric] for _, scores in pool.scored], marks)


def cited(value: float | None, tail: str = "", decimals: int = 2) -> Figure:
    return NONE if value is None else Figure(f"{value:.{decimals}f}", tail)


def model_size(parameters: int) -> str:
    return f"{parameters / 1e9:.1f}B" if parameters >= 1e9 else f"{parameters / 1e6:.3g}M"


def explained(grid: Grid) -> Grid:
    """Add a note for each sign that the figures use. If all means have as many seeds, only the note says so."""
    tails = "".join(as_figure(cell).tail for row in grid.rows for cell in row.cells)
    seeds = set(re.findall(r"\((\d+)\)", tails))
    if len(seeds) == 1:
        count = seeds.pop()
        grid.notes.append(f"± a mean and its standard deviation over {count} seeds.")
        for row in grid.rows:
            row.cells = [cell._replace(tail=cell.tail.replace(f" ({count})", "")) for cell in map(as_figure, row.cells)]
    elif seeds:
        grid.notes.append("± a mean and its standard deviation, with the number of seeds in brackets.")
    grid.notes += [f"{sign} {meaning}." for sign, meaning in MEANINGS.items() if sign in tails]
    return grid
