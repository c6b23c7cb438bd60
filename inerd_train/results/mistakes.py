"""What went wrong in a sentence, by kind."""

from typing import NamedTuple

from inerd_train.corpora.sentence import Span
from inerd_train.results.predictions import Invention, Prediction, ScoredSpan

KINDS = ("wrong type", "wrong boundary", "missed", "spurious", "invented")


class Mistake(NamedTuple):
    kind: str
    gold: Span | None
    predicted: ScoredSpan | Invention | None


def mistakes(prediction: Prediction) -> list[Mistake]:
    """Each wrong span is in exactly one mistake, so the counts add up to the false positives and negatives."""
    found = {span[:3]: span for span in prediction.predicted}
    missed = [span for span in prediction.gold if found.pop(span, None) is None]
    extra = list(found.values())
    result = []
    for gold in missed:
        touching = [span for span in extra if span.start < gold.end and gold.start < span.end]
        if not touching:
            result.append(Mistake("missed", gold, None))
            continue
        nearest = max(touching, key=lambda span: min(span.end, gold.end) - max(span.start, gold.start))
        extra.remove(nearest)
        result.append(Mistake("wrong type" if nearest[:2] == gold[:2] else "wrong boundary", gold, nearest))
    result += [Mistake("spurious", None, span) for span in extra]
    return result + [Mistake("invented", None, invention) for invention in prediction.invented]


def mention(words: list[str], span: Span | ScoredSpan | Invention) -> str:
    return span.text if isinstance(span, Invention) else " ".join(words[span.start : span.end])
