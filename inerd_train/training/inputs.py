"""A command's corpora and model, found and tokenised. No weights are loaded, and torch is not imported."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from inerd_train.corpora.built_in import SAMPLE
from inerd_train.corpora.catalogue import NAMES
from inerd_train.corpora.corpus import Corpus, text_key
from inerd_train.corpora.opening import open_corpora
from inerd_train.corpora.wording import read_wordings
from inerd_train.models.seen import SeenText
from inerd_train.models.source import ModelSource, fetch_model
from inerd_train.runs.folder import RunFolder
from inerd_train.runs.identity import RUNS
from inerd_train.runs.recorder import Recorder
from inerd_train.runtime import device, ranks
from inerd_train.runtime.errors import InerdError
from inerd_train.runtime.settings import DataSettings, EvaluateSettings, RunSettings, TrainSettings
from inerd_train.sequences.cache import PreparedSplit, prepare_split
from inerd_train.sequences.format import Format
from inerd_train.training.deepspeed_config import read_config

SMALL_MODEL = "HuggingFaceTB/SmolLM2-135M"
LARGE_MODEL = "Qwen/Qwen2.5-7B"
LARGE_GPU_BYTES = 35 * 2**30


@dataclass(frozen=True)
class Inputs:
    corpora: list[Corpus]
    source: ModelSource
    format: Format
    """The model's own, with the command's switches."""
    first_rules: bool = False
    """Users' data is cut and split as version 0.1.0 did."""

    def prepared(self, corpus: Corpus, split: str) -> PreparedSplit:
        return prepare_split(corpus, split, self.source.tokenizer_fingerprint, lambda: self.source.vocabulary)

    def recorder(self, command: str, settings: RunSettings) -> Recorder:
        return Recorder(command, settings, self.format, self.source, self.corpora, self.first_rules)


def default_model() -> str:
    large = device.may_have_gpu() and device.is_gpu() and device.total_bytes() >= LARGE_GPU_BYTES
    return LARGE_MODEL if large else SMALL_MODEL


def _open_corpora(settings: DataSettings, names: Sequence[str], **options: Any) -> list[Corpus]:
    reading = {name: getattr(settings, name) for name in ("data_dir", "type_names", "overlaps", "encoding")}
    return open_corpora(names, **reading, **options)


def open_inputs(
    settings: DataSettings, default_dataset: str | None, needed_splits: Sequence[str] = (), **options: bool
) -> Inputs:
    """`options` go to `open_corpora`."""
    names = settings.dataset or ([default_dataset] if default_dataset else [])
    if not names:
        raise InerdError(f"Name the data with --dataset: {', '.join(NAMES)}, all, zero-shot, sample, or a path.")
    corpora = _open_corpora(settings, names, **options)
    for corpus, split in product(corpora, needed_splits):
        if split not in corpus.splits:
            raise InerdError(f"{corpus.name} has no {split} split, only {' and '.join(corpus.splits)}.")
    model = settings.model or default_model()
    if not settings.model and not options.get("first_rules"):
        ranks.say(f"Model: {model}. For another, or to start from a coarse-tuned one, pass --model ID or RUN_FOLDER.")
    source = fetch_model(model, settings.base_model, settings.trust_remote_code)
    # A model cuts all raw text one way.
    cuts = tuple(sorted({cut for corpus in corpora for cut in corpus.cuts or ()}))
    corpora = [corpus.cut_at(cuts) for corpus in corpora]
    if not settings.type_names:
        corpora = [_with_learnt_names(corpus, source) for corpus in corpora]
    return Inputs(corpora, source, source.record.format)


def open_training_inputs(command: str, settings: TrainSettings) -> Inputs:
    if settings.deepspeed:
        read_config(settings.deepspeed)
    opening = partial(open_inputs, settings, "all" if command == "coarse-tune" else None, ["train", "validation"])
    inputs = opening()
    if unknown := settings.sample_sizes.keys() - {corpus.name for corpus in inputs.corpora}:
        ranks.say(f"--corpus-sentences names {', '.join(sorted(unknown))}, which --dataset does not.")
    format = inputs.format.switched(settings.order, settings.type_list, settings.loss)
    if settings.validation_decoding == "free":
        format.require_free_decoding()
    inputs = replace(inputs, format=format)
    # A run that began under the first rules keeps its sentences and splits.
    folders = [settings.output_dir] if settings.output_dir else RUNS.glob(f"{command}-*")
    if not all(corpus.built_in for corpus in inputs.corpora) and any(map(_has_first_rules, folders)):
        with suppress(InerdError):
            earlier = replace(opening(first_rules=True), format=format, first_rules=True)
            recorder = earlier.recorder(command, settings)
            if _has_first_rules(recorder.folder.path) and recorder.stored_config():
                ranks.say(f"{recorder.folder.path} began under version 0.1.0, and keeps the splits that it had.")
                return earlier
    return inputs


def _has_first_rules(folder: Path) -> bool:
    try:
        return RunFolder(folder).read_config().get("first_rules", True)
    except (InerdError, OSError):
        return False


def open_evaluation_inputs(settings: EvaluateSettings) -> Inputs:
    inputs = open_inputs(settings, None, [settings.split], whole=settings.split == "test")
    record, asked = inputs.source.record, inputs.format.switched(settings.order, settings.type_list)
    if record.stages and asked != (own := record.format):
        trained = f"--order {own.order} --{'' if own.type_list else 'no-'}type-list"
        raise InerdError(f"{settings.model} was trained with {trained}, and reads no other format. Leave those out.")
    if record.stages and settings.decoding == "free":
        record.format.require_free_decoding()
    corpora = [corpus.cut_at(record.cuts) for corpus in inputs.corpora]
    return replace(
        inputs, corpora=list(map(_with_own_descriptions, corpora)) if settings.descriptions else corpora, format=asked
    )


def _with_own_descriptions(corpus: Corpus) -> Corpus:
    wordings = read_wordings(*corpus.wordings)
    own = {name: wordings[name].means for name in corpus.types.values() if name in wordings}
    if not own | corpus.descriptions:
        raise InerdError(f"{corpus.name} comes with no descriptions. Give yours with --type-names.")
    return replace(corpus, descriptions=own | corpus.descriptions)


def seen_text(settings: EvaluateSettings, inputs: Inputs) -> SeenText | None:
    """A model without its hashes does not say what it saw. Of a file that it was trained on, the split says it."""
    trained_on = {corpus.name: corpus.first_rules for corpus in inputs.source.record.corpora}
    seen = SeenText.read(inputs.source.folder)
    if seen or not any(corpus.unsplit and corpus.name in trained_on for corpus in inputs.corpora):
        return seen
    corpora = [
        corpus
        for first_rules in set(trained_on.values())
        for corpus in _open_corpora(settings, settings.dataset, first_rules=first_rules)
        if trained_on.get(corpus.name) == first_rules
    ]
    trained, validated = (
        [
            np.fromiter((text_key(s.words) for s in c.splits[split].read()), np.uint64)
            for c in corpora
            if split in c.splits
        ]
        for split in ("train", "validation")
    )
    return SeenText().with_more(trained, validated)


def _with_learnt_names(corpus: Corpus, source: ModelSource) -> Corpus:
    """Give a user's data the type list that the model learnt for the same labels."""
    learnt = (known.types for known in reversed(source.record.corpora) if known.types.keys() == corpus.types.keys())
    return corpus if corpus.built_in and corpus.name != SAMPLE else replace(corpus, types=next(learnt, corpus.types))
