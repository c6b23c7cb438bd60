"""A command's corpora and model, found and tokenised. No weights are loaded, and torch is not imported."""

import shutil
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from inerd_train import ranks
from inerd_train.corpora.catalogue import NAMES
from inerd_train.corpora.corpus import Corpus
from inerd_train.corpora.opening import open_corpora
from inerd_train.errors import InerdError
from inerd_train.models.source import ModelSource, fetch_model
from inerd_train.models.tokenizer import load_vocabulary
from inerd_train.sequences.cache import PreparedSplit, prepare_split
from inerd_train.sequences.vocabulary import Vocabulary
from inerd_train.settings import DataSettings, EvaluateSettings

SMALL_MODEL = "HuggingFaceTB/SmolLM2-135M"
LARGE_MODEL = "Qwen/Qwen2.5-7B"
LARGE_GPU_BYTES = 35 * 2**30


@dataclass
class Inputs:
    corpora: list[Corpus]
    source: ModelSource
    trust_remote_code: bool

    @cached_property
    def vocabulary(self) -> Vocabulary:
        return load_vocabulary(self.source, self.trust_remote_code)

    def prepared(self, corpus: Corpus, split: str) -> PreparedSplit:
        return prepare_split(corpus, split, self.source.tokenizer_fingerprint, lambda: self.vocabulary)

    def require(self, corpora: Sequence[Corpus], split: str) -> None:
        for corpus in corpora:
            if split not in corpus.splits:
                raise InerdError(f"{corpus.name} has no {split} split, only {' and '.join(corpus.splits)}.")


def default_model() -> str:
    if shutil.which("nvidia-smi"):  # Importing torch just to find no GPU would take a second.
        import torch

        if torch.cuda.is_available() and torch.cuda.get_device_properties(0).total_memory >= LARGE_GPU_BYTES:
            return LARGE_MODEL
    return SMALL_MODEL


def open_inputs(settings: DataSettings, default_dataset: str | None = None) -> Inputs:
    names = settings.dataset or ([default_dataset] if default_dataset else [])
    if not names:
        raise InerdError(f"Name the data with --dataset: {', '.join(NAMES)}, all, sample, or a path.")
    corpora = open_corpora(
        names, data_dir=settings.data_dir, type_names=settings.type_names, overlaps=settings.overlaps
    )
    model = settings.model or default_model()
    if not settings.model:
        ranks.say(f"Model: {model}. For another, or to start from a coarse-tuned one, pass --model ID or RUN_FOLDER.")
    source = fetch_model(model, settings.base_model)
    if not settings.type_names:
        corpora = [_with_learnt_names(corpus, source, isinstance(settings, EvaluateSettings)) for corpus in corpora]
    return Inputs(corpora, source, settings.trust_remote_code)


def _with_learnt_names(corpus: Corpus, source: ModelSource, scoring: bool) -> Corpus:
    """More of a user's data gets the list that the model learnt for those labels. To be scored, it may lack some."""
    if any(split.published_sentences for split in corpus.splits.values()):
        return corpus
    learnt = [known for known in reversed(source.record.corpora) if corpus.types.keys() <= known.types.keys()]
    if not scoring:
        learnt = [known for known in learnt if known.types.keys() == corpus.types.keys()]
    if not learnt:
        return corpus
    return replace(corpus, types=learnt[0].types, unscored=frozenset(learnt[0].types.keys() - corpus.types.keys()))


def prepare_inputs(settings: DataSettings) -> None:
    inputs = open_inputs(settings, "all")
    width = max(len("corpus"), *(len(corpus.name) for corpus in inputs.corpora))
    columns = ("sentences", "entities", "tokens", "misplaced")
    print(f"{'corpus':{width}}  {'split':10}" + "".join(f"{column:>11}" for column in columns))
    for corpus in inputs.corpora:
        for split in corpus.splits:
            prepared = inputs.prepared(corpus, split)
            counts = "".join(f"{getattr(prepared, column):11,}" for column in columns)
            print(f"{corpus.name:{width}}  {split:10}{counts}{'  partial' * prepared.partial}", flush=True)
    print("misplaced: entities that are read back at an earlier occurrence of the same words")
