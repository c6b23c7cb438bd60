"""However a run is cut off, the same command ends with the results of an unbroken run."""

import json
import os
import resource
import signal
from functools import partial
from pathlib import Path

import pytest
from commands import arguments, json_lines, losses, predicted
from launching import Fault, launch
from tiny import save_tiny_model

from inerd_train.models.word_terms import WordTerms
from inerd_train.runs.folder import RunFolder

# It keeps no weight gathered, so that ranks out of step hang as they would with a large model.
ZERO3 = Path(__file__).with_name("zero3_eager.json")
EIGHT_STEPS = {
    "dataset": "sample",
    "epochs": 2,
    "max_train_sentences": 32,
    "batch_size": 8,
    "max_eval_sentences": 7,
    "dropout": True,
    "learning_rate": 3e-3,
    "eval_steps": 3,
    "save_steps": 2,
    "precision": "float32",
}
STEP = "inerd_train.training.engine:cross_entropy"
SAVE = "inerd_train.training.checkpoints:_write_file"
VALIDATION = "inerd_train.decoding.decoder:Decoder._start"


pytestmark = pytest.mark.usefixtures("no_wandb")


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    """By dropout. The odd widths give sizes that two ranks do not divide."""
    shape = {"hidden_size": 33, "num_attention_heads": 3}
    return {
        rate: save_tiny_model(tmp_path_factory.mktemp("model"), "gpt2", dropout=rate, **shape) for rate in (0.0, 0.1)
    }


def train(folder, model, ranks=1, fault=None, before=None, **flags):
    words = arguments("finetune", model=model, output_dir=folder, **EIGHT_STEPS | flags)
    log = folder.with_suffix(".log")
    return launch(words, log, ranks, fault, before), log.read_text()


def finish(folder, model, ranks=1, **flags):
    codes, log = train(folder, model, ranks, **flags)
    assert codes == [0] * ranks, log
    return log


@pytest.fixture(scope="module")
def unbroken(models, tmp_path_factory):
    runs = {}

    def run(rate, ranks=1, **flags):
        key = (rate, ranks, *flags.items())
        if key not in runs:
            runs[key] = tmp_path_factory.mktemp("unbroken") / "run"
            finish(runs[key], models[rate], ranks, **flags)
        return runs[key]

    return run


def outline(folder):
    return [(entry["step"], entry.get("f1")) for entry in json_lines(folder / "history.jsonl")]


def assert_same(folder, reference, tolerance=0):
    assert outline(folder) == outline(reference)
    assert losses(folder) == pytest.approx(losses(reference), abs=tolerance, rel=0)
    assert predicted(folder) == predicted(reference)
    assert predicted(folder, "validation/sample") == predicted(reference, "validation/sample")


@pytest.mark.parametrize(
    ("fault", "ranks", "resumed"),
    [
        (Fault(STEP, 6), 2, 4),
        (Fault(STEP, 4, rank=1), 2, 2),
        (Fault(SAVE, 2, rank=1), 2, 2),
        (Fault(VALIDATION, 6), 2, 4),
        (Fault(STEP, 2), 1, None),
        (Fault("inerd_train.models.saving:write_card", 2), 1, 4),
        (Fault("inerd_train.training.trainer:markdown_scores", 1), 1, 8),
        (Fault("inerd_train.runs.recorder:Recorder.finish", 1), 1, None),
    ],
)
def test_sigkill_anywhere(fault, ranks, resumed, models, unbroken, tmp_path):
    flags = {"deepspeed": ZERO3} if ranks == 2 else {}
    folder = tmp_path / "run"
    codes, _ = train(folder, models[0.1], ranks, fault, **flags)
    assert codes[fault.rank] == -signal.SIGKILL
    assert all(codes)
    log = finish(folder, models[0.1], ranks, **flags)
    assert f"Resuming after step {resumed}." in log if resumed else "Resuming" not in log
    assert_same(folder, unbroken(0.1, ranks, **flags))


@pytest.mark.parametrize(
    ("fault", "code", "resumed"),
    [
        (Fault(STEP, 5, signal.SIGUSR1, rank=1), 0, 5),
        (Fault(VALIDATION, 2, signal.SIGUSR1), 0, 3),
        (Fault(STEP, 1, signal.SIGTERM), 143, 1),
        (Fault(STEP, 7, signal.SIGINT), 130, 7),
    ],
)
def test_a_signal_to_one_rank_saves_on_all(fault, code, resumed, models, unbroken, tmp_path, monkeypatch):
    monkeypatch.setenv("INERD_REQUEUE_MARKER", str(tmp_path / "requeue"))
    folder = tmp_path / "run"
    assert train(folder, models[0.1], 2, fault, deepspeed=ZERO3)[0] == [code, code]
    assert (tmp_path / "requeue").exists() == (fault.signal == signal.SIGUSR1)
    assert RunFolder(folder).read_status()["state"] == "stopped"
    assert 1 <= len(list((folder / "checkpoints").glob("step-*"))) <= 2
    assert f"Resuming after step {resumed}." in finish(folder, models[0.1], 2, deepspeed=ZERO3)
    assert_same(folder, unbroken(0.1, 2, deepspeed=ZERO3))


@pytest.mark.parametrize(
    ("first", "second", "lora"),
    [
        ((2, "zero2"), (1, "none"), False),
        ((1, "none"), (2, ZERO3), False),
        ((2, ZERO3), (1, "zero2"), True),
        ((1, "zero3_offload"), (2, "zero2"), False),
        ((2, "zero2"), (3, "zero3"), True),
        ((1, "zero3"), (2, "zero3_offload"), False),
    ],
)
def test_a_run_resumes_on_other_ranks_and_sharding(first, second, lora, models, unbroken, tmp_path):
    folder = tmp_path / "run"
    codes, log = train(folder, models[0.0], first[0], Fault(STEP, 4, signal.SIGTERM), deepspeed=first[1], lora=lora)
    assert set(codes) == {143}, log
    if lora:
        saved = sum(path.stat().st_size for path in max(folder.glob("checkpoints/step-*")).iterdir())
        trained = 16 * 33 * 34 + sum(weight.numel() for weight in WordTerms(32).parameters())
        assert saved < 12 * trained * 1.1  # With their moments, and no frozen weight.
    finish(folder, models[0.0], second[0], deepspeed=second[1], lora=lora, micro_batch_tokens=130)
    assert_same(folder, unbroken(0.0, lora=lora), tolerance=1e-4)


@pytest.mark.parametrize("flags", [{"deepspeed": "none"}, {"deepspeed": "zero2"}, {"deepspeed": "zero3", "lora": True}])
def test_bf16_resumes_from_its_master_weights(flags, models, unbroken, tmp_path):
    flags |= {"precision": "bf16"}
    train(tmp_path / "run", models[0.1], fault=Fault(STEP, 6), **flags)
    finish(tmp_path / "run", models[0.1], **flags)
    assert_same(tmp_path / "run", unbroken(0.1, **flags))


def test_dropout_is_on_only_when_asked_for(unbroken):
    assert losses(unbroken(0.1)) != losses(unbroken(0.0)) == losses(unbroken(0.1, dropout=False))


def test_other_files_among_the_checkpoints_are_left_alone(models, tmp_path):
    checkpoints = tmp_path / "run" / "checkpoints"
    train(tmp_path / "run", models[0.0], fault=Fault(STEP, 3, signal.SIGTERM))
    (checkpoints / ".DS_Store").touch()
    (checkpoints / "my-copy").mkdir()
    finish(tmp_path / "run", models[0.0])
    assert sorted(path.name for path in checkpoints.iterdir()) == [".DS_Store", "my-copy"]


def test_a_damaged_checkpoint_is_set_aside_for_the_one_before(models, unbroken, tmp_path):
    folder = tmp_path / "run"
    train(folder, models[0.0], fault=Fault(STEP, 5, signal.SIGTERM))
    position = max(folder.glob("checkpoints/step-*")) / "position.json"
    position.write_text(position.read_text()[:20])
    log = finish(folder, models[0.0])
    assert "is damaged" in log and "Resuming after step 4." in log
    assert_same(folder, unbroken(0.0))


def test_more_ranks_than_sentences(models, unbroken, tmp_path):
    flags = {"batch_size": 2, "max_train_sentences": 8, "max_eval_sentences": 2, "loss": "full"}
    finish(tmp_path / "run", models[0.0], 3, deepspeed=ZERO3, **flags)
    assert_same(tmp_path / "run", unbroken(0.0, **flags), tolerance=1e-4)


def limit_file_size():
    """Writes past the limit then fail as they do on a full disk. The model fits, and a checkpoint's files do not."""
    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    if os.environ["RANK"] == "1":
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))


def test_a_full_disk_is_a_clear_error_and_the_checkpoint_before_it_resumes(models, unbroken, tmp_path):
    folder, run = tmp_path / "run", partial(train, ranks=2, deepspeed=ZERO3, keep_checkpoints=1)
    run(folder, models[0.1], fault=Fault(STEP, 2, signal.SIGTERM))
    codes, log = run(folder, models[0.1], before=limit_file_size)
    assert codes == [1, 1]
    assert "Could not save a checkpoint" in log
    assert "Traceback" not in log
    assert not list((folder / "checkpoints").glob(".*"))
    assert "Resuming after step 2." in finish(folder, models[0.1], 2, deepspeed=ZERO3)
    assert_same(folder, unbroken(0.1, 2, deepspeed=ZERO3))


@pytest.mark.parametrize("ranks", [1, 2])
def test_a_loss_that_is_not_finite_ends_all_ranks_and_is_never_saved(ranks, models, tmp_path):
    folder = tmp_path / "run"
    codes, log = train(folder, models[0.0], ranks, learning_rate=1e30, save_steps=1)
    assert codes == [1] * ranks
    assert "Try a lower --learning-rate" in log
    assert RunFolder(folder).read_status()["state"] == "failed"
    newest = json.loads((max(folder.glob("checkpoints/step-*")) / "position.json").read_text())
    assert newest["step"] == len(losses(folder)) < 8
