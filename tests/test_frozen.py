"""A tagger in production: int8, the lean last layer, pickles."""

import pickle
import shutil

import pytest
import torch
from commands import predicted, run
from tagging import save_tagging_model
from tiny import FAMILIES, sample_sentences, tiny_network

from inerd_train import InerdError, Tagger
from inerd_train.models.frozen import pack_weights, require_int8
from inerd_train.sequences.format import Format, Mention
from inerd_train.sequences.grammar import Grammar
from inerd_train.sequences.packing import Example, training_row

needs_x86 = pytest.mark.skipif(not torch.cpu.get_capabilities().get("avx2"), reason="int8 needs AVX2")
TEXTS = [" ".join(sentence.words) for sentence in sample_sentences("test")[:20]]


def row_of(vocabulary, sentences):
    examples = [Example(vocabulary.sentence(w), [Mention(*span[:2], 0) for span in spans]) for w, spans in sentences]
    return training_row([(Grammar(vocabulary, Format().for_training(), ["person", "place"]), examples)], "full").row


@pytest.mark.parametrize("family", FAMILIES)
@torch.no_grad()
def test_the_lean_last_layer_changes_nothing_that_is_read(family):
    network, vocabulary = tiny_network(family, word_terms=True)
    row = row_of(vocabulary, sample_sentences()[:6])
    whole = network(row, with_terms=True)
    pack_weights(network.lm)
    network.finish_only_what_is_read()
    torch.testing.assert_close(network(row, with_terms=True), whole, atol=1e-4, rtol=1e-4)
    assert len(network._read) < len(row.ids)


@needs_x86
@pytest.mark.parametrize("family", FAMILIES)
@torch.no_grad()
def test_int8_stays_close_to_float32(family):
    network, vocabulary = tiny_network(family, word_terms=True)
    row = row_of(vocabulary, sample_sentences()[:6])
    exact = network(row)
    pack_weights(network.lm, lambda: network(row_of(vocabulary, sample_sentences()[6:12])))
    assert 0 < (network(row) - exact).norm() / exact.norm() < 0.1


@needs_x86
def test_evaluating_in_int8_finds_nearly_the_same(trained_run, tmp_path, no_wandb):
    run("evaluate", model=trained_run, dataset="sample", precision="int8", output_dir=tmp_path)
    same = [one == other for one, other in zip(predicted(tmp_path), predicted(trained_run), strict=True)]
    assert sum(same) >= 0.75 * len(same)  # So small a model has many close calls.
    assert "precision: int8" in (tmp_path / "config.yaml").read_text()


@needs_x86
def test_a_model_is_refused_if_its_faster_layers_go_wrong(trained_run, monkeypatch):
    packed = torch.ops.mkldnn._reorder_linear_weight
    monkeypatch.setattr(torch.ops.mkldnn, "_reorder_linear_weight", lambda weight, rows: packed(-weight, rows))
    with pytest.raises(InerdError, match=r"In float32, this \w+ model's logits are off by"):
        Tagger.from_pretrained(trained_run, precision="float32")


def test_int8_is_refused_off_the_cpu():
    with pytest.raises(InerdError, match="x86 CPU"):
        require_int8(torch.device("meta"))


def test_a_pickle_is_small_and_datasets_map_works_in_two_processes(trained_run):
    from datasets import Dataset
    from datasets.fingerprint import Hasher

    tagger = Tagger.from_pretrained(trained_run, precision="float32")
    assert len(pickle.dumps(tagger)) < 2000
    assert Hasher.hash(tagger) == Hasher.hash(Tagger.from_pretrained(trained_run, precision="float32"))
    expected = [[entity.text for entity in entities] for entities in tagger.tag(TEXTS)]
    mapped = Dataset.from_dict({"text": TEXTS}).map(
        lambda rows: {"found": [[entity.text for entity in entities] for entities in tagger.tag(rows["text"])]},
        batched=True,
        num_proc=2,
    )
    assert any(expected) and list(mapped["found"]) == expected


def test_a_pickle_refuses_other_weights_and_a_folder_has_no_revision(trained_run, tmp_path):
    folder = save_tagging_model(tmp_path / "model")
    pickled = pickle.dumps(Tagger.from_pretrained(folder))
    shutil.copytree(trained_run / "model", folder, dirs_exist_ok=True)
    with pytest.raises(InerdError, match="no longer holds the weights"):
        pickle.loads(pickled)
    with pytest.raises(InerdError, match="only a model on the Hub has revisions"):
        Tagger.from_pretrained(folder, revision="v1")
