"""Results as labelled data, to correct or to train on: CoNLL columns, Label Studio's tasks and doccano's rows."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from typing import BinaryIO

from inerd_train.corpora.corpus import Span
from inerd_train.corpora.readers.marked_text import DOCCANO_STAMP, MODEL_VERSION
from inerd_train.corpora.readers.token_lines import DOCUMENT_MARK
from inerd_train.decoding.search import Entity
from inerd_train.serving.conversion import TaggedDocuments
from inerd_train.serving.label_studio import prediction
from inerd_train.serving.output import encoded, to_json
from inerd_train.text.words import Cuts, Place, split_text


def write_label_studio(tagged: TaggedDocuments, stream: BinaryIO) -> None:
    """The names are those of Label Studio's template for named entities."""
    stream.write(b"[")
    for number, ((text, columns), entities) in enumerate(tagged):
        predicted = {"model_version": MODEL_VERSION} | prediction(text, entities, "label", "text")
        task = {"data": columns | {"text": text}, "predictions": [predicted]}
        stream.write(encoded((",\n" if number else "\n") + to_json(task)))
    stream.write(b"\n]\n")


def write_doccano(tagged: TaggedDocuments, stream: BinaryIO) -> None:
    """The input's columns stand apart, since doccano gives a meaning to names such as id, label and filename."""
    for (text, columns), entities in tagged:
        units = _in_utf16(text, entities)
        label = [[units[entity.start], units[entity.end], entity.type] for entity in entities]
        row = {"text": text, "label": label} | ({"meta": columns} if columns else {}) | DOCCANO_STAMP
        stream.write(encoded(to_json(row) + "\n"))


def _in_utf16(text: str, entities: list[Entity]) -> dict[int, int]:
    """Each entity's start and end, as JavaScript counts them."""
    units, last = {0: 0}, 0
    for edge in sorted({edge for entity in entities for edge in entity[:2]}):
        units[edge] = units[last] + len(text[last:edge].encode("utf-16-le", "surrogatepass")) // 2
        last = edge
    return units


def write_conll(tagged: TaggedDocuments, stream: BinaryIO, cuts: Cuts) -> None:
    depth = max((level + 1 for _, entities in tagged for level in _levels(entities)), default=1)
    for (text, _), entities in tagged:
        stream.write(encoded(DOCUMENT_MARK + "\tO" * depth + "\n\n"))
        for places, spans in _sentences(text, entities, cuts):
            tags = [["O"] * len(places) for _ in range(depth)]
            for level, (start, end, name) in spans:
                name = " ".join(name.split())
                tags[level][start:end] = [f"B-{name}"] + [f"I-{name}"] * (end - start - 1)
            words = (text[start:end] for start, end in places)
            stream.write(encoded("\n".join(map("\t".join, zip(words, *tags, strict=True))) + "\n\n"))


def _levels(entities: list[Entity]) -> list[int]:
    """The column of each entity: the first that no entity inside it, or across its start, has taken."""
    levels, ends = [0] * len(entities), list[int]()
    for index in sorted(range(len(entities)), key=lambda index: (entities[index].end, -entities[index].start)):
        start, end = entities[index][:2]
        levels[index] = level = next((level for level, taken in enumerate(ends) if taken <= start), len(ends))
        ends[level : level + 1] = [end]
    return levels


def _sentences(text: str, entities: list[Entity], cuts: Cuts) -> Iterator[tuple[list[Place], list[tuple[int, Span]]]]:
    """The text, split as it was for tagging. Each entity comes with its level, and counts words."""
    waiting = sorted(zip(entities, _levels(entities), strict=True), reverse=True)
    for places in split_text(text, cuts):
        starts, ends = zip(*places, strict=True)
        spans = []
        while waiting and waiting[-1][0].start < ends[-1]:
            entity, level = waiting.pop()
            spans.append((level, Span(bisect_right(ends, entity.start), bisect_left(starts, entity.end), entity.type)))
        yield places, spans
