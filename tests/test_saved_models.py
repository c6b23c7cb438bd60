"""What a run saves loads with transformers or PEFT alone, and gives the run's own predictions."""

import json
import os
import shutil
import subprocess
import sys

import pytest
import torch
from commands import json_lines, predicted, run
from peft import AutoPeftModelForCausalLM
from safetensors.torch import load_file
from tiny import FAMILIES, save_tiny_model
from transformers import AutoModelForCausalLM

from inerd_train import GrammarLogitsProcessor, InerdError
from inerd_train.models.source import fetch_model

QUICK = {"dataset": "sample", "epochs": 1, "max_train_sentences": 64, "max_eval_sentences": 12, "precision": "float32"}


pytestmark = pytest.mark.usefixtures("no_wandb")


def generated(loader, model, run_folder):
    sentences = [line["tokens"] for line in json_lines(run_folder / "predictions" / "sample.jsonl")]
    processor = GrammarLogitsProcessor.from_pretrained(model, sentences)
    output = loader.from_pretrained(model).generate(
        **processor.inputs(), logits_processor=[processor], max_new_tokens=processor.max_new_tokens
    )
    return processor.spans(output)


@pytest.mark.parametrize("lora", [False, True])
@pytest.mark.parametrize("family", FAMILIES)
def test_the_saved_model_gives_the_runs_predictions(family, lora, tmp_path):
    base, folder = save_tiny_model(tmp_path / "base", family), tmp_path / "run"
    run("finetune", model=base, output_dir=folder, lora=lora, learning_rate=1e-3, **QUICK)
    assert any(predicted(folder))
    loader = AutoPeftModelForCausalLM if lora else AutoModelForCausalLM
    assert generated(loader, folder / "model", folder) == predicted(folder)
    # Validation ran on the model in training, and evaluate reads it from disk.
    run(
        "evaluate",
        model=folder,
        output_dir=tmp_path / "again",
        split="validation",
        dataset="sample",
        max_eval_sentences=12,
        precision="float32",
    )
    assert predicted(tmp_path / "again") == predicted(folder, "validation/sample")


@pytest.mark.parametrize("lora", [False, True])
def test_weights_are_as_readable_as_the_rest_of_a_run(lora, tmp_path):
    before = os.umask(0o027)
    try:
        run("finetune", model=save_tiny_model(tmp_path / "base"), output_dir=tmp_path / "run", lora=lora, **QUICK)
    finally:
        os.umask(before)
    assert {path.stat().st_mode & 0o777 for path in (tmp_path / "run").rglob("*.safetensors")} == {0o640}


@pytest.fixture
def adapter_run(tmp_path):
    base = save_tiny_model(tmp_path / "base")
    run("coarse-tune", model=base, output_dir=tmp_path / "adapter", lora=True, lora_rank=4, learning_rate=5e-3, **QUICK)
    return tmp_path / "adapter"


def test_an_adapter_holds_trained_marker_rows_and_no_whole_matrix(adapter_run, tmp_path):
    tensors, base = (
        load_file(path)
        for path in (adapter_run / "model/adapter_model.safetensors", tmp_path / "base/model.safetensors")
    )
    assert max(tensor.numel() for tensor in tensors.values()) <= 4 * 64
    # Of the markers, only <TCS> is ever a choice here, so only its output row has a gradient.
    for home, trained in (("model.embed_tokens", [0, 1, 2]), ("lm_head", [1])):
        rows = tensors[f"base_model.model.{home}.token_adapter.trainable_tokens_delta"][trained]
        assert torch.cdist(rows, base[f"{home}.weight"], p=torch.inf).min() > 1e-3


@pytest.mark.parametrize("lora", [None, False])
def test_training_from_an_adapter_starts_where_it_ended(adapter_run, lora, tmp_path):
    folder, flags = tmp_path / "next", {} if lora is None else {"lora": lora}
    run("finetune", model=adapter_run, output_dir=folder, learning_rate=1e-12, **QUICK, **flags)
    assert predicted(folder) == predicted(adapter_run)
    source = fetch_model(folder)
    assert source.record.stages == ["coarse-tune", "finetune"]
    assert (source.base is None) == (lora is False)
    assert not source.record.reads_type_list


def test_merging_gives_a_plain_model_with_the_same_predictions_and_card(adapter_run, tmp_path):
    run("merge", adapter_run, tmp_path / "merged")
    shutil.rmtree(tmp_path / "base")
    expected = [[span[:2] for span in spans] for spans in predicted(adapter_run)]
    found = generated(AutoModelForCausalLM, tmp_path / "merged", adapter_run)
    assert [[span[:2] for span in spans] for spans in found] == expected
    card = (tmp_path / "merged" / "README.md").read_text()
    f1 = json.loads((adapter_run / "metrics.json").read_text())["sample"]["f1"]
    assert all(text in card for text in ("works only under the iNERD grammar", f"{f1:.2f}", "| sample | coarse-tune |"))
    with pytest.raises(InerdError, match="exists already"):
        run("merge", adapter_run, tmp_path / "merged")


def test_tagging_with_an_adapter_in_a_new_process_needs_neither_deepspeed_nor_wandb(adapter_run):
    code = """import json, sys
from inerd_train import Tagger
tagger = Tagger.from_pretrained(sys.argv[1], precision="float32")
found = tagger.tag_words(json.loads(sys.argv[2]), types=["person", "organisation", "location", "product"])
assert not {"deepspeed", "wandb"} & sys.modules.keys()
print(json.dumps([[entity[:2] for entity in entities] for entities in found]))"""
    sentences = [line["tokens"] for line in json_lines(adapter_run / "predictions" / "sample.jsonl")]
    printed = subprocess.check_output([sys.executable, "-c", code, adapter_run, json.dumps(sentences)])
    assert json.loads(printed) == [[list(span[:2]) for span in spans] for spans in predicted(adapter_run)]


def test_a_base_that_moved_or_changed_is_noticed(adapter_run, tmp_path):
    moved = (tmp_path / "base").rename(tmp_path / "moved")
    with pytest.raises(InerdError, match=r"is missing.*--base-model"):
        fetch_model(adapter_run)
    assert fetch_model(adapter_run, str(moved)).whole.folder == moved
    save_tiny_model(tmp_path / "base", initializer_range=0.1)
    with pytest.raises(InerdError, match="no longer holds"):
        fetch_model(adapter_run)


def test_a_model_from_a_later_release_is_refused(trained_run, tmp_path):
    copy = shutil.copytree(trained_run / "model", tmp_path / "model")
    record = json.loads((copy / "inerd.json").read_text())
    (copy / "inerd.json").write_text(json.dumps(record | {"format_version": 3}))
    with pytest.raises(InerdError, match="format version 3"):
        fetch_model(copy)


def test_remote_code_does_not_run_unasked(tmp_path):
    model = save_tiny_model(tmp_path / "custom")
    (model / "custom.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    config = json.loads((model / "config.json").read_text())
    auto_map = {"AutoConfig": "custom.Config", "AutoModelForCausalLM": "custom.Model"}
    (model / "config.json").write_text(json.dumps(config | {"model_type": "custom", "auto_map": auto_map}))
    with pytest.raises(InerdError, match="--trust-remote-code"):
        run("finetune", model=model, output_dir=tmp_path / "run", **QUICK)
    assert not (tmp_path / "ran").exists()
