"""A scored sentence, its mistakes, and its line in a run's `predictions/<dataset>.jsonl`."""

import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from inerd_train.corpora.corpus import ScoredSpan, Span, Unplaced
from inerd_train.runtime.errors import InerdError
from inerd_train.runtime.files import atomic


class Prediction(NamedTuple):
    words: list[str]
    gold: list[Span]
    predicted: list[ScoredSpan]
    invented: list[Unplaced]
    """Output of free decoding that is malformed, of no listed type, or not in the sentence. It counts as wrong."""
    unreachable: Sequence[Unplaced] = ()
    """Gold that is not whole words of the sentence. It counts as missed."""


def write_predictions(path: Path, predictions: Iterable[Prediction]) -> None:
    with atomic(path) as draft, draft.open("w", encoding="utf-8") as file:
        for prediction in predictions:
            line = {
                "tokens": prediction.words,
                "gold": [span._asdict() for span in prediction.gold],
                "predicted": [span._asdict() for span in prediction.predicted],
            }
            if prediction.invented:
                line["invented"] = [invention._asdict() for invention in prediction.invented]
            if prediction.unreachable:
                line["unreachable"] = [entity._asdict() for entity in prediction.unreachable]
            file.write(json.dumps(line, ensure_ascii=False) + "\n")


def read_predictions(path: Path) -> list[Prediction]:
    predictions = []
    with path.open("rb") as file:
        for number, line in enumerate(file, 1):
            if line.strip():
                try:
                    predictions.append(_parse(line))
                except (ValueError, KeyError, TypeError) as error:
                    raise InerdError(
                        f"{path}, line {number}, is not a prediction ({type(error).__name__}: {error}). "
                        "`inerd evaluate` writes the file anew."
                    ) from error
    return predictions


def _place(span: dict[str, Any]) -> tuple[int, int, str]:
    return int(span["start"]), int(span["end"]), span["type"]


def _parse(line: bytes) -> Prediction:
    row = json.loads(line)
    return Prediction(
        row["tokens"],
        [Span(*_place(span)) for span in row["gold"]],
        [ScoredSpan(*_place(span), float(span["score"])) for span in row["predicted"]],
        [Unplaced(**invention) for invention in row.get("invented", ())],
        tuple(Unplaced(**entity) for entity in row.get("unreachable", ())),
    )


KINDS = ("wrong type", "wrong boundary", "missed", "spurious", "unreachable", "invented")


class Mistake(NamedTuple):
    kind: str
    gold: Span | Unplaced | None
    predicted: ScoredSpan | Unplaced | None


def mistakes(prediction: Prediction) -> list[Mistake]:
    """What went wrong, by kind. Each wrong span is in one mistake, so the counts add up to the false ones."""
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
    result += [Mistake("unreachable", entity, None) for entity in prediction.unreachable]
    return result + [Mistake("invented", None, invention) for invention in prediction.invented]


def mention(words: list[str], span: Span | ScoredSpan | Unplaced) -> str:
    return span.text if isinstance(span, Unplaced) else " ".join(words[span.start : span.end])
