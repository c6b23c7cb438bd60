"""Line charts as inline SVG."""

import math
from collections.abc import Sequence
from html import escape
from statistics import fmean
from typing import NamedTuple

WIDTH, HEIGHT = 560, 230
LEFT, RIGHT, TOP, BOTTOM = 44, 14, 10, 38
MOST_POINTS = 120
MOST_DOTS = 40
COLOURS = 8

Point = tuple[float, float]


class Line(NamedTuple):
    name: str
    style: int
    """Lines of one setup share it."""
    points: list[Point]


def line_style(style: int) -> str:
    """SVG attributes. The colours are the page's; when they run out, dashes take over."""
    dashes = ("none", "7 4", "2 3")[style // COLOURS % 3]
    return f'style="color:var(--line-{style % COLOURS})" stroke-dasharray="{dashes}"'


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


def chart(title: str, lines: Sequence[Line], from_zero: bool) -> str:
    points = [point for line in lines for point in line.points]
    if not points:
        return ""
    xs = _ticks(0, max(x for x, _ in points))
    ys = _ticks(0 if from_zero else min(y for _, y in points), max(y for _, y in points))

    def across(x: float) -> str:
        return f"{LEFT + (WIDTH - LEFT - RIGHT) * x / xs[-1]:.1f}"

    def down(y: float) -> str:
        return f"{TOP + (HEIGHT - TOP - BOTTOM) * (ys[-1] - y) / (ys[-1] - ys[0]):.1f}"

    parts = [f'<svg viewBox="0 0 {WIDTH} {HEIGHT}" role="img" aria-label="{escape(title)} by epoch">']
    for y in ys:
        parts.append(f'<path class="rule" d="M{LEFT} {down(y)}H{WIDTH - RIGHT}"/>')
        parts.append(f'<text x="{LEFT - 8}" y="{down(y)}" dy=".35em" text-anchor="end">{y:g}</text>')
    parts += [f'<text x="{across(x)}" y="{HEIGHT - BOTTOM + 17}" text-anchor="middle">{x:g}</text>' for x in xs]
    parts.append(f'<text x="{across(xs[-1] / 2)}" y="{HEIGHT - 4}" text-anchor="middle">epoch</text>')
    for line in lines:
        path = " ".join(f"{across(x)},{down(y)}" for x, y in line.points)
        parts.append(f'<g class="line" {line_style(line.style)}><title>{escape(line.name)}</title>')
        parts.append(f'<polyline points="{path}"/>')
        if len(line.points) <= (1 if from_zero else MOST_DOTS):
            parts += [
                f'<circle cx="{across(x)}" cy="{down(y)}" r="3"><title>{escape(line.name)}: {y:.2f}</title></circle>'
                for x, y in line.points
            ]
        parts.append("</g>")
    return f"<figure><figcaption>{escape(title)}</figcaption>{''.join(parts)}</svg></figure>\n"
