"""Decoding against `transformers.generate` under the same grammar, and against one forward pass."""

from collections.abc import Sequence
from copy import copy, deepcopy
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import torch
from measuring import peak_memory, seconds, table_head, table_row
from subjects import Subject
from torch import Tensor

from inerd_train.corpora.corpus import Corpus
from inerd_train.decoding.decoder import STEP_TOKENS, Decoder, Request
from inerd_train.decoding.logits_processor import GrammarLogitsProcessor
from inerd_train.models.frozen import pack_weights
from inerd_train.models.loading import DTYPES, wrap
from inerd_train.models.network import Network
from inerd_train.models.word_terms import WordTerms
from inerd_train.runtime import device
from inerd_train.runtime.settings import Precision
from inerd_train.sequences.format import Format, Mention, Tokens
from inerd_train.sequences.grammar import Grammar
from inerd_train.sequences.packing import Example, filler, training_row

# `generate` has no windows, so it gets no sentence whose answer could outgrow GPT-2's context.
MAX_SENTENCE_TOKENS = 160

Found = list[list[tuple[int, int, int]]]


@dataclass
class TestSet:
    grammar: Grammar
    words: list[list[str]]
    gold: list[list[Mention]] | None
    """The answers that both sides follow, where the weights are random."""


def test_sets(
    subject: Subject, corpora: Sequence[Corpus], split: str, each: int, seed: int, follow_gold: bool = False
) -> list[TestSet]:
    sets = []
    for prepared in subject.splits(corpora, split):
        rows = prepared.sample(each, seed)
        rows = rows[prepared.column("tokens")[rows] <= MAX_SENTENCE_TOKENS].tolist()
        grammar = Grammar(
            subject.vocabulary, Format().for_training(varied_lists=True), list(prepared.corpus.types.values())
        )
        gold = [mentions for _, mentions in prepared.tokenised(rows)] if follow_gold else None
        sets.append(TestSet(grammar, prepared.dataset[rows]["words"], gold))
    return sets


def decode_ours(network: Network, tests: Sequence[TestSet], one_by_one: bool) -> Found:
    decoder = Decoder(network)
    requests = [
        Request(test.grammar.vocabulary.sentence(words), test.grammar, test.gold[row] if test.gold else None)
        for test in tests
        for row, words in enumerate(test.words)
    ]
    for call in [[request] for request in requests] if one_by_one else [requests]:
        decoder.decode(call)
    return [[mention[:3] for mention in request.mentions] for request in requests]


def _follow(answers: list[list[int]], width: int, ids: Tensor, scores: Tensor) -> Tensor:
    tokens = [answer[min(ids.shape[1] - width, len(answer) - 1)] for answer in answers]
    scores[range(len(tokens)), tokens] = 1e4
    return scores


@torch.no_grad()
def decode_peer(lm: Any, terms: WordTerms, test: TestSet, batch_size: int, prefix_cache: bool) -> Found:
    grammar, place = test.grammar, device.current()
    prefix = torch.tensor([grammar.prefix], device=place)
    shared = lm.base_model(prefix, use_cache=True)[1] if prefix_cache else None
    order = sorted(range(len(test.words)), key=lambda row: len(grammar.vocabulary.sentence(test.words[row]).ids))
    found: Found = [[] for _ in order]
    for start in range(0, len(order), batch_size):
        rows = order[start : start + batch_size]
        processor = GrammarLogitsProcessor(grammar, [test.words[row] for row in rows], scorers=(lm, terms))
        inputs: dict[str, Any] = processor.inputs(place)
        mask, width = inputs["attention_mask"], inputs["input_ids"].shape[1]
        if shared:  # The padding moves behind the type list, which all rows then share.
            in_prefix = mask.bool() & (mask.cumsum(1) <= prefix.shape[1])
            moved = (~in_prefix).int().argsort(dim=1, stable=True)
            inputs = {name: tensor.gather(1, moved) for name, tensor in inputs.items()} | {"cache": deepcopy(shared)}
            inputs["cache"].batch_repeat_interleave(len(rows))
        answers = test.gold and [grammar.answer(grammar.vocabulary.sentence(test.words[r]), test.gold[r]) for r in rows]
        following = [partial(_follow, answers, width)] if answers else []
        end = grammar.vocabulary.end
        output = lm.generate(
            **inputs,
            logits_processor=[processor, *following],
            max_new_tokens=processor.max_new_tokens,
            do_sample=False,
            eos_token_id=end,
            pad_token_id=end,
        )
        for row, spans in zip(rows, processor.spans(output), strict=True):
            found[row] = [(span.start, span.end, grammar.type_names.index(span.type)) for span in spans]
    return found


@torch.no_grad()
def floor_seconds(network: Network, tests: Sequence[TestSet]) -> float:
    """One unpadded pass over prompts and answers, in rows that are built beforehand, with no head."""
    keeping = [replace(test, grammar=copy(test.grammar)) for test in tests]
    for test in keeping:
        test.grammar.rejected = -1  # Rejected mentions are part of the answers.
    answers, rows, nothing = iter(decode_ours(network, keeping, False)), [], filler(network.markers)
    for test in tests:
        sentences: list[Tokens] = [test.grammar.vocabulary.sentence(words) for words in test.words]
        examples = [Example(sentence, [Mention(*span) for span in next(answers)]) for sentence in sentences]
        size = STEP_TOKENS["gpu" if device.is_gpu() else "cpu"] // 16
        for start in range(0, len(examples), size):
            row = training_row([(test.grammar, examples[start : start + size])], "full").row
            rows.append(replace(row, reads=nothing.reads, choices=nothing.choices))
    return seconds(lambda: [network(row) for row in rows])


def head() -> None:
    table_head(
        *("model", "sentences", "precision", "ours, sentences/s", "generate", "ratio", "over the floor", "equal"),
        *("our peak GiB", "generate's", "generate's best setting"),
    )


def compare(
    subject: Subject,
    tests: Sequence[TestSet],
    precision: Precision,
    peer_settings: Sequence[tuple[int, bool]],
    one_by_one: bool = False,
) -> float:
    """Ours runs before each of the peer's settings: (batch size, prefix cache). Returns the share of equal answers."""
    lm = subject.build(DTYPES[precision]).eval()
    network = wrap(subject.build(DTYPES[precision]), subject.vocabulary, has_markers=True).eval()
    network.add_word_terms(subject.trained)
    pack_weights(network.lm)
    network.finish_only_what_is_read()
    decode_ours(network, [replace(tests[0], words=tests[0].words[:2])], False)
    ours, peers, floor = [], [], None if one_by_one else floor_seconds(network, tests)
    for batch_size, prefix_cache in peer_settings:
        own: Found = []
        with peak_memory() as peak:
            elapsed = seconds(partial(_collect, own, decode_ours, network, tests, one_by_one))
        ours.append((elapsed, peak.gib))
        peer: Found = []
        try:
            with peak_memory() as peak:
                elapsed = sum(
                    seconds(partial(_collect, peer, decode_peer, lm, network.word_terms, t, batch_size, prefix_cache))
                    for t in tests
                )
        except torch.OutOfMemoryError:
            continue
        equal = sum(a == b for a, b in zip(own, peer, strict=True)) / len(own)
        peers.append((elapsed, peak.gib, f"batch {batch_size}" + ", prefix cache" * prefix_cache, equal))
    (own_seconds, own_gib), (peer_seconds, peer_gib, setting, equal) = min(ours), min(peers)
    table_row(
        *(subject.name, f"{len(own):,}" + ", one at a time" * one_by_one, precision),
        *(len(own) / own_seconds, len(own) / peer_seconds, f"{peer_seconds / own_seconds:.2f}x"),
        f"{own_seconds / floor:.2f}x" if floor else "",
        *(f"{equal:.1%}", f"{own_gib:.2f}", f"{peer_gib:.2f}", setting),
    )
    return equal


def _collect(found: Found, decode: Any, *arguments: Any) -> None:
    found += decode(*arguments)
