"""Entities as Label Studio takes them from a model."""

from collections.abc import Sequence
from statistics import fmean
from typing import Any

from inerd_train.decoding.search import Entity


def prediction(text: str, entities: Sequence[Entity], from_name: str, to_name: str) -> dict[str, Any]:
    """One prediction for the project's `Labels` tag `from_name`, which labels its `Text` tag `to_name`.

    Label Studio counts code points, as Python does: an emoji is one, and CRLF is two.
    """
    result = [
        {
            "from_name": from_name,
            "to_name": to_name,
            "type": "labels",
            "value": {"start": start, "end": end, "text": text[start:end], "labels": [label]},
            "score": round(score, 4),
        }
        for start, end, _, label, score in entities
    ]
    return {"result": result, "score": round(fmean(entity.score for entity in entities), 4) if entities else 0.0}
