"""The lean adapters against PEFT's own layers, and the precision of gradients that many tokens share."""

import copy

import pytest
import torch
from test_packing import LISTS, SMALL_LLAMA, examples
from tiny import FAMILIES, sample_sentences, tiny_network
from torch.nn.functional import cross_entropy

from inerd_train.models.attention import select_rows
from inerd_train.models.lora import add_adapter, fuse_adapters
from inerd_train.sequences.format import Format
from inerd_train.sequences.grammar import Grammar
from inerd_train.sequences.packing import training_row


@pytest.mark.parametrize("checkpointing", [False, True])
@pytest.mark.parametrize("family", [*FAMILIES, "mistral", "qwen3"])
def test_fused_adapters_give_pefts_loss_and_gradients_under_pefts_names(family, checkpointing):
    network, vocabulary = tiny_network(family, **({} if family in FAMILIES else SMALL_LLAMA))
    add_adapter(network, rank=4, alpha=12, dropout=0.0)
    with torch.no_grad():
        for name, parameter in network.named_parameters():
            if "lora_B" in name or name.endswith("bias"):
                parameter.normal_(std=0.05)
    fused = copy.deepcopy(network)
    fuse_adapters(fused)
    if checkpointing:
        fused.lm.activation_checkpointing_enable({"use_reentrant": False})
    grammar = Grammar(vocabulary, Format(), LISTS[0])
    row = training_row([(grammar, examples(vocabulary, sample_sentences()[:6]))], "restricted")

    results = []
    for each in (network, fused):
        loss = cross_entropy(each.train()(row.row), torch.from_numpy(row.targets))
        loss.backward()
        results.append({"loss": loss} | {name: p.grad for name, p in each.named_parameters() if p.requires_grad})
    assert len(results[0]) > 16
    torch.testing.assert_close(*results, rtol=1e-3, atol=1e-5)


def test_a_row_that_is_picked_often_gets_an_exact_gradient_in_bf16():
    rows = torch.zeros(3, 8, dtype=torch.bfloat16, requires_grad=True)
    select_rows(rows, torch.ones(1024, dtype=torch.int64)).sum().backward()
    assert rows.grad[:, 0].tolist() == [0, 1024, 0]  # Added one by one in bf16, the sum stops at 256.
