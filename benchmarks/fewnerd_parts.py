"""Divide a copy of Few-NERD anew, without the sentences that the ready model has met.

The ready model learnt from the published validation split, and a partial copy has little else.
"""

from pathlib import Path
from random import Random
from typing import Annotated

from cyclopts import Parameter, run

from inerd_train.corpora.corpus import Sentence, text_key
from inerd_train.corpora.opening import open_corpora
from inerd_train.models.seen import SeenText
from inerd_train.models.source import READY_FOLDER

SHARES = {"test": slice(1500), "validation": slice(1500, 2000), "train": slice(2000, None)}


def columns(sentence: Sentence) -> str:
    tags = {word: span.type for span in sentence.spans for word in range(span.start, span.end)}
    return "".join(f"{word}\t{tags.get(place, 'O')}\n" for place, word in enumerate(sentence.words))


def main(target: Path, /, data_dir: Annotated[Path | None, Parameter(env_var="INERD_DATA_DIR")] = None) -> None:
    """Write `target`/fewnerd, for use with `--data-dir target`."""
    seen = {key for keys in SeenText.read(READY_FOLDER) for key in keys.tolist()}
    (corpus,) = open_corpora(["fewnerd"], data_dir=data_dir)
    by_key = {text_key(sentence.words): sentence for sentence in corpus.splits["validation"].read()}
    unseen = [sentence for key, sentence in by_key.items() if key not in seen]
    Random(0).shuffle(unseen)
    (target / "fewnerd").mkdir(parents=True, exist_ok=True)
    for split, share in SHARES.items():
        (target / "fewnerd" / f"{split}.txt").write_text("\n".join(map(columns, unseen[share])), encoding="utf-8")
        print(f"{split}: {len(unseen[share]):,} sentences")


if __name__ == "__main__":
    run(main)
