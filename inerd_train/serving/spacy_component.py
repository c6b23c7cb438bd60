"""The `inerd` component of spaCy pipelines. spaCy imports this whenever it makes a pipeline, so it imports little."""

import shutil
import warnings
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from spacy.language import Language
from spacy.tokens import Doc, SpanGroup
from spacy.util import filter_spans, minibatch

from inerd_train.runtime.files import atomic

if TYPE_CHECKING:
    from inerd_train.decoding.tagger import Entity, Tagger

_LOADING = ("model", "revision", "base_model", "precision", "device")


@Language.factory(
    "inerd",
    default_config=dict.fromkeys(_LOADING) | {"types": None, "threshold": 0.0},
    assigns=["doc.ents", "doc.spans", "token.ent_iob", "token.ent_type"],
)
def make_component(
    nlp: Language,
    name: str,
    model: str | None,
    revision: str | None,
    base_model: str | None,
    precision: str | None,
    device: str | None,
    types: list[str] | dict[str, str] | None,
    threshold: float,
) -> "SpacyComponent":
    given = zip(_LOADING, (model, revision, base_model, precision, device), strict=True)
    return SpacyComponent(name, {option: value for option, value in given if value is not None}, types, threshold)


class SpacyComponent:
    """Puts every entity in `doc.spans[name]`, and in `doc.ents` those that fit there."""

    def __init__(self, name: str, loading: dict[str, Any], types: Iterable[str] | None, threshold: float) -> None:
        self.name, self.loading, self.types, self.threshold = name, loading, types, threshold

    @cached_property
    def tagger(self) -> "Tagger":
        """Loaded at first use, since `spacy.load` makes a component before it says where its files are."""
        from inerd_train.decoding.tagger import Tagger

        return Tagger.from_pretrained(**self.loading)

    def __call__(self, doc: Doc) -> Doc:
        return next(self.pipe([doc]))

    def pipe(self, docs: Iterable[Doc], *, batch_size: int = 1000) -> Iterator[Doc]:
        for batch in minibatch(docs, batch_size):
            found = self.tagger.tag([doc.text for doc in batch], self.types, self.threshold)
            yield from map(self._annotate, batch, found)

    def _annotate(self, doc: Doc, entities: list["Entity"]) -> Doc:
        spans: list[Any] = [doc.char_span(e.start, e.end, e.type, alignment_mode="expand") for e in entities]
        offsets = [[entity.start, entity.end] for entity in entities]
        if offsets != [[span.start_char, span.end_char] for span in spans]:
            warnings.warn(
                "An entity starts or ends inside a token, so its span was widened to whole tokens. "
                f"The exact characters are in doc.spans[{self.name!r}].attrs['offsets'].",
                stacklevel=1,
            )
        attrs = {"scores": [entity.score for entity in entities], "offsets": offsets}
        doc.spans[self.name] = SpanGroup(doc, name=self.name, spans=spans, attrs=attrs)
        # Entities from earlier components stay, as they do under spaCy's own recogniser.
        doc.ents = [*doc.ents, *filter_spans(span for span in spans if not any(token.ent_type for token in span))]
        return doc

    def to_disk(self, path: str | Path, *, exclude: Iterable[str] = ()) -> None:
        """Copy the model's files, so that the pipeline can move. The default model comes with the package."""
        from inerd_train.models.source import fetch_model

        path, options = Path(path), self.loading
        with atomic(path) as draft:
            draft.mkdir()
            if "model" in options:
                source = fetch_model(options["model"], options.get("base_model"), revision=options.get("revision"))
                for file in filter(Path.is_file, source.folder.iterdir()):
                    shutil.copyfile(file, draft / file.name)
            if path.exists():
                shutil.rmtree(path)

    def from_disk(self, path: str | Path, *, exclude: Iterable[str] = ()) -> "SpacyComponent":
        if any(Path(path).glob("*")):
            self.loading.pop("revision", None)
            self.loading["model"] = Path(path).resolve()
            vars(self).pop("tagger", None)
        return self
