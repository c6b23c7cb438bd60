"""Packed rows against the unchanged model on one sentence at a time."""

import copy

import pytest
import torch
from tiny import FAMILIES, TOKENIZERS, plain_model, sample_sentences, tiny_network
from torch.nn.functional import cross_entropy

from inerd_train.models.packing_check import check_packing
from inerd_train.models.tiles import bands
from inerd_train.runtime.errors import InerdError
from inerd_train.sequences.format import Format, Mention
from inerd_train.sequences.grammar import Grammar, Walk
from inerd_train.sequences.packing import Example, Piece, pack, training_row

LABELS = ["PER", "ORG", "LOC", "PROD"]
LISTS = (["person", "company", "place", "product"], ["cell", "cell line", "cell type", "art"])


def examples(vocabulary, sentences):
    return [
        Example(vocabulary.sentence(words), [Mention(s.start, s.end, LABELS.index(s.type)) for s in spans])
        for words, spans in sentences
    ]


def attention_cost(row):
    return sum(band.queries.size * band.keys.shape[1] for band in bands(row.pieces, on_cpu=True)) / len(row.ids)


def loss_alone(lm, grammar, example, loss):
    prompt = grammar.prefix + grammar.prompt(example.sentence)
    answer = grammar.answer(*example)
    logits = lm(torch.tensor([prompt + answer])).logits[0, len(prompt) - 1 : -1]
    if loss == "full":
        return cross_entropy(logits, torch.tensor(answer), reduction="sum")
    walk, end, total = Walk(grammar, example.sentence), grammar.vocabulary.end, 0
    for scores, token in zip(logits, answer, strict=True):
        if end in walk.allowed and not grammar.type_first:
            for word in walk.allowed[: walk.allowed.index(token) + (token != end)]:
                total -= scores[[end, word]].log_softmax(0)[int(word == token)]
        else:
            total -= scores[walk.allowed].log_softmax(0)[walk.allowed.index(token)]
        walk.advance(token)
    return total


@pytest.mark.parametrize(
    "format", [Format(), Format("type-first", False, "full"), Format("type-first"), Format(loss="full")]
)
@pytest.mark.parametrize("style", TOKENIZERS)
@pytest.mark.parametrize("family", FAMILIES)
def test_packed_loss_and_gradients_equal_single_sentences(family, style, format, tmp_path):
    network, vocabulary = tiny_network(family, style)
    lm = plain_model(network, vocabulary, tmp_path)
    groups = [
        (Grammar(vocabulary, format, names), examples(vocabulary, sample_sentences()[start : start + 5]))
        for start, names in zip((0, 5), LISTS, strict=True)
    ]
    row = training_row(groups, format.loss)
    packed = cross_entropy(network(row.row), torch.from_numpy(row.targets), reduction="sum")
    alone = sum(loss_alone(lm, grammar, example, format.loss) for grammar, group in groups for example in group)
    torch.testing.assert_close(packed, alone, rtol=1e-5, atol=0)

    packed.backward()
    alone.backward()
    marker_rows = {lm.get_output_embeddings().weight: network.marker_outputs}
    marker_rows[lm.get_input_embeddings().weight] = network.marker_inputs
    for name, parameter in lm.named_parameters():
        gradient = network.lm.get_parameter(name).grad
        if parameter in marker_rows:
            gradient = torch.cat([gradient, gradient.new_zeros(len(parameter) - len(gradient), gradient.shape[1])])
            gradient[list(network.markers)] += marker_rows[parameter].grad
        torch.testing.assert_close(gradient, parameter.grad, rtol=1e-3, atol=1e-4 * max(1, gradient.abs().max()))


@pytest.mark.parametrize("family", FAMILIES)
def test_the_bf16_path_stays_close_to_float32(family):
    network, vocabulary = tiny_network(family, initializer_range=0.1)
    grammar = Grammar(vocabulary, Format(), LISTS[0])
    row = training_row([(grammar, examples(vocabulary, sample_sentences()[:8]))], "restricted").row
    exact = network(row).softmax(1)
    torch.testing.assert_close(network.bfloat16()(row).softmax(1), exact, atol=0.02, rtol=0)


def test_a_row_holds_the_type_list_once_and_attention_does_not_grow_with_it():
    _, vocabulary = tiny_network()
    grammar = Grammar(vocabulary, Format(), LISTS[0])
    group = examples(vocabulary, sample_sentences()[:40])
    short, long = (training_row([(grammar, group * copies)], "full") for copies in (1, 8))
    assert len(short.row.ids) == len(grammar.prefix) + short.sentence_tokens - len(group)
    assert attention_cost(long.row) < 1.1 * attention_cost(short.row)


def test_many_lists_in_one_row_share_a_few_bands():
    _, vocabulary = tiny_network()
    group = examples(vocabulary, sample_sentences()[:120])
    lists = [Grammar(vocabulary, Format(), [*LISTS[n % 2], f"type {n}"]) for n in range(len(group))]
    one = training_row([(lists[0], group)], "restricted").row
    many = training_row([(grammar, [each]) for grammar, each in zip(lists, group, strict=True)], "restricted").row
    assert len(bands(many.pieces, on_cpu=False)) <= 3
    assert attention_cost(many) < 1.5 * attention_cost(one)


@pytest.mark.parametrize("family", [*FAMILIES, "mistral", "qwen3"])
def test_supported_models_pass_the_check_in_both_precisions(family):
    network, vocabulary = tiny_network(family, **({} if family in FAMILIES else SMALL_LLAMA))
    for copied in (network, copy.deepcopy(network).bfloat16()):
        check_packing(copied, vocabulary)
        assert copied.attending_layers == 2


def test_the_check_allows_one_badly_rounded_token_but_not_a_leak_between_sentences():
    network, vocabulary = tiny_network("llama", initializer_range=0.2)
    network.bfloat16()

    def with_one_outlier(row):
        logits = network(row)
        logits[2] *= 2
        return logits

    def as_one_sequence(row):
        return network(pack([Piece(row.ids.tolist(), range(len(row.ids)))], row.reads, None, network.markers))

    check_packing(network, vocabulary, with_one_outlier)
    with pytest.raises(InerdError, match="differ"):
        check_packing(network, vocabulary, as_one_sequence)


SMALL_LLAMA = {"intermediate_size": 64, "num_key_value_heads": 2, "head_dim": 8}


@pytest.mark.parametrize(
    ("family", "overrides", "cause"),
    [
        ("falcon", {"alibi": True}, "ALiBi"),
        ("bloom", {}, "attention"),
        ("mamba", {}, "recurrent|custom attention"),
        ("granite", {**SMALL_LLAMA, "logits_scaling": 8.0}, "differ"),
    ],
)
def test_models_that_would_mix_sentences_or_change_logits_are_refused(family, overrides, cause):
    network, vocabulary = tiny_network(family, **overrides)
    with pytest.raises(InerdError, match=cause):
        check_packing(network, vocabulary)
