"""The table of scores that ends a run."""

from collections.abc import Iterable
from statistics import fmean
from typing import Any

from inerd_train.results.grid import Grid, Row, markdown_grid, print_grid

SCORES = ("precision", "recall", "f1", "set_f1")

CAVEATS = {
    "partial": "the local copy is smaller than the published corpus; not comparable with published scores",
    "sampled": "scored on a sample of the split; not comparable with published scores",
    "free": "decoded without the grammar; malformed or invented output counts as wrong",
    "v12": "OntoNotes v12 has unlabelled Bible sentences; not comparable with scores on the usual smaller split",
}


def caveats(corpus: str, scores: dict[str, Any]) -> list[str]:
    """The keys of `CAVEATS` that apply to one entry of metrics.json."""
    applies = {
        "partial": scores.get("partial"),
        "sampled": scores.get("sampled"),
        "free": scores.get("decoding") == "free",
        "v12": corpus == "ontonotes5",
    }
    return [caveat for caveat in CAVEATS if applies[caveat]]


def marked(name: str, marks: Iterable[str]) -> str:
    listed = ", ".join(marks)
    return f"{name} ({listed})" if listed else name


def _grid(metrics: dict[str, Any]) -> Grid:
    grid = Grid("", ["corpus", "split", "sentences", "entities", "precision", "recall", "F1", "set F1"], text_columns=2)
    met: dict[str, str] = {}
    for corpus, scores in metrics.items():
        marks = caveats(corpus, scores)
        met |= {mark: f"{mark}: {CAVEATS[mark]}." for mark in marks}
        entities = sum(of_type["support"] for of_type in scores["per_type"].values())
        sizes = [marked(corpus, marks), scores["split"], f"{scores['sentences']:,}", f"{entities:,}"]
        grid.rows.append(Row([*sizes, *(f"{scores[name]:.2f}" for name in SCORES)]))
        if len(metrics) == 1:
            for label, of_type in scores["per_type"].items():
                figures = (f"{of_type[name]:.2f}" for name in SCORES[:3])
                grid.rows.append(Row([f"  {label}", "", "", f"{of_type['support']:,}", *figures, ""], quiet=True))
    if len(metrics) > 1:
        means = (f"{fmean(scores[name] for scores in metrics.values()):.2f}" for name in SCORES)
        grid.rows.append(Row(["mean", "", "", "", *means], opens_section=True))
    grid.notes = list(met.values())
    return grid


def print_scores(metrics: dict[str, Any]) -> None:
    """Print the content of metrics.json: a row for each corpus, then their mean or the one corpus's types."""
    print_grid(_grid(metrics))


def markdown_scores(metrics: dict[str, Any]) -> str:
    return markdown_grid(_grid(metrics))
