"""A table, and how it is written to a terminal and as Markdown."""

import re
from dataclasses import dataclass, field
from typing import NamedTuple

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text


class Figure(NamedTuple):
    """A number and what qualifies it. Columns line up on the number."""

    number: str
    tail: str = ""
    shade: float | None = None
    """From 0 to 1: how much of the cell a page fills with a bar."""
    alert: bool = False


Cell = str | Figure


@dataclass
class GridRow:
    cells: list[Cell]
    quiet: bool = False
    """Figures to compare with, or details of the row above."""
    opens_section: bool = False


@dataclass
class Grid:
    title: str
    header: list[str]
    rows: list[GridRow] = field(default_factory=list)
    text_columns: int = 1
    """How many columns, from the left, hold words. The others hold numbers."""
    caption: str = ""
    notes: list[str] = field(default_factory=list)


def as_figure(cell: Cell) -> Figure:
    return cell if isinstance(cell, Figure) else Figure(cell)


def _printable(text: str) -> str:
    """Labels and paths are the user's text: they must not break a row or steer the terminal."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", text)


def _aligned(header: str, cells: list[Cell], is_text: bool) -> list[str]:
    """A column's lines, all of one width. A long header may run on over the tails."""

    def gap(text: str, width: int) -> str:
        return " " * (width - cell_len(text))

    figures = [(_printable(figure.number), figure.tail) for figure in map(as_figure, cells)]
    header = _printable(header)
    tails = max(len(tail) for _, tail in figures)
    numbers = max(cell_len(header) - tails, *(cell_len(number) for number, _ in figures))
    lines = [("" if is_text else gap(number, numbers)) + number + tail for number, tail in [(header, ""), *figures]]
    return [line + gap(line, numbers + tails) for line in lines]


def print_grid(grid: Grid) -> None:
    """Print at full width. rich's own tables shorten cells to fit the 80 columns that it assumes for a log file."""
    lines = [("", ""), *(line for line in [(grid.title, "bold"), (grid.caption, "dim")] if line[0])]
    if grid.rows:
        columns = zip(grid.header, *(row.cells for row in grid.rows), strict=True)
        aligned = [_aligned(name, cells, number < grid.text_columns) for number, (name, *cells) in enumerate(columns)]
        header, *body = map("  ".join, zip(*aligned, strict=True))
        rule = ("-" * cell_len(header), "dim")
        lines += [(header, "bold"), rule]
        for row, line in zip(grid.rows, body, strict=True):
            if row.opens_section and lines[-1] != rule:
                lines.append(rule)
            lines.append((line, "dim" if row.quiet else ""))
    lines += [(note, "") for note in grid.notes]
    # In one piece: a notebook shows each print as a block of its own.
    Console(soft_wrap=True).print(Text("\n").join(Text(_printable(line).rstrip(), style) for line, style in lines))


def markdown_text(text: str) -> str:
    # An underscore between two letters is never emphasis.
    return re.sub(r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", _printable(text))


def markdown_grid(grid: Grid) -> str:
    def line(cells: list[Cell]) -> str:
        return "| " + " | ".join(markdown_text("".join(as_figure(cell)[:2]).strip()) for cell in cells) + " |"

    rule = "|" + "---|" * grid.text_columns + "--:|" * (len(grid.header) - grid.text_columns)
    blocks = [
        grid.title and f"## {markdown_text(grid.title)}",
        markdown_text(grid.caption),
        "\n".join([line([*grid.header]), rule, *(line(row.cells) for row in grid.rows)]) if grid.rows else "",
        "\n".join(f"- {markdown_text(note)}" for note in grid.notes),
    ]
    return "\n\n".join(filter(None, blocks)) + "\n"
