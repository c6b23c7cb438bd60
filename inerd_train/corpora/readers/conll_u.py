"""CoNLL-U, with each word's entity tag in the MISC column."""

import re
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path

from inerd_train.corpora.readers.tags import Record, TagReader
from inerd_train.text.lines import Lines, fault

TAG_IN_MISC = re.compile(r"(?m)^\d+(?:\t[^\t\n]*){8}\t(?:[^\t\n]*\|)?(\w+)=(?:O|[BIESLU]-[^|\s]+)(?:\||\s*$)")


def read_conllu(path: Path, lines: Lines, key: str, tag_reader: TagReader) -> Iterator[Record]:
    """`key` is the tag's name in MISC. A word without it is outside entities."""
    import conllu

    document = 0
    for is_sentence, group in groupby(lines, lambda line: bool(line[1].strip())):
        if not is_sentence:
            continue
        numbers, texts = zip(*group, strict=True)
        document += any(text.startswith("# newdoc") for text in texts)
        try:
            sentence = conllu.parse_token_and_metadata("\n".join(text.rstrip() for text in texts))
            # The parts of a contraction carry the tags, and the line for the whole does not.
            words = [token for token in sentence if isinstance(token["id"], int)]
            tags = [(word["misc"] or {}).get(key, "O") for word in words]
        except (conllu.exceptions.ParseException, KeyError) as error:
            raise fault(path, numbers[0], f"this sentence is not CoNLL-U, with ten columns ({error}).") from None
        yield Record(
            [word["form"] for word in words], tag_reader.spans(tags, numbers[-len(tags) :]), numbers[0], document
        )
