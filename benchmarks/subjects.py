"""The models under test: real ones from disk, or shapes with random weights."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers
from transformers import AutoModelForCausalLM, LlamaConfig, PreTrainedTokenizerFast

from inerd_train.corpora.corpus import Corpus
from inerd_train.models.source import fetch_model
from inerd_train.runtime import device
from inerd_train.sequences.cache import PreparedSplit, prepare_split
from inerd_train.sequences.vocabulary import Vocabulary
from inerd_train.training.engine import remove_dropout

# hidden, intermediate, layers, heads
SHAPES = {"tiny": (64, 128, 2, 4), "7b": (4096, 11008, 32, 32), "13b": (5120, 13824, 40, 40)}


@dataclass
class Subject:
    name: str
    vocabulary: Vocabulary
    tokenizer_key: str
    build: Callable[[torch.dtype], Any]
    """A new transformers model on the device, with rows for the markers."""
    trained: Path | None = None
    """The folder with its word terms."""

    def splits(self, corpora: Sequence[Corpus], split: str) -> list[PreparedSplit]:
        return [prepare_split(corpus, split, self.tokenizer_key, lambda: self.vocabulary) for corpus in corpora]


def real_model(name: str | Path) -> Subject:
    source = fetch_model(name)
    vocabulary = source.vocabulary

    def build(dtype: torch.dtype) -> Any:
        lm = AutoModelForCausalLM.from_pretrained(source.folder, dtype=dtype).to(device.current())
        if lm.config.vocab_size < len(vocabulary.tokenizer):
            lm.resize_token_embeddings(len(vocabulary.tokenizer), mean_resizing=False)
        remove_dropout(lm)  # For both sides.
        return lm

    return Subject(
        Path(source.record.origin).name,
        vocabulary,
        source.tokenizer_fingerprint,
        build,
        source.folder if source.record.format.skips else None,
    )


def trained_tokenizer(corpora: Sequence[Corpus]) -> Vocabulary:
    """A byte-level BPE of up to Llama's 32,000 tokens, so that nothing has to be downloaded."""
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=31990,
        special_tokens=["</s>"],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    text = (" ".join(sentence.words) for corpus in corpora for sentence in corpus.splits["train"].read())
    tokenizer.train_from_iterator(text, trainer)
    return Vocabulary(PreTrainedTokenizerFast(tokenizer_object=tokenizer, eos_token="</s>"))


def random_llama(shape: str, vocabulary: Vocabulary, layers: int | None = None) -> Subject:
    hidden, intermediate, all_layers, heads = SHAPES[shape]

    def build(dtype: torch.dtype) -> Any:
        config = LlamaConfig(
            hidden_size=hidden,
            intermediate_size=intermediate,
            num_hidden_layers=layers or all_layers,
            num_attention_heads=heads,
            vocab_size=len(vocabulary.tokenizer) if shape == "tiny" else 32000,
            bos_token_id=vocabulary.end,
            eos_token_id=vocabulary.end,
        )
        torch.manual_seed(0)
        with device.current():
            return AutoModelForCausalLM.from_config(config, dtype=dtype)

    name = f"Llama {shape}" + f", {layers} layers" * bool(layers)
    return Subject(name, vocabulary, vocabulary.tokenizer.backend_tokenizer.to_str(), build)
