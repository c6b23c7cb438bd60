"""The report as one HTML page, with no script and nothing to fetch."""

from collections import defaultdict
from collections.abc import Iterator
from html import escape
from importlib.resources import files

from inerd_train.corpora.sentence import Span
from inerd_train.results.comparison.charts import Line, chart, line_style, thinned
from inerd_train.results.comparison.content import CorpusDetails, Report
from inerd_train.results.comparison.figures import SYMBOLS
from inerd_train.results.comparison.published import corpora_name
from inerd_train.results.comparison.runs import Run
from inerd_train.results.grid import Figure, Grid, as_figure
from inerd_train.results.highlight import PAGE_END, Mark, highlight, page_start
from inerd_train.results.mistakes import KINDS, Mistake
from inerd_train.results.predictions import Invention, Prediction, ScoredSpan

CONTEXT_WORDS = 12
LONGEST_INVENTION = 200
WIDEST_NUMBER = 9
LONGEST_UNBROKEN = 24
SIGNS = "".join(SYMBOLS.values()) + "!*"


def page(report: Report) -> str:
    sections = [(grid.title, _table(grid)) for grid in report.tables]
    sections += [
        ("Curves", "".join(_curves(report))),
        ("Types and errors", "".join(_details(report, details) for details in report.details)),
        ("Runs", _table(report.run_list)),
    ]
    sections = [(title, body) for title, body in sections if body]
    finished = sum(run.state == "finished" for run in report.runs)
    links = (f'<a href="#s{number}">{escape(title.split(". ")[0])}</a>' for number, (title, _) in enumerate(sections))
    parts = [
        page_start(report.title, files(__package__).joinpath("page.css").read_text(encoding="utf-8")),
        f"<h1>{escape(report.title)}</h1>\n",
        f'<p class="caption">Runs finished: {finished} of {len(report.runs)}. Scores are in percent. F1 counts exact '
        "spans; set F1 counts each sentence's distinct pairs of type and text.</p>\n",
        f"<nav>{''.join(links)}</nav>\n<main>\n",
    ]
    if report.gaps.rows or report.gaps.notes:
        parts.append(f'<section class="gaps"><h2>Gaps</h2>{_table(report.gaps)}</section>\n')
    for number, (title, body) in enumerate(sections):
        parts.append(f'<section><h2 id="s{number}">{escape(title)}</h2>\n{body}</section>\n')
    return "".join(parts) + "</main>\n" + PAGE_END


def _table(grid: Grid) -> str:
    parts = [f'<p class="caption">{escape(grid.caption)}</p>'] if grid.caption else []
    if grid.rows:
        rows = [[as_figure(cell) for cell in row.cells] for row in grid.rows]
        digits = [min(max(len(cell.number) for cell in column), WIDEST_NUMBER) for column in zip(*rows, strict=True)]
        header = "".join(f"<th>{escape(name)}</th>" for name in grid.header)
        parts.append(f'<div class="scroll"><table><thead><tr>{header}</tr></thead><tbody>\n')
        for row, cells in zip(grid.rows, rows, strict=True):
            classes = "quiet " * row.quiet + "section" * row.opens_section
            line = (_cell(cell, digits[n] if n >= grid.text_columns else 0) for n, cell in enumerate(cells))
            parts.append(f'<tr class="{classes}">{"".join(line)}</tr>\n')
        parts.append("</tbody></table></div>")
    if grid.notes:
        parts.append(f'<ul class="notes">{"".join(f"<li>{escape(note)}</li>" for note in grid.notes)}</ul>')
    return "".join(parts)


def _cell(cell: Figure, digits: int) -> str:
    """Numbers are set right in a box as wide as the column's longest, so that their tails do not shift them."""
    classes = "number " * bool(digits) + "bar " * (cell.shade is not None) + "alert" * cell.alert
    classes += " short" * (len(cell.number) <= LONGEST_UNBROKEN)
    style = f"--digits:{digits * 0.92:.1f}ch" + ("" if cell.shade is None else f";--shade:{cell.shade:.3f}")
    spread = cell.tail.rstrip(SIGNS)
    tail = f"<small>{escape(spread)}</small><b>{cell.tail[len(spread) :]}</b>" if cell.tail else ""
    return f'<td class="{classes}" style="{style}"><span>{escape(cell.number)}</span>{tail}</td>'


def _curves(report: Report) -> Iterator[str]:
    """A pair of charts for each command and training corpus. A setup keeps its colour throughout."""
    setups = {run: pool.setup for pool in report.pools for run in pool.runs}
    groups: dict[str, list[Run]] = defaultdict(list)
    for run in report.runs:
        if run.steps:
            groups[f"{run.command} on {corpora_name(run.config['data'])}"].append(run)
    styles: dict[str, int] = {}
    for title, runs in groups.items():
        names = [setups[run].full_name if run in setups else run.name for run in runs]
        losses, scores = [], []
        for run, name in zip(runs, names, strict=True):
            style = styles.setdefault(name, len(styles))
            losses.append(Line(run.name, style, thinned([(step["epoch"], step["loss"]) for step in run.steps])))
            scores.append(Line(run.name, style, thinned([(entry["epoch"], entry["f1"]) for entry in run.validations])))
        legend = "".join(
            f'<li><svg class="line" {line_style(styles[name])}><polyline points="0,5 22,5"/></svg>{escape(name)}</li>'
            for name in dict.fromkeys(names)
        )
        charts = chart("Training loss", losses, from_zero=True) + chart("Validation F1", scores, from_zero=False)
        yield f'<h3>{escape(title)}</h3><ul class="legend">{legend}</ul><div class="charts">{charts}</div>\n'


def _details(report: Report, details: CorpusDetails) -> str:
    examples: list[str] = []
    for pool in details.pools:
        run, _ = pool.scored[0]
        analysis = report.analyses.get((run, pool.corpus))
        if analysis is None or not analysis.examples:
            continue
        kinds = "".join(
            f"<div><h4>{kind}: {len(found)} of {analysis.kinds[kind]:,}</h4>"
            f"{''.join(_example(*example) for example in found)}</div>"
            for kind in KINDS
            if (found := analysis.examples.get(kind))
        )
        examples.append(
            f"<details{'' if examples else ' open'}><summary>{escape(pool.name)}: {escape(run.name)}</summary>"
            f'<div class="examples">{kinds}</div></details>\n'
        )
    return (
        f'<details class="corpus"{" open" if details is report.details[0] else ""}>'
        f"<summary>{escape(details.title)}</summary>\n<h3>F1 by type</h3>{_table(details.per_type)}"
        f"<h3>Errors by kind</h3>{_table(details.errors)}"
        f"{'<h3>Random examples, with only the error marked</h3>' if examples else ''}{''.join(examples)}</details>\n"
    )


def _example(prediction: Prediction, mistake: Mistake) -> str:
    """The gold and the predicted reading of the words around one mistake."""
    words = prediction.words
    if isinstance(mistake.predicted, Invention):
        text, label = mistake.predicted
        text = text[:LONGEST_INVENTION]
        gold = _marked(words, prediction.gold, 0, len(words))
        predicted = highlight(text, [Mark(0, len(text), label[:LONGEST_INVENTION])])
    else:
        spans = [span for span in (mistake.gold, mistake.predicted) if span]
        start = max(min(span.start for span in spans) - CONTEXT_WORDS, 0)
        end = min(max(span.end for span in spans) + CONTEXT_WORDS, len(words))
        gold = _marked(words, [mistake.gold] if mistake.gold else [], start, end)
        predicted = _marked(words, [mistake.predicted] if mistake.predicted else [], start, end)
    return f'<dl class="example"><dt>gold</dt><dd>{gold}</dd><dt>predicted</dt><dd>{predicted}</dd></dl>\n'


def _marked(words: list[str], spans: list[Span] | list[ScoredSpan], start: int, end: int) -> str:
    opening = "… " if start else ""
    marks = []
    for span in spans:
        first = len(opening) + sum(len(word) + 1 for word in words[start : span.start])
        note = f"score {span.score:.2f}" if isinstance(span, ScoredSpan) else ""
        marks.append(Mark(first, first + len(" ".join(words[span.start : span.end])), span.type, note))
    return highlight(opening + " ".join(words[start:end]) + (" …" if end < len(words) else ""), marks)
