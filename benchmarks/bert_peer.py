"""Tagging against the peer that most users would pick: transformers' pipeline on dslim/bert-base-NER."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import cyclopts
import torch
import transformers
from measuring import seconds, table_head, table_row
from prose import as_prose

from inerd_train import Tagger
from inerd_train.corpora.opening import open_corpora
from inerd_train.runtime.device import has_bf16

PEER = "dslim/bert-base-NER"
Found = list[list[tuple[int, int, str]]]


def peer(pipeline: Any, batch_size: int, texts: list[str]) -> Found:
    order = sorted(range(len(texts)), key=lambda row: len(texts[row]))
    found = dict(zip(order, pipeline([texts[row] for row in order], batch_size=batch_size), strict=True))
    return [[(e["start"], e["end"], e["entity_group"]) for e in found[row]] for row in range(len(texts))]


def ours(tagger: Tagger, texts: list[str]) -> Found:
    return [[(e.start, e.end, e.type) for e in entities] for entities in tagger.tag(texts)]


def main(
    *models: str,
    sentences: int = 1000,
    data_dir: Annotated[Path | None, cyclopts.Parameter(env_var="INERD_DATA_DIR")] = None,
) -> None:
    """Time models that were fine-tuned on CoNLL-2003, on an even sample of its validation sentences as prose."""
    transformers.logging.set_verbosity_error()
    labelled = list(open_corpora(["conll2003"], data_dir=data_dir)[0].splits["validation"].read())
    texts, gold = zip(*(as_prose([each]) for each in labelled[:: len(labelled) // sentences][:sentences]), strict=True)
    floats = {"float32": torch.float32} | ({"bf16": torch.bfloat16} if has_bf16(torch.device("cpu")) else {})

    def report(name: str, precision: str, tag: Callable[[list[str]], Found]) -> None:
        tag(list(texts[:32]))
        found: Found = []
        elapsed = seconds(lambda: found.extend(tag(list(texts))))
        right = sum(len(set(one) & set(other)) for one, other in zip(found, gold, strict=True))
        table_row(name, precision, len(texts) / elapsed, f"{200 * right / sum(map(len, [*found, *gold])):.1f}")

    table_head("model", "precision", "sentences/s", "F1")
    for precision, dtype in floats.items():
        pipeline = transformers.pipeline("ner", PEER, aggregation_strategy="first", dtype=dtype, device="cpu")
        for batch_size in (16, 64):
            report(f"{PEER}, batches of {batch_size}", precision, partial(peer, pipeline, batch_size))
    for model in models:
        for precision in (*floats, "int8"):
            report(model, precision, partial(ours, Tagger.from_pretrained(model, precision=precision, device="cpu")))


if __name__ == "__main__":
    cyclopts.run(main)
