import pytest
import torch
from commands import run
from test_packing import LISTS, examples
from tiny import FAMILIES, sample_sentences, tiny_network
from transformers import LlamaConfig, LlamaForCausalLM

from inerd_train.runtime.errors import InerdError
from inerd_train.sequences.format import Format
from inerd_train.sequences.grammar import Grammar
from inerd_train.sequences.packing import training_row
from inerd_train.training import engine
from inerd_train.training.memory import GIB, Hardware, Workload, best_memory_plan, choose_memory_plan


@pytest.fixture(scope="module")
def llama_7b():
    with torch.device("meta"):
        skeleton = LlamaForCausalLM(LlamaConfig())
    return {lora: Workload.of(skeleton, 16 * lora, 2, False) for lora in (False, True)}


def test_the_workload_counts_parameters(llama_7b):
    assert llama_7b[False].trainable == 6_738_415_616
    word_terms = 4096 * 3 * 256
    adapter = 16 * 32 * (4 * 2 * 4096 + 3 * (4096 + 11008))
    assert llama_7b[True].trainable == pytest.approx(adapter + word_terms, rel=1e-4)


@pytest.mark.parametrize(
    ("lora", "gpus", "gib", "deepspeed", "checkpointing"),
    [
        (True, 1, 80, "none", False),
        (True, 8, 40, "zero2", False),
        (False, 8, 80, "zero3", False),
        (False, 4, 40, "zero3", True),
        (False, 1, 80, "zero3_offload", False),
    ],
)
def test_the_plan_follows_model_memory_and_ranks(llama_7b, lora, gpus, gib, deepspeed, checkpointing):
    plan = best_memory_plan(llama_7b[lora], Hardware(gpus, gib * GIB, 512 * GIB // gpus))
    assert (plan.deepspeed, plan.checkpointing) == (deepspeed, checkpointing)


def test_a_job_that_cannot_fit_says_what_would(llama_7b):
    with pytest.raises(InerdError, match=r"does not fit.*--lora would fit\. 4 GPUs would fit"):
        choose_memory_plan(llama_7b[False], Hardware(1, 40 * GIB, 16 * GIB), None, None, None)
    with pytest.raises(InerdError, match=r"These flags would fit: .*--deepspeed zero3"):
        choose_memory_plan(llama_7b[False], Hardware(4, 40 * GIB, 64 * GIB), "zero2", None, None)


def test_the_refusal_comes_before_the_weights_load(tiny_model, tmp_path, monkeypatch):
    monkeypatch.setattr(Hardware, "measure", lambda: Hardware(1, GIB, GIB, gpu=False))
    monkeypatch.delattr(engine, "load_base")
    with pytest.raises(InerdError, match="smaller --model"):
        run("finetune", dataset="sample", model=tiny_model, output_dir=tmp_path)


@pytest.mark.parametrize("family", FAMILIES)
def test_the_activation_estimate_covers_what_autograd_keeps(family):
    shape = {"hidden_size": 256, "num_hidden_layers": 6}
    network, vocabulary = tiny_network(
        family, **shape | ({} if family in ("gpt2", "falcon") else {"intermediate_size": 704})
    )
    row = training_row(
        [(Grammar(vocabulary, Format(), LISTS[0]), examples(vocabulary, sample_sentences()[:16]))], "restricted"
    )
    kept = {}

    def note(tensor):
        kept[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
        return tensor

    with torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor):
        logits = network.bfloat16().train()(row.row)
    weights = {parameter.untyped_storage().data_ptr() for parameter in network.parameters()}
    measured = sum(size for address, size in kept.items() if address not in weights)
    estimate = len(row.row.ids) * Workload.of(network.lm, 0, 2, False).token_bytes(False, gpu=False, sharded=False)
    assert logits.requires_grad
    assert measured < estimate < 2 * measured
