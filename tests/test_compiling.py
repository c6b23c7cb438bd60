from functools import partial

import pytest
import torch
from test_packing import LISTS, examples
from tiny import FAMILIES, sample_sentences, tiny_network

from inerd_train.models.layers import compile_layers
from inerd_train.sequences.format import Format
from inerd_train.sequences.grammar import Grammar
from inerd_train.sequences.packing import training_row


@pytest.mark.parametrize("family", FAMILIES)
def test_one_compilation_serves_rows_of_every_length(family, monkeypatch):
    monkeypatch.setattr(torch, "compile", partial(torch.compile, backend="eager"))
    torch.compiler.reset()
    network, vocabulary = tiny_network(family)
    grammar = Grammar(vocabulary, Format(), LISTS[0])
    groups = [(grammar, examples(vocabulary, sample_sentences()[:count])) for count in (3, 8, 30)]
    rows = [training_row([group], "restricted").row for group in groups]
    expected = [network(row) for row in rows]
    compile_layers(network.lm)
    with torch.compiler.set_stance("fail_on_recompile"), pytest.raises(RuntimeError, match="recompile"):
        network(rows[0])
    network(rows[0])
    with torch.compiler.set_stance("fail_on_recompile"):
        torch.testing.assert_close([network(row) for row in rows], expected)
