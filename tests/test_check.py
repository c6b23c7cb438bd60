"""`inerd check`, and the estimates of `inerd submit --dry-run`."""

import json
import os
import re
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from commands import arguments, json_lines, run
from launching import launch
from transformers import AutoConfig

from inerd_train.cli import main
from inerd_train.models.loading import skeleton_of
from inerd_train.runtime.errors import InerdError
from inerd_train.study.estimates import SHAPES
from inerd_train.training import check, checkpoints, engine

SMALL = {"dataset": "sample", "epochs": 2, "max_train_sentences": 40, "max_eval_sentences": 6, "precision": "float32"}


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def findings(capfd, command="finetune", **flags):
    run("check", command, "--json", **SMALL | flags)
    return json.loads(capfd.readouterr().out)


def test_the_check_describes_the_run_that_follows_and_leaves_nothing(tiny_model, capfd, tmp_path):
    found = findings(capfd, model=tiny_model, lora=True)
    assert not list(tmp_path.iterdir())
    assert (found["ok"], found["gpu_hours"]) == (True, 0)
    assert found["packing_error"] < 1e-4 and 0 < found["share_of_peak"] < 1
    assert min(found[name] for name in ("tokens_per_second", "projected_seconds", "decoded_sentences_per_second")) > 0

    run("finetune", model=tiny_model, lora=True, output_dir="run", **SMALL)
    steps = [entry for entry in json_lines(Path("run/history.jsonl")) if "loss" in entry]
    assert len(steps) == found["steps"]
    assert all(0 < entry["share_of_peak"] < 1 and entry["peak_memory_gib"] > 0.1 for entry in steps)
    adapter = sum(path.stat().st_size for path in Path("run/model").glob("*.safetensors")) / 2**30
    assert found["checkpoint_gib"] == pytest.approx(3 * adapter, rel=0.1)
    assert found["checkpoint_gib"] + adapter < found["disk_gib"]


def test_the_check_takes_a_recipe_and_prints_a_line_for_each_part(tiny_model, capfd):
    run("check", "coarse-tune", recipe="paper", model=tiny_model, **SMALL)
    lines = capfd.readouterr().out.splitlines()
    parts = ["inputs", "device", "all-reduce", "loading", "packing", "training", "memory", "checkpoint", "decoding"]
    assert [line[:15].strip() for line in lines[:-1]] == [*parts, "whole run"]
    assert lines[-1] == "The check passed."


def raising(error):
    def fail(*arguments, **options):
        raise error

    return fail


@pytest.mark.parametrize(
    ("owner", "name", "replacement", "part", "remedy"),
    [
        (engine.Engine, "step", raising(torch.OutOfMemoryError()), "training", "--activation-checkpointing"),
        (engine, "load_base", raising(torch.OutOfMemoryError("no memory")), "loading", "smaller --model"),
        (checkpoints, "save_file", raising(OSError("Disk quota exceeded")), "checkpoint", "quota.*Free some space"),
        (Path, "symlink_to", raising(OSError("not supported")), "saving the model", "symbolic links"),
        (shutil, "disk_usage", lambda _: SimpleNamespace(free=-(2**30)), "disk", "--keep-checkpoints 1"),
    ],
)
def test_a_failure_names_its_part_and_remedy(owner, name, replacement, part, remedy, tiny_model, monkeypatch, capfd):
    monkeypatch.setattr(owner, name, replacement)
    with pytest.raises(InerdError, match=f"failed at: {part}.*{remedy}"):
        findings(capfd, model=tiny_model)
    printed = json.loads(capfd.readouterr().out)
    assert (printed["ok"], printed["failed"]) == (False, part)
    assert not list(Path().iterdir())


def test_a_missing_model_and_a_folder_of_another_run_fail_early(tiny_model, trained_run, capfd, monkeypatch):
    monkeypatch.delattr(engine, "load_base")
    with pytest.raises(InerdError, match=r"at: inputs.*inerd prepare --model lab/absent"):
        findings(capfd, model="lab/absent")
    with pytest.raises(InerdError, match=r"at: run folder.*holds another run"):
        findings(capfd, model=tiny_model, output_dir=trained_run)


def wait_for_a_rank_that_never_comes():
    os.environ["WORLD_SIZE"], check.CONNECT_SECONDS = "2", 1


def test_ranks_that_cannot_reach_each_other_fail_soon(tiny_model, tmp_path):
    words = arguments("check", "finetune", model=tiny_model, **SMALL)
    assert launch(words, tmp_path / "log", before=wait_for_a_rank_that_never_comes) == [1]
    assert re.search("at: all-reduce.*NCCL_SOCKET_IFNAME", (tmp_path / "log").read_text())


@pytest.mark.parametrize(
    ("name", "billions"),
    list(zip(SHAPES, (7.62, 14.77, 6.74, 6.74, 13.02, 6.92, 2.78, 2.59, 1.56, 0.08), strict=True)),
)
def test_each_known_shape_has_its_models_size(name, billions):
    assert round(skeleton_of(AutoConfig.for_model(**SHAPES[name])).num_parameters() / 1e9, 2) == billions


def estimates(capsys, *flags):
    """By job: GPUs, hours, GPU-hours, and the rest of its row."""
    main(["submit", *flags, "--dry-run"])
    table = capsys.readouterr().err.partition("calculated and not measured")[2]
    rows = re.findall(r"(?m)^seed-0/(\S+) +(\d+) +([\d.]+) +([\d.]+) +(.*)", table)
    return {job: (int(gpus), float(hours), float(total), rest) for job, gpus, hours, total, rest in rows}


def test_a_dry_run_estimates_each_job_without_any_download(capsys):
    base = estimates(capsys, "qwen2.5-7b")
    assert len(base) == 10
    # 2 epochs of 12 million tokens at 4 FLOPs for each of 6.5 billion weights take an A100 some 1.2 hours.
    assert base["coarse-tune"][0] == 8 and 1.2 < base["coarse-tune"][2] < 2.2
    assert base["finetune/ontonotes5"][2] > 3 * base["finetune/wnut17"][2]
    wider = estimates(capsys, "qwen2.5-7b", "--sbatch=--nodes=4", "--gpu=h100")
    assert (wider["coarse-tune"][0], wider["finetune/wnut17"][0]) == (16, 1)
    assert wider["coarse-tune"][1] < base["coarse-tune"][1]
    cramped = estimates(capsys, "qwen2.5-14b-full", "--sbatch=--nodes=1 --gpus-per-node=1")
    assert "does not fit" in cramped["coarse-tune"][3]


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--model=runs/typo", "no model folder"),
        ("--model=lab/absent", "lab/absent is not a folder"),
        ("--dataset=wnut71", "Did you mean wnut17"),
        ("--dataset=data/absent.jsonl", "no path that exists"),
    ],
)
def test_a_dry_run_refuses_a_missing_model_or_data_set(flag, message, capsys):
    with pytest.raises(SystemExit, match=message):
        main(["submit", "qwen2.5-7b", flag, "--dry-run"])
    assert not capsys.readouterr().out


def sbatch_lines(capsys, *flags):
    main(["submit", "qwen2.5-7b", "--dry-run", *flags])
    lines = [line for line in capsys.readouterr().out.splitlines() if line.startswith("JOB")]
    return {re.search(r"--job-name=(\S+)@", line)[1]: line.partition("--job-name")[0] for line in lines}


def test_sizes_go_to_the_large_jobs_and_other_flags_to_all(capsys):
    jobs = sbatch_lines(capsys, "--sbatch=-N 4 --gpus-per-node=a100:8 --qos long")
    assert list(jobs)[:2] == ["check:seed-0:coarse-tune", "seed-0:coarse-tune"]
    assert [name for name, line in jobs.items() if "--nodes=4 --gpus-per-node=a100:8" in line] == list(jobs)[:2]
    assert "--gpus-per-node=a100:1" in jobs["seed-0:finetune:wnut17"] and "--nodes" not in jobs["seed-0:evaluate"]
    assert "gpu" not in jobs["report"] and all("--qos long" in line for line in jobs.values())
    assert "afterok:$JOB1 " in jobs["seed-0:coarse-tune"]

    jobs = sbatch_lines(capsys, "--sbatch=--gres=tmp:9G,gpu:h100:4", "--no-check")
    assert "--gres=tmp:9G,gpu:h100:4 --gpus-per-node= " in jobs["seed-0:coarse-tune"]
    assert "--gres=tmp:9G,gpu:h100:1 --gpus-per-node= " in jobs["seed-0:evaluate"]
    assert "--gres=tmp:9G " in jobs["report"] and len(jobs) == 11
