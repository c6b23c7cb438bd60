"""How much F1 and time raw text costs: a validation split as given, against the same sentences written as prose."""

import re
import textwrap
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

import cyclopts

from inerd_train import Entity, Tagger
from inerd_train.corpora.corpus import Sentence, Span
from inerd_train.corpora.opening import open_corpora
from inerd_train.text.words import split_text

NO_SPACE_BEFORE = re.compile(r"[.,;:!?%)\]]+|n't|'(s|re|ve|ll|d|m)?", re.IGNORECASE)
SENTENCES_PER_DOCUMENT = 20


def as_prose(sentences: Iterable[Sentence]) -> tuple[str, list[Span]]:
    """Running text, with the entities in characters. What has no full stop, such as a headline, ends a paragraph."""
    text, spans = "", []
    for sentence in sentences:
        starts, after_opening, in_quotes = [], True, False
        for word in sentence.words:
            in_quotes ^= word == '"'
            if not (after_opening or NO_SPACE_BEFORE.fullmatch(word) or (word == '"' and not in_quotes)):
                text += " "
            starts.append(len(text))
            text += word
            after_opening = word in ("(", "[", "$") or (word == '"' and in_quotes)
        for start, end, label in sentence.spans:
            spans.append(Span(starts[start], starts[end - 1] + len(sentence.words[end - 1]), label))
        text += " " if text.endswith((".", "?", "!", '."')) else "\n\n"
    return text, spans


def wrapped(text: str) -> str:
    """Line breaks in place of spaces, so that no offset moves."""
    wrapper = textwrap.TextWrapper(72, break_long_words=False, break_on_hyphens=False)
    return "\n".join(wrapper.fill(line) for line in text.split("\n"))


def f1(gold: list[list[Span]], found: list[list[Entity]]) -> float:
    pairs = zip(gold, found, strict=True)
    correct = sum(len(set(spans) & {(e.start, e.end, e.type) for e in entities}) for spans, entities in pairs)
    return 200 * correct / (sum(map(len, gold)) + sum(map(len, found)))


def main(
    model: str,
    *,
    dataset: str = "conll2003",
    data_dir: Annotated[Path | None, cyclopts.Parameter(env_var="INERD_DATA_DIR")] = None,
    limit: int | None = None,
) -> None:
    """Print F1 and CPU seconds for each way to pass the validation split to a model fine-tuned on it."""
    sentences = list(open_corpora([dataset], data_dir=data_dir)[0].splits["validation"].read())[:limit]
    alone = [as_prose([sentence]) for sentence in sentences]
    starts = range(0, len(sentences), SENTENCES_PER_DOCUMENT)
    documents = [as_prose(sentences[start : start + SENTENCES_PER_DOCUMENT]) for start in starts]
    tagger = Tagger.from_pretrained(model)
    tagger.tag([text for text, _ in alone[:50]])  # Warm up.

    print(f"{len(sentences):,} sentences\n\n| input | F1 | CPU seconds |\n|---|--:|--:|")
    for name, tag, examples in [
        ("the corpus's words", tagger.tag_words, sentences),
        ("prose, a sentence a text", tagger.tag, alone),
        (f"prose, {SENTENCES_PER_DOCUMENT} sentences a text", tagger.tag, documents),
        ("the same, wrapped at 72 columns", tagger.tag, [(wrapped(text), spans) for text, spans in documents]),
    ]:
        began = time.process_time()
        found = tag([given for given, _ in examples])
        seconds = time.process_time() - began
        print(f"| {name} | {f1([spans for _, spans in examples], found):.2f} | {seconds:.1f} |", flush=True)

    began = time.process_time()
    count = sum(1 for text, _ in documents for _ in split_text(text))
    print(f"\nSplitting alone: {count / (time.process_time() - began):,.0f} sentences a CPU second.")


if __name__ == "__main__":
    cyclopts.run(main)
