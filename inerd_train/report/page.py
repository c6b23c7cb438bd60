"""The report as one HTML page, with no script and nothing to fetch."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from importlib.resources import files
from statistics import fmean
from typing import NamedTuple

from jinja2 import Environment, PackageLoader

from inerd_train.report.content import Report
from inerd_train.report.figures import MEANINGS
from inerd_train.report.finding import ReportedRun
from inerd_train.report.published import corpora_name
from inerd_train.runs.error_analysis import readings
from inerd_train.runs.grid import Grid, as_figure
from inerd_train.runs.highlight import PAGE_END, page_start
from inerd_train.runs.predictions import KINDS

WIDEST_NUMBER = 9
SIGNS = "".join(MEANINGS) + "*"


MOST_POINTS = 120
MOST_DOTS = 40

Point = tuple[float, float]


class Line(NamedTuple):
    name: str
    style: int
    """Lines of one setup share it."""
    points: list[Point]


def thinned(points: list[Point]) -> list[Point]:
    """Average neighbouring points, which smooths a long curve and bounds the page's size."""
    points = [point for point in points if point[1] is not None and math.isfinite(point[1])]
    size = math.ceil(len(points) / MOST_POINTS) or 1
    groups = (points[start : start + size] for start in range(0, len(points), size))
    return [(fmean(x for x, _ in group), fmean(y for _, y in group)) for group in groups]


def _ticks(low: float, high: float) -> list[float]:
    """Round values that enclose the range."""
    if math.isclose(low, high, abs_tol=1e-9):
        low, high = max(low - 1, 0), low + 1
    power = 10 ** math.floor(math.log10((high - low) / 5))
    step = next(power * factor for factor in (1, 2, 5, 10, 20) if (high - low) / (power * factor) <= 6)
    return [step * number for number in range(math.floor(low / step + 1e-9), math.ceil(high / step - 1e-9) + 1)]


class Chart:
    """Lines over epochs, at least one of which has a point."""

    WIDTH, HEIGHT = 560, 230
    LEFT, RIGHT, TOP, BOTTOM = 44, 14, 10, 38

    def __init__(self, title: str, lines: Sequence[Line], from_zero: bool) -> None:
        self.title, self.lines, self.most_dots = title, lines, 1 if from_zero else MOST_DOTS
        xs, ys = zip(*(point for line in lines for point in line.points), strict=True)
        self.xs, self.ys = _ticks(0, max(xs)), _ticks(0 if from_zero else min(ys), max(ys))

    def across(self, x: float) -> str:
        return f"{self.LEFT + (self.WIDTH - self.LEFT - self.RIGHT) * x / self.xs[-1]:.1f}"

    def down(self, y: float) -> str:
        share = (self.ys[-1] - y) / (self.ys[-1] - self.ys[0])
        return f"{self.TOP + (self.HEIGHT - self.TOP - self.BOTTOM) * share:.1f}"


def page(report: Report) -> str:
    templates = Environment(loader=PackageLoader("inerd_train.report", ""), autoescape=True, trim_blocks=True)
    templates.filters["figure"] = as_figure
    helpers = {"number_widths": _number_widths, "readings": readings}
    body = templates.get_template("page.html").render(
        report=report, curves=list(_curves(report)), kinds=KINDS, signs=SIGNS, **helpers
    )
    style = files("inerd_train.report").joinpath("page.css").read_text(encoding="utf-8")
    return page_start(report.title, style) + body + PAGE_END


def _number_widths(grid: Grid) -> list[int]:
    """For each column, the characters of its longest number. Zero for a column of words."""
    columns = list(zip(*(map(as_figure, row.cells) for row in grid.rows), strict=True))[grid.text_columns :]
    return [0] * grid.text_columns + [min(max(len(cell.number) for cell in each), WIDEST_NUMBER) for each in columns]


def _curves(report: Report) -> Iterator[tuple[str, dict[str, int], list[Chart]]]:
    """A title, a legend and charts for each command and training corpus. A setup keeps its colour."""
    setups = {run: pool.setup for pool in report.pools for run in pool.runs}
    groups: dict[str, list[ReportedRun]] = defaultdict(list)
    for run in report.runs:
        if run.steps and report.rankings.in_detail(run):
            groups[f"{run.command} on {corpora_name(run.config['data'])}"].append(run)
    styles: dict[str, int] = {}
    for title, runs in groups.items():
        names = [setups[run].full_name if run in setups else run.name for run in runs]
        losses, scores = [], []
        for run, name in zip(runs, names, strict=True):
            style = styles.setdefault(name, len(styles))
            losses.append(Line(run.name, style, thinned([(step["epoch"], step["loss"]) for step in run.steps])))
            scores.append(Line(run.name, style, thinned([(entry["epoch"], entry["f1"]) for entry in run.validations])))
        charts = [("Training loss", losses, True), ("Validation F1", scores, False)]
        drawn = [Chart(name, lines, zero) for name, lines, zero in charts if any(line.points for line in lines)]
        yield title, {name: styles[name] for name in names}, drawn
