"""A command's corpora and model, found and tokenised. No weights are loaded, and torch is not imported."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product

from inerd_train.corpora.catalogue import NAMES
from inerd_train.corpora.corpus import Corpus
from inerd_train.corpora.opening import open_corpora
from inerd_train.models.source import ModelSource, fetch_model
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

    def prepared(self, corpus: Corpus, split: str) -> PreparedSplit:
        return prepare_split(corpus, split, self.source.tokenizer_fingerprint, lambda: self.source.vocabulary)

    def recorder(self, command: str, settings: RunSettings) -> Recorder:
        return Recorder(command, settings, self.format, self.source, self.corpora)


def default_model() -> str:
    large = device.may_have_gpu() and device.is_gpu() and device.total_bytes() >= LARGE_GPU_BYTES
    return LARGE_MODEL if large else SMALL_MODEL


def open_inputs(settings: DataSettings, default_dataset: str | None, needed_splits: Sequence[str] = ()) -> Inputs:
    names = settings.dataset or ([default_dataset] if default_dataset else [])
    if not names:
        raise InerdError(f"Name the data with --dataset: {', '.join(NAMES)}, all, sample, or a path.")
    corpora = open_corpora(
        names, data_dir=settings.data_dir, type_names=settings.type_names, overlaps=settings.overlaps
    )
    for corpus, split in product(corpora, needed_splits):
        if split not in corpus.splits:
            raise InerdError(f"{corpus.name} has no {split} split, only {' and '.join(corpus.splits)}.")
    model = settings.model or default_model()
    if not settings.model:
        ranks.say(f"Model: {model}. For another, or to start from a coarse-tuned one, pass --model ID or RUN_FOLDER.")
    source = fetch_model(model, settings.base_model, settings.trust_remote_code)
    if not settings.type_names:
        corpora = [_with_learnt_names(corpus, source, isinstance(settings, EvaluateSettings)) for corpus in corpora]
    return Inputs(corpora, source, source.record.format)


def open_training_inputs(command: str, settings: TrainSettings) -> Inputs:
    if settings.deepspeed:
        read_config(settings.deepspeed)
    inputs = open_inputs(settings, "all" if command == "coarse-tune" else None, ["train", "validation"])
    format = inputs.format.switched(settings.order, settings.type_list, settings.loss)
    if settings.validation_decoding == "free":
        format.require_free_decoding()
    return replace(inputs, format=format)


def open_evaluation_inputs(settings: EvaluateSettings) -> Inputs:
    inputs = open_inputs(settings, None, [settings.split])
    own, asked = inputs.format, inputs.format.switched(settings.order, settings.type_list)
    if inputs.source.record.stages and asked != own:
        trained = f"--order {own.order} --{'' if own.type_list else 'no-'}type-list"
        raise InerdError(f"{settings.model} was trained with {trained}, and reads no other format. Leave those out.")
    if inputs.source.record.stages and settings.decoding == "free":
        own.require_free_decoding()
    return replace(inputs, format=asked)


def _with_learnt_names(corpus: Corpus, source: ModelSource, scoring: bool) -> Corpus:
    """Give a user's data the type list that the model learnt for its labels. Data to be scored may lack some."""
    if any(split.published_sentences for split in corpus.splits.values()):
        return corpus
    learnt = [known for known in reversed(source.record.corpora) if corpus.types.keys() <= known.types.keys()]
    if not scoring:
        learnt = [known for known in learnt if known.types.keys() == corpus.types.keys()]
    if not learnt:
        return corpus
    return replace(corpus, types=learnt[0].types, unscored=frozenset(learnt[0].types.keys() - corpus.types.keys()))
