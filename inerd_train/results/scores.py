"""Strict span F1, as seqeval gives it, and the set F1 of most generative NER papers. All in percent."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from inerd_train.results.predictions import Prediction


class Counts(NamedTuple):
    correct: int
    predicted: int
    gold: int


def span_counts(prediction: Prediction) -> Counts:
    gold, predicted = set(prediction.gold), {span[:3] for span in prediction.predicted}
    return Counts(len(predicted & gold), len(predicted) + len(prediction.invented), len(gold))


def set_counts(prediction: Prediction) -> Counts:
    """Count a sentence's distinct (type, text) pairs, wherever they stand."""
    words = prediction.words
    gold = {(span.type, *words[span.start : span.end]) for span in prediction.gold}
    predicted = {(span.type, *words[span.start : span.end]) for span in prediction.predicted}
    return Counts(len(predicted & gold), len(predicted) + len(prediction.invented), len(gold))


def set_f1(predictions: Sequence[Prediction]) -> float:
    correct = total = 0
    for counts in map(set_counts, predictions):
        correct += counts.correct
        total += counts.predicted + counts.gold
    return 200 * correct / total if total else 0.0


def score(predictions: Sequence[Prediction]) -> dict[str, Any]:
    """An invention is a false positive, and counts against its type too if some span has that type."""
    from seqeval.metrics.sequence_labeling import precision_recall_fscore_support as seqeval_scores

    labels = sorted({span.type for row in predictions for spans in (row.gold, row.predicted) for span in spans})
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
        for invention in row.invented:
            gold.append("O")
            predicted.append(tag.get(invention.type, unknown))
    return gold, predicted
