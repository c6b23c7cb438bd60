"""Each type's F1 when it is asked for alone, and when with all of its corpus's types."""

from pathlib import Path
from typing import Annotated

import cyclopts
from measuring import table_head, table_row

from inerd_train import Entity, Tagger
from inerd_train.corpora.corpus import Sentence
from inerd_train.corpora.opening import open_corpora


def f1(sentences: list[Sentence], found: list[list[Entity]], label: str, name: str) -> float:
    gold = {(row, *span[:2]) for row, each in enumerate(sentences) for span in each.spans if span.type == label}
    predicted = {(row, *entity[:2]) for row, each in enumerate(found) for entity in each if entity.type == name}
    return 200 * len(gold & predicted) / max(len(gold) + len(predicted), 1)


def main(
    model: str,
    *datasets: str,
    sentences: int = 300,
    data_dir: Annotated[Path | None, cyclopts.Parameter(env_var="INERD_DATA_DIR")] = None,
) -> None:
    """Score an even sample of each corpus's validation sentences."""
    tagger = Tagger.from_pretrained(model)
    table_head("corpus", "type", "entities", "with the others", "alone")
    for corpus in open_corpora(datasets, data_dir=data_dir):
        labelled = list(corpus.splits["validation"].read())
        labelled = labelled[:: max(len(labelled) // sentences, 1)][:sentences]
        words = [sentence.words for sentence in labelled]
        together = tagger.tag_words(words, corpus.types.values())
        for label, name in corpus.types.items():
            scores = (f1(labelled, found, label, name) for found in (together, tagger.tag_words(words, [name])))
            table_row(corpus.name, name, sum(span.type == label for each in labelled for span in each.spans), *scores)


if __name__ == "__main__":
    cyclopts.run(main)
