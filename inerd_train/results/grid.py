"""A table of plain text, and how it is written to a terminal and as Markdown."""

import re
from dataclasses import dataclass, field

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text


@dataclass
class Row:
    cells: list[str]
    quiet: bool = False
    """Figures to compare with, or details of the row above."""
    opens_section: bool = False


@dataclass
class Grid:
    title: str
    header: list[str]
    rows: list[Row] = field(default_factory=list)
    text_columns: int = 1
    """How many columns, from the left, hold words. The others hold numbers."""
    caption: str = ""
    notes: list[str] = field(default_factory=list)


def _printable(text: str) -> str:
    """Labels and paths are the user's text: they must not break a row or steer the terminal."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", text)


def print_grid(grid: Grid) -> None:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for column, name in enumerate(grid.header):
        table.add_column(Text(_printable(name)), justify="left" if column < grid.text_columns else "right")
    for row in grid.rows:
        if row.opens_section:
            table.add_section()
        table.add_row(*(Text(_printable(cell)) for cell in row.cells), style="dim" if row.quiet else None)
    # At its own width, rich would shorten cells to fit the 80 columns that it assumes for a log file.
    console = Console(width=100_000)
    console.print()
    for line, style in (grid.title, "bold"), (grid.caption, "dim"):
        if line:
            console.print(Text(_printable(line), style))
    if grid.rows:
        console.print(table)
    for note in grid.notes:
        console.print(Text(_printable(note)))


def markdown_text(text: str) -> str:
    # An underscore between two letters is never emphasis.
    return re.sub(r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", _printable(text))


def markdown_grid(grid: Grid) -> str:
    def line(cells: list[str]) -> str:
        return "| " + " | ".join(map(markdown_text, cells)) + " |"

    rule = "|" + "---|" * grid.text_columns + "--:|" * (len(grid.header) - grid.text_columns)
    blocks = [
        grid.title and f"## {markdown_text(grid.title)}",
        markdown_text(grid.caption),
        "\n".join([line(grid.header), rule, *(line(row.cells) for row in grid.rows)]) if grid.rows else "",
        "\n".join(f"- {markdown_text(note)}" for note in grid.notes),
    ]
    return "\n\n".join(filter(None, blocks)) + "\n"
