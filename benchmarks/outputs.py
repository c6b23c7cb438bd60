"""What each output format of `inerd predict`, and the spaCy component, costs beside JSON Lines."""

import json
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import get_args

import cyclopts
import spacy
from measuring import peak_memory, table_head, table_row
from scaling import paragraphs

from inerd_train.runtime.settings import OutputFormat, PredictSettings
from inerd_train.serving import spacy_component  # noqa: F401
from inerd_train.serving.tagging import tag_documents


def measure(work: Callable[[], object]) -> tuple[float, int]:
    """CPU seconds, and the MB that the work adds to the process at its peak."""
    with peak_memory() as peak:
        began = time.process_time()
        work()
        seconds = time.process_time() - began
    return seconds, round(peak.gib * 1024)


def through_spacy(model: str, texts: list[str]) -> int:
    nlp = spacy.blank("en")
    nlp.add_pipe("inerd", config={"model": model})
    return sum(len(doc.ents) for doc in nlp.pipe(texts))


def costs(model: str, texts: list[str]) -> dict[str, tuple[float, int]]:
    found = {}
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "in.jsonl")
        file.write_text("".join(json.dumps({"id": number, "text": text}) + "\n" for number, text in enumerate(texts)))
        for name in get_args(OutputFormat):
            settings = PredictSettings(model=model, format=name, output=Path(folder, name))
            found[name] = measure(partial(tag_documents, [file], settings))
    return found | {"spaCy": measure(partial(through_spacy, model, texts))}


def main(model: str, *, kilobytes: tuple[int, int] = (10, 200)) -> None:
    """Each figure includes loading the model. A tiny model leaves the formats' own cost the most room to show."""
    costs(model, paragraphs(1))  # Pays for the imports.
    table_head("input", "output", "CPU seconds", "against jsonl", "added memory, MB")
    for size in kilobytes:
        found = costs(model, texts := paragraphs(size * 1000))
        for name, (seconds, memory) in found.items():
            table_row(f"{size} kB, {len(texts):,} documents", name, seconds, seconds / found["jsonl"][0], memory)


if __name__ == "__main__":
    cyclopts.run(main)
