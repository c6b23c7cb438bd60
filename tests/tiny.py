"""Random two-layer models of each supported family, with real tokenizers that need no download."""

from functools import cache

import torch
from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers, trainers
from transformers import AutoConfig, AutoModelForCausalLM, PreTrainedTokenizerFast

from inerd_train.corpora.opening import open_corpora
from inerd_train.models.loading import wrap
from inerd_train.models.record import ModelRecord
from inerd_train.models.saving import collect_weights, save_model
from inerd_train.sequences.vocabulary import Vocabulary

FAMILIES = ("gpt2", "gpt_neox", "falcon", "llama", "qwen2")
TOKENIZERS = ("byte-level", "sentencepiece")
DIGITS = "digits"  # As under Qwen and Llama-3, a number is a bare space and then its digits.


@cache
def sample_sentences(split="train"):
    return list(open_corpora(["sample"])[0].splits[split].read())


@cache
def _trained(style):
    text = [" ".join(sentence.words) for sentence in sample_sentences()]
    specials = ["<s>", "</s>"]
    if style != "sentencepiece":
        tokenizer = Tokenizer(models.BPE())
        tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
        if style == DIGITS:
            tokenizer.pre_tokenizer = pre_tokenizers.Sequence([pre_tokenizers.Digits(True), tokenizer.pre_tokenizer])
        tokenizer.decoder = decoders.ByteLevel()
        alphabet = pre_tokenizers.ByteLevel.alphabet()
    else:  # As in Llama: a space is put before every text, and unknown characters fall back to bytes.
        tokenizer = Tokenizer(models.BPE(byte_fallback=True))
        tokenizer.normalizer = normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")])
        tokenizer.pre_tokenizer = pre_tokenizers.Split("▁", "merged_with_next")
        tokenizer.decoder = decoders.Sequence([decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()])
        specials += [f"<0x{byte:02X}>" for byte in range(256)]
        alphabet = []
    trainer = trainers.BpeTrainer(
        vocab_size=901, special_tokens=specials, initial_alphabet=alphabet, show_progress=False
    )
    tokenizer.train_from_iterator(text, trainer)
    return tokenizer.to_str()


def tiny_tokenizer(style="byte-level"):
    return PreTrainedTokenizerFast(
        tokenizer_object=Tokenizer.from_str(_trained(style)), bos_token="<s>", eos_token="</s>"
    )


def tiny_lm(family, vocab_size, dropout=0.0, **overrides):
    settings = {
        "gpt2": {"resid_pdrop": dropout, "embd_pdrop": dropout, "attn_pdrop": dropout},
        "gpt_neox": {"intermediate_size": 64, "attention_dropout": dropout},
        "falcon": {"attention_dropout": dropout},
        "llama": {"intermediate_size": 64, "num_key_value_heads": 2, "attention_dropout": dropout},
        # Like the real one, it has spare rows after its tokenizer's last token.
        "qwen2": {"intermediate_size": 64, "num_key_value_heads": 2, "vocab_size": vocab_size + 19},
    }.get(family, {})
    shape = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4, "max_position_embeddings": 512}
    common = {"vocab_size": vocab_size, "bos_token_id": 0, "eos_token_id": 1, "initializer_range": 0.2}
    torch.manual_seed(0)
    return AutoModelForCausalLM.from_config(
        AutoConfig.for_model(family, **(shape | common | settings | overrides))
    ).eval()


def tiny_network(family="llama", style="byte-level", word_terms=False, **overrides):
    tokenizer = tiny_tokenizer(style)
    lm = tiny_lm(family, len(tokenizer), **overrides)
    vocabulary = Vocabulary(tokenizer)
    network = wrap(lm, vocabulary, has_markers=False).eval()
    with torch.no_grad():  # A new marker ties with the token that it was copied from, and rounding would decide.
        for rows in network.parameters(recurse=False):
            rows += 0.02 * torch.randn_like(rows)
        if word_terms:
            network.add_word_terms()
            network.word_terms.output.weight.normal_(std=0.2)
    return network, vocabulary


def save_tiny_model(folder, family="llama", style="byte-level", **overrides):
    tokenizer = tiny_tokenizer(style)
    tiny_lm(family, len(tokenizer), **overrides).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


def plain_model(network, vocabulary, folder):
    """The network as transformers alone loads it."""
    save_model(network, collect_weights(network), vocabulary, ModelRecord("tiny", stages=["finetune"]), folder)
    return AutoModelForCausalLM.from_pretrained(folder)
