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


def main(model: str, *, kilobytes: tuple[int, int] = (10, 300)) -> None:
    """Each figure includes loading the model. A tiny model leaves the formats' own cost the most room to show."""
    through_spacy(model, paragraphs(1))  # Pays for the imports.
    table_head("input", "output", "CPU seconds", "against jsonl", "added memory, MB")
    for size in kilobytes:
        with tempfile.TemporaryDirectory() as folder:
            texts, file = paragraphs(size * 1000), Path(folder, "in.jsonl")
            file.write_text("".join(json.dumps({"id": n, "text": text}) + "\n" for n, text in enumerate(texts)))
            jobs = {
                name: partial(
                    tag_documents, [file], PredictSettings(model=model, format=name, output=Path(folder, name))
                )
                for name in get_args(OutputFormat)
            }
            jobs["spaCy"] = partial(through_spacy, model, texts)
            costs = {name: measure(work) for name, work in jobs.items()}
        for name, (seconds, memory) in costs.items():
            table_row(f"{size} kB, {len(texts):,} documents", name, seconds, seconds / costs["jsonl"][0], memory)


if __name__ == "__main__":
    cyclopts.run(main)
