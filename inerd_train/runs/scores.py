"""Strict span F1, as seqeval gives it, the set F1 of most generative NER papers, and their table. All in percent."""

from collections.abc import Iterable, Iterator, Sequence
from statistics import fmean
from typing import Any, NamedTuple

from inerd_train.corpora.catalogue import ZERO_SHOT
from inerd_train.runs.grid import Grid, GridRow, markdown_grid, print_grid
from inerd_train.runs.predictions import Prediction


class Counts(NamedTuple):
    correct: int
    predicted: int
    gold: int


def span_counts(prediction: Prediction) -> Counts:
    gold, predicted = set(prediction.gold), {span[:3] for span in prediction.predicted}
    return Counts(
        len(predicted & gold), len(predicted) + len(prediction.invented), len(gold) + len(prediction.unreachable)
    )


def set_counts(prediction: Prediction) -> Counts:
    """Count a sentence's distinct (type, text) pairs, wherever they stand."""
    words = prediction.words
    gold = {(span.type, *words[span.start : span.end]) for span in prediction.gold}
    gold |= {("", *entity) for entity in prediction.unreachable}
    predicted = {(span.type, *words[span.start : span.end]) for span in prediction.predicted}
    return Counts(len(predicted & gold), len(predicted) + len(prediction.invented), len(gold))


def set_f1(predictions: Sequence[Prediction]) -> float:
    correct = total = 0
    for counts in map(set_counts, predictions):
        correct += counts.correct
        total += counts.predicted + counts.gold
    return 200 * correct / total if total else 0.0


def f1_without(predictions: Sequence[Prediction], label: str) -> float:
    """Over the spans of all other labels."""
    correct = total = 0
    for row in predictions:
        gold, predicted = ({span[:3] for span in spans if span.type != label} for spans in (row.gold, row.predicted))
        correct += len(gold & predicted)
        total += len(gold) + len(predicted) + len(row.invented) + len(row.unreachable)
    return 200 * correct / total if total else 0.0


def score(predictions: Sequence[Prediction]) -> dict[str, Any]:
    """An invention is a false positive, and counts against its type too if some span has that type."""
    from seqeval.metrics.sequence_labeling import precision_recall_fscore_support as seqeval_scores

    labels = sorted(
        {span.type for row in predictions for spans in (row.gold, row.predicted, row.unreachable) for span in spans}
    )
    gold, predicted = _tags(predictions, labels)
    precision, recall, f1, _ = seqeval_scores([gold], [predicted], average="micro", zero_division=0)
    by_type = seqeval_scores([gold], [predicted], average=None, zero_division=0)
    return {
        "sentences": len(predictions),
        **_percent(precision, recall, f1),
        "set_f1": set_f1(predictions),
        "per_type": {
            label: {**_percent(*shares), "support": int(support)}
            # Inventions of no known type come last, and get no row: such a type is arbitrary text.
            for label, *shares, support in zip(labels, *by_type, strict=False)
        },
    }


def _percent(precision: float, recall: float, f1: float) -> dict[str, float]:
    return {"precision": 100 * float(precision), "recall": 100 * float(recall), "f1": 100 * float(f1)}


def _tags(predictions: Sequence[Prediction], labels: list[str]) -> tuple[list[str], list[str]]:
    """Tag sequences with one position for each distinct span, not for each word.

    Strict matching asks only whether a span is on both sides, so seqeval gives the same scores for a tenth of the
    work. Types are numbered in sorted order, because seqeval would parse a label's hyphens.
    """
    tag = {label: f"B-{number:09}" for number, label in enumerate(labels)}
    unknown = f"B-{len(labels):09}"
    gold: list[str] = []
    predicted: list[str] = []
    for row in predictions:
        found = {span[:3] for span in row.predicted}
        for span in found.union(row.gold):
            gold.append(tag[span[2]] if span in row.gold else "O")
            predicted.append(tag[span[2]] if span in found else "O")
        for entity in row.unreachable:
            gold.append(tag[entity.type])
            predicted.append("O")
        for invention in row.invented:
            gold.append("O")
            predicted.append(tag.get(invention.type, unknown))
    return gold, predicted


SCORES = ("precision", "recall", "f1", "set_f1")

CAVEATS = {
    "partial": "the local copy is smaller than the published corpus; not comparable with published scores",
    "sampled": "scored on a sample of the split; not comparable with published scores",
    "free": "decoded without the grammar; malformed or invented output counts as wrong",
    "trained": "the model was trained on this corpus, so this is no zero-shot score",
    "short lists": "each group of sentences was asked for its own types and some others, which flatters the score",
    "v12": "OntoNotes v12 has unlabelled Bible sentences; not comparable with scores on the usual smaller split",
}


def caveats(corpus: str, scores: dict[str, Any]) -> list[str]:
    """The keys of `CAVEATS` that apply to one entry of metrics.json."""
    applies = {
        "partial": scores.get("partial"),
        "sampled": scores.get("sampled"),
        "free": scores.get("decoding") == "free",
        "trained": corpus in ZERO_SHOT and scores.get("trained_on"),
        "short lists": scores.get("short_lists"),
        "v12": corpus == "ontonotes5",
    }
    return [caveat for caveat in CAVEATS if applies[caveat]]


def remarks(corpus: str, scores: dict[str, Any]) -> Iterator[str]:
    """What else a reader of one entry of metrics.json must know."""
    if count := scores.get("also_in_training"):
        yield f"{corpus}: {count:,} of the {scores['sentences']:,} sentences are also in the training data."
    if count := scores.get("seen_and_left_out"):
        yield f"{corpus}: {count:,} more sentences are left out, since the model was trained or validated on them."
    if count := scores.get("unreachable"):
        yield f"{corpus}: {count:,} entities are not whole words of one sentence, and count as missed."
    if labels := scores.get("unknown_labels"):
        yield f"{corpus}: the model never learnt the labels {', '.join(labels):.300}. --type-names can map them."
    if threshold := scores.get("best_threshold"):
        yield f"{corpus}: on validation, F1 is best with --threshold {threshold}."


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
        grid.rows.append(GridRow([*sizes, *(f"{scores[name]:.2f}" for name in SCORES)]))
        if len(metrics) == 1 and not scores.get("short_lists"):
            for label, of_type in scores["per_type"].items():
                figures = (f"{of_type[name]:.2f}" for name in SCORES[:3])
                grid.rows.append(GridRow([f"  {label}", "", "", f"{of_type['support']:,}", *figures, ""], quiet=True))
    if len(metrics) > 1:
        means = (f"{fmean(scores[name] for scores in metrics.values()):.2f}" for name in SCORES)
        grid.rows.append(GridRow(["mean", "", "", "", *means], opens_section=True))
    grid.notes = [*met.values(), *(note for corpus, scores in metrics.items() for note in remarks(corpus, scores))]
    if any("f1_without_misc" in scores for scores in metrics.values()):
        mean = fmean(scores.get("f1_without_misc", scores["f1"]) for scores in metrics.values())
        grid.notes.append(f"Without the label misc, {'the mean ' * (len(metrics) > 1)}F1 is {mean:.2f}.")
    return grid


def print_scores(metrics: dict[str, Any]) -> None:
    """Print the content of metrics.json: a row for each corpus, then their mean or the one corpus's types."""
    print_grid(_grid(metrics))


def markdown_scores(metrics: dict[str, Any]) -> str:
    return markdown_grid(_grid(metrics))
