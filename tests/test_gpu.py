"""The GPU's path, against the CPU's results. It runs on real GPUs where there are some, and else on a stand-in."""

import json
import os
import signal
import sys
from functools import partial
from multiprocessing import forkserver
from pathlib import Path
from unittest.mock import patch

import pytest
import torch
from commands import arguments, json_lines, losses, predicted, run
from launching import PRELOADED, Fault, launch
from tiny import save_tiny_model

from inerd_train import Tagger
from inerd_train.runs.folder import RunFolder

REAL_GPUS = torch.cuda.device_count()
RANKS = 1 if REAL_GPUS == 1 else 2  # NCCL takes one rank a GPU.
ZERO3 = Path(__file__).with_name("zero3_eager.json")
SCORING = {"dataset": "sample", "max_eval_sentences": 5, "precision": "float32"}
FOUR_STEPS = SCORING | {"epochs": 1, "max_train_sentences": 20, "batch_size": 5, "learning_rate": 2e-4}
STEP = "inerd_train.training.trainer:Trainer.step"

pytestmark = pytest.mark.usefixtures("no_wandb")
on_stand_in = pytest.mark.skipif(REAL_GPUS > 0, reason="a real GPU would hang or round instead of raising")


@pytest.fixture(scope="module")
def server():
    """A fork server of its own, because the stand-in cannot be taken out of a process."""
    own = forkserver.ForkServer()
    own.set_forkserver_preload(["stand_in_gpu"] * (not REAL_GPUS) + PRELOADED)
    with patch.dict(os.environ, PYTHONPATH=os.pathsep.join(sys.path)):
        own.ensure_running()
    yield own
    own._stop()


@pytest.fixture
def on_gpu(server, tmp_path):
    def start(command, *extra, ranks=RANKS, fault=None, before=None, expect=0, **flags):
        log = tmp_path / "log"
        with (
            patch.object(forkserver, "connect_to_new_process", server.connect_to_new_process),
            patch.dict(os.environ, INERD_DEVICE="cuda"),
        ):
            codes = launch(arguments(command, *extra, **flags), log, ranks, fault, before)
        assert codes == [expect] * ranks, log.read_text()
        return log.read_text()

    return start


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return save_tiny_model(tmp_path_factory.mktemp("model"), "qwen2")


@pytest.fixture(scope="module")
def on_cpu(model, tmp_path_factory):
    """By whether it has LoRA."""
    folders = {lora: tmp_path_factory.mktemp("cpu") / "run" for lora in (False, True)}
    for lora, folder in folders.items():
        run("coarse-tune", model=model, output_dir=folder, lora=lora, **FOUR_STEPS)
        assert any(predicted(folder))
    return folders


@pytest.mark.parametrize("lora", [False, True], ids=["full", "lora"])
@pytest.mark.parametrize("deepspeed", ["zero2", ZERO3], ids=["zero2", "zero3"])
def test_a_run_that_stops_and_resumes_gives_the_cpus_results(deepspeed, lora, on_gpu, on_cpu, model, tmp_path):
    folder = tmp_path / "run"
    flags = {"model": model, "output_dir": folder, "deepspeed": deepspeed, "lora": lora, "micro_batch_tokens": 120}
    on_gpu("coarse-tune", fault=Fault(STEP, 2, signal.SIGTERM, RANKS - 1), expect=143, **flags, **FOUR_STEPS)
    assert "Resuming after step 2." in on_gpu("coarse-tune", activation_checkpointing=True, **flags, **FOUR_STEPS)
    assert not RunFolder(folder).read_config()["device"].startswith("CPU")
    assert losses(folder) == pytest.approx(losses(on_cpu[lora]), abs=1e-3)
    for predictions in ("sample", "validation/sample"):
        assert predicted(folder, predictions) == predicted(on_cpu[lora], predictions)


@pytest.mark.parametrize(
    ("deepspeed", "lora", "ranks"), [("none", True, 1), ("zero2", True, RANKS), ("zero3_offload", False, RANKS)]
)
def test_bf16_is_the_default_and_stays_close_to_float32(deepspeed, lora, ranks, on_gpu, on_cpu, model, tmp_path):
    flags = {name: value for name, value in FOUR_STEPS.items() if name != "precision"}
    on_gpu(
        "coarse-tune", ranks=ranks, model=model, output_dir=tmp_path / "run", deepspeed=deepspeed, lora=lora, **flags
    )
    assert RunFolder(tmp_path / "run").read_config()["settings"]["precision"] == "bf16"
    assert losses(tmp_path / "run") == pytest.approx(losses(on_cpu[lora]), rel=0.05)


def test_evaluate_and_predict_give_the_cpus_entities(on_gpu, on_cpu, tmp_path):
    on_gpu("evaluate", model=on_cpu[True], output_dir=tmp_path / "scores", **SCORING)
    assert predicted(tmp_path / "scores") == predicted(on_cpu[True])

    texts = [f"Ada Lovelace met {count} people in Paris." for count in range(4)]
    (tmp_path / "texts.jsonl").write_text("".join(json.dumps({"text": text}) + "\n" for text in texts))
    types = {word: f"a {word} and the man" for word in ["person", "city", "the bank", "the town", "left", "with", "in"]}
    (tmp_path / "types.yaml").write_text(json.dumps(types))
    flags = {"precision": "float32", "type_names": tmp_path / "types.yaml", "output": tmp_path / "out.jsonl"}
    on_gpu("predict", tmp_path / "texts.jsonl", model=on_cpu[False], **flags)
    expected = Tagger.from_pretrained(on_cpu[False], precision="float32").tag(texts, types)
    assert any(expected)
    found = [
        [(e["start"], e["end"], e["type"]) for e in line["entities"]] for line in json_lines(tmp_path / "out.jsonl")
    ]
    assert found == [[(e.start, e.end, e.type) for e in entities] for entities in expected]


def results_to(path):
    os.dup2(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND), 1)


def test_the_check_passes_and_counts_gpu_hours(on_gpu, model, tmp_path):
    before = partial(results_to, tmp_path / "findings")
    on_gpu("check", "coarse-tune", "--json", before=before, model=model, output_dir=tmp_path / "run", **FOUR_STEPS)
    findings = json.loads((tmp_path / "findings").read_text())
    assert (findings["ok"], findings["ranks"]) == (True, RANKS)
    assert findings["gpu_hours"] == pytest.approx(findings["projected_seconds"] * RANKS / 3600, rel=0.01)
    assert RANKS == 1 or findings["all_reduce_gb_per_second"] > 0
    assert sorted(path.name for path in tmp_path.iterdir()) == ["findings", "log"]


def plant(target, replacement):
    patch(target, replacement).start()


def left_on_the_host(array, place):
    return torch.from_numpy(array)


def no_waiting(self):
    pass


def plain_selection(rows, indices):
    return rows.index_select(0, indices)


def any_kernel(place):
    return torch.enable_grad() if torch.is_grad_enabled() else torch.no_grad()


def load_with_kernels(source, auto_class, **options):
    return auto_class.from_pretrained(source.folder, **{n: v for n, v in options.items() if n != "use_kernels"})


@on_stand_in
@pytest.mark.parametrize(
    ("target", "replacement", "complaint"),
    [
        ("training.engine.to_device", left_on_the_host, "on the same device"),
        ("training.evaluation._InStep.wait_for_others", no_waiting, "different collectives"),
        ("models.network.select_rows", plain_selection, "bf16 atomic adds"),
        ("models.attention.select_rows", plain_selection, "bf16 atomic adds"),
        ("models.attention.attention_kernels", any_kernel, "cuDNN may take"),
        ("models.source.ModelSource.load", load_with_kernels, "kernels-community"),
    ],
)
def test_the_stand_in_catches_a_planted_fault(target, replacement, complaint, on_gpu, model, tmp_path):
    before = partial(plant, f"inerd_train.{target}", replacement)
    flags = FOUR_STEPS | {"precision": "bf16", "max_train_sentences": 5, "max_eval_sentences": 1, "deepspeed": ZERO3}
    assert complaint in on_gpu("finetune", before=before, expect=1, model=model, output_dir=tmp_path / "run", **flags)
