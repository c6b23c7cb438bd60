"""What a report takes from a predictions file, and the paired bootstrap."""

import hashlib
import random
from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from inerd_train.runs.error_analysis import explanation
from inerd_train.runs.predictions import Mistake, Prediction, mistakes, read_predictions
from inerd_train.runs.scores import span_counts

EXAMPLES_PER_KIND = 4
RESAMPLES = 10_000


@dataclass
class Analysis:
    """Small, so that a study's predictions need never be in memory together."""

    sentences: str
    """A digest of the words and the gold spans."""
    counts: np.ndarray
    """For each sentence: correct, predicted and gold spans."""
    kinds: Counter[str]
    examples: dict[str, list[tuple[Prediction, Mistake]]]
    confusion: dict[str, dict[str, int]]
    by_threshold: list[dict[str, float]]


def analyse(path: Path) -> Analysis:
    predictions = read_predictions(path)
    digest = hashlib.sha256()
    by_kind = defaultdict(list)
    for prediction in predictions:
        digest.update(repr((prediction.words, [tuple(span) for span in prediction.gold])).encode())
        for mistake in mistakes(prediction):
            by_kind[mistake.kind].append((prediction, mistake))
    return Analysis(
        digest.hexdigest(),
        np.array([span_counts(prediction) for prediction in predictions], dtype=np.int32).reshape(-1, 3),
        Counter({kind: len(found) for kind, found in by_kind.items()}),
        {kind: random.Random(0).sample(found, min(len(found), EXAMPLES_PER_KIND)) for kind, found in by_kind.items()},
        **explanation(predictions),
    )


def f1(totals: np.ndarray) -> np.ndarray:
    """Micro-F1 from sums of `Analysis.counts`, along the last axis."""
    return 200 * totals[..., 0] / np.maximum(totals[..., 1] + totals[..., 2], 1)


def paired_bootstrap(first: np.ndarray, second: np.ndarray) -> tuple[float, float]:
    """The 95% percentile interval of the second's F1 minus the first's, drawing the same sentences for both."""
    # Sentences with equal counts are interchangeable, so draw how often each pattern occurs: the cost hardly grows
    # with the corpus.
    patterns, frequency = np.unique(np.hstack([first, second]), axis=0, return_counts=True)
    draws = np.random.default_rng(0).multinomial(len(first), frequency / len(first), size=RESAMPLES)
    totals = draws @ patterns
    low, high = np.percentile(f1(totals[:, 3:]) - f1(totals[:, :3]), [2.5, 97.5])
    return float(low), float(high)
