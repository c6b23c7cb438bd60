"""Training and scoring from Python, in a process that lives on."""

import gc
import json
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch
import wandb
from commands import losses, run
from wandb_doubles import logged

from inerd_train import InerdError, Tagger, api
from inerd_train.models.network import Network
from inerd_train.runs.folder import RunFolder
from inerd_train.training.trainer import Trainer

SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1)


@pytest.fixture
def small(tiny_model, tmp_path, monkeypatch, no_wandb):
    """Keywords for a run of four steps."""
    monkeypatch.chdir(tmp_path)
    sizes = {"max_train_sentences": 16, "batch_size": 4, "epochs": 1, "max_eval_sentences": 3}
    return {"dataset": "sample", "model": tiny_model, "precision": "float32", **sizes}


@pytest.fixture
def at_second_step(monkeypatch):
    def arm(action):
        step, pending = Trainer.step, [action]

        def acting(trainer, rows):
            if trainer.position.step == 1 and pending:
                pending.pop()()
            return step(trainer, rows)

        monkeypatch.setattr(Trainer, "step", acting)

    return arm


def handlers():
    return [signal.getsignal(number) for number in SIGNALS]


def test_a_call_is_the_commands_run_and_a_finished_one_returns_at_once(small):
    run("finetune", output_dir="command", **small)
    result = api.finetune(**small, output_dir=Path("call"), lora=None, compile=False)
    assert result.folder == Path.cwd() / "call"
    assert result.scores == json.loads(Path("command/metrics.json").read_text())
    assert losses(result.folder) == losses(Path("command"))
    assert f"sample test F1 {result.scores['sample']['f1']:.2f}" in repr(result)

    written = (result.folder / "history.jsonl").stat().st_mtime_ns
    assert api.finetune(**small, output_dir="call") == result
    assert (result.folder / "history.jsonl").stat().st_mtime_ns == written
    with pytest.raises(InerdError, match="holds another run: seed was 0"):
        api.finetune(**small, output_dir="call", seed=1)


def test_the_stages_chain_with_recipes_variables_and_paths(small, monkeypatch):
    monkeypatch.setenv("WANDB_RUN_GROUP", "mine")
    Path("r.yaml").write_text("warmup: 0.5\nbatch-size: 2\n")
    coarse = api.coarse_tune(**small | {"dataset": ("sample",)}, recipe=Path("r.yaml"))
    settings = RunFolder(coarse.folder).read_config()["settings"]
    assert [settings[name] for name in ("warmup", "batch_size", "wandb_group")] == [0.5, 4, "mine"]

    Path("sample").write_text("Ada B-person\nsang O\n\nBob B-person\nran O\n")
    scored = api.evaluate(model=coarse.folder, dataset=Path("./sample"))
    assert [each["sentences"] for each in scored.scores.values()] == [2]
    assert len(Tagger.from_pretrained(coarse.folder).tag(["Ada sang."])) == 1


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"epoch": None}, "no keyword 'epoch'. Did you mean epochs"),
        ({"help": True}, "no keyword 'help'"),
        ({"epochs": -1}, "--epochs.*> 0"),
        ({"precision": "half"}, "bf16"),
        ({"epochs": [1, 2]}, "epochs takes one value"),
        ({"type_names": {"PER": "person"}}, "a file's path"),
        ({"dataset": [{"text": "Ada"}]}, "name, a path"),
        ({"dataset": "--help"}, "no built-in corpus"),
        ({"recipe": "nowhere"}, "no recipe"),
        ({"output_dir": "/dev/null/run"}, "Not a directory"),
    ],
)
def test_each_mistake_is_an_inerd_error(small, flags, message):
    with pytest.raises(InerdError, match=message):
        api.finetune(**small | flags)


def test_the_process_is_left_as_it_was(small, monkeypatch):
    monkeypatch.delenv("LOCAL_RANK", raising=False)
    before, numbers = handlers(), torch.get_rng_state()
    with torch.no_grad():
        api.finetune(**small)
        assert not torch.is_grad_enabled()
    assert handlers() == before and torch.equal(torch.get_rng_state(), numbers) and "LOCAL_RANK" not in os.environ


def test_a_failed_call_frees_its_model_and_the_next_one_works(small, at_second_step):
    def networks():
        return sum(type(each) is Network for each in gc.get_objects())

    def fill_the_disk():
        raise OSError("No space left on device")

    gc.collect()
    before, held = handlers(), networks()
    at_second_step(fill_the_disk)
    with pytest.raises(InerdError, match="No space left") as kept_as_in_a_notebook:
        api.finetune(**small, output_dir="run")
    assert kept_as_in_a_notebook.value and (handlers(), networks()) == (before, held)
    assert RunFolder(Path("run")).read_status()["state"] == "failed"
    assert len(losses(api.finetune(**small, output_dir="run").folder)) == 4


@pytest.mark.parametrize(
    ("number", "error"),
    [(signal.SIGINT, KeyboardInterrupt), (signal.SIGTERM, InerdError), (signal.SIGUSR1, InerdError)],
)
def test_a_signal_saves_and_then_reaches_the_program(small, at_second_step, capsys, request, number, error):
    heard = []
    for each, handler in {SIGNALS[0]: signal.default_int_handler, SIGNALS[1]: lambda n, _: heard.append(n)}.items():
        request.addfinalizer(lambda each=each, earlier=signal.signal(each, handler): signal.signal(each, earlier))  # noqa: B008
    before = handlers()
    at_second_step(lambda: signal.raise_signal(number))
    with pytest.raises(error):
        api.finetune(**small)
    assert handlers() == before and heard == [number] * (number == signal.SIGTERM)
    assert len(losses(api.finetune(**small).folder)) == 4
    assert "Resuming after step 2" in capsys.readouterr().err


def test_calls_from_threads_take_turns_and_match_the_main_threads(small):
    with ThreadPoolExecutor(2) as threads:
        results = list(threads.map(lambda name: api.finetune(**small, dropout=True, output_dir=name), "ab"))
    alone = api.finetune(**small, dropout=True)
    assert [losses(each.folder) for each in results] == [losses(alone.folder)] * 2


def test_each_call_has_its_own_wandb_run_and_the_programs_stays_open(small, monkeypatch):
    monkeypatch.setenv("WANDB_MODE", "offline")
    monkeypatch.setenv("WANDB_X_DISABLE_STATS", "true")
    monkeypatch.setenv("WANDB_X_DISABLE_META", "true")
    wandb.teardown()
    first = api.finetune(**small)
    try:
        with wandb.init(dir=Path.cwd()) as own:
            second = api.evaluate(model=first.folder, dataset="sample", max_eval_sentences=2)
            assert wandb.run is own and not wandb.setup().settings.silent
            own.log({"after": 1})
    finally:
        wandb.teardown()
    assert [row["after"] for row in logged(Path.cwd())[0]["history"]] == [1]
    for result in first, second:
        [start] = logged(result.folder)
        assert (start["exit_code"], start["summary"]["test/sample/f1"]) == (0, result.scores["sample"]["f1"])


def test_importing_it_loads_no_library():
    code = "import sys, inerd_train.api; print(*{'torch', 'numpy', 'cyclopts', 'yaml', 'tqdm'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout == "\n"
