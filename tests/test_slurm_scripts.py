"""The shipped sbatch scripts, unedited, on a real Slurm cluster."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
import torch
from slurm_cluster import WITH_SLURM, slurm_cluster
from tiny import sample_sentences, save_tiny_model

from inerd_train import Tagger
from inerd_train.runtime.errors import InerdError
from inerd_train.runtime.files import copy_out, shipped
from inerd_train.runtime.settings import from_flags
from inerd_train.study.task import HEADER_ARRAY, narrowed

SCRIPTS = shipped("slurm")
TWO_RANKS = ("--nodes=2", "--gpus-per-node=1")

# Stands in for Python where a 7B model would load. It notes how it was started, and asks once for a requeue if told to.
RECORDER = """#!/usr/bin/env bash
job=$SLURM_JOB_ID-${SLURM_ARRAY_TASK_ID:-}-${SLURM_RESTART_COUNT:-0}
printf '%s\\n' "${@:3}" >"call-$job-$SLURMD_NODENAME-$SLURM_LOCALID"
echo "$CUDA_VISIBLE_DEVICES" >"gpus-$SLURMD_NODENAME-$SLURM_LOCALID"
if [[ $* == *--stop* && $SLURM_ARRAY_TASK_ID == 1 && -z $SLURM_RESTART_COUNT ]]; then touch "$INERD_REQUEUE_MARKER"; fi
"""


@pytest.fixture
def cluster(tmp_path):
    with slurm_cluster(tmp_path) as cluster:
        yield cluster


def recorded(cluster, *arguments, inherited=()):
    """The arguments of each task that a submission starts."""
    recorder = cluster.folder / "recorder"
    recorder.write_text(RECORDER)
    recorder.chmod(0o755)
    cluster.run("env", f"INERD_PYTHON={recorder}", *inherited, "sbatch", *arguments)
    assert set(cluster.finish().values()) == {"COMPLETED"}, cluster.logs()
    calls = sorted(cluster.folder.glob("call-*"))
    found = {path.name: path.read_text().splitlines() for path in calls}
    for path in calls:
        path.unlink()
    return found


def warn_at_once(cluster, job):
    """Send the warning as soon as the job's Pythons run, seconds before their imports are done."""

    def started():
        tasks = (p for p in psutil.Process(cluster.relay.pid).children(recursive=True) if is_task(p))
        return sum(1 for _ in tasks) == int(cluster.run("squeue", "-h", "-j", job, "-o", "%D"))

    def is_task(process):
        try:
            return process.cmdline()[1:3] == ["-m", "inerd_train.study.task"] and sum(process.cpu_times()[:2]) > 0.2
        except psutil.Error:
            return False

    cluster.wait_for(started)
    cluster.run("scancel", "--signal=USR1", job)


def test_the_cluster_is_private_and_leaves_nothing_behind(tmp_path):
    with slurm_cluster(tmp_path) as cluster:
        assert sorted(cluster.run("srun", "-N2", "printenv", "SLURMD_NODENAME").split()) == ["127.0.0.1", "127.0.0.2"]
        assert cluster.run("readlink", "/proc/self/ns/net") != str(Path("/proc/self/ns/net").readlink())
        state = Path(cluster.run("printenv", "SLURM_CONF")).parent
        job = cluster.sbatch("--wrap=sleep 600")
        cluster.wait_for(lambda: cluster.states()[job] == "RUNNING")
        processes = psutil.Process(cluster.relay.pid).children(recursive=True)
        assert "slurmctld" in {process.name() for process in processes}
    assert not psutil.wait_procs(processes, timeout=30)[1]
    assert not state.exists()
    assert subprocess.run([WITH_SLURM, "sh", "-c", "exit 3"]).returncode == 3


@pytest.mark.skipif(sys.platform != "linux", reason="another reason comes first")
def test_without_root_it_says_why_slurm_cannot_run():
    user = 65534 if os.geteuid() == 0 else None
    done = subprocess.run(
        ["bash", "-s", "true"], input=WITH_SLURM.read_bytes(), capture_output=True, user=user, cwd="/"
    )
    assert (done.returncode, b"need root" in done.stderr) == (77, True)


def test_scripts_start_a_task_for_each_gpu_and_pass_their_arguments_on(cluster):
    bare = recorded(cluster, SCRIPTS / "coarse_tune.sh")
    assert [name.split("-", 4)[4] for name in bare] == [f"127.0.0.{node}-{gpu}" for node in "12" for gpu in range(4)]
    assert all(call == ["coarse-tune", "--recipe", "qwen2.5-7b"] for call in bare.values())
    assert "8 task(s)" in (cluster.folder / "slurm-coarse-tune-1.out").read_text()

    arguments = ["--model=my model", "--output-dir", "$(touch x); a.sh *"]
    own = recorded(cluster, "--nodes=1", "--gpus-per-node=3", SCRIPTS / "coarse_tune.sh", *arguments)
    assert list(own.values()) == [["coarse-tune", *arguments]] * 3
    assert len(recorded(cluster, "--gpus-per-node=0", SCRIPTS / "coarse_tune.sh")) == 2
    assert len(recorded(cluster, "--ntasks-per-node=2", SCRIPTS / "coarse_tune.sh")) == 4
    assert len(recorded(cluster, SCRIPTS / "finetune.sh")) == 8


def visible_gpus(cluster):
    """What each task of the last submission saw."""
    paths = sorted(cluster.folder.glob("gpus-*"))
    seen = [path.read_text().strip() for path in paths]
    for path in paths:
        path.unlink()
    return seen


def test_a_job_ignores_the_interactive_job_that_it_was_submitted_from(cluster):
    inherited = ["SLURM_NTASKS=1", "SLURM_NTASKS_PER_NODE=1", "SLURM_CPUS_PER_TASK=32", "SLURM_MEM_PER_CPU=100"]
    inherited += ["SLURM_CPU_BIND=quiet,mask_cpu:0xF00000000", "SLURM_GPUS_PER_TASK=1"]
    assert len(recorded(cluster, SCRIPTS / "coarse_tune.sh", inherited=inherited)) == 8
    assert visible_gpus(cluster) == ["0,1,2,3"] * 8
    assert len(recorded(cluster, "--array=0", SCRIPTS / "finetune.sh", inherited=["SLURM_NTASKS=4"])) == 1
    assert len(recorded(cluster, "--ntasks=2", SCRIPTS / "coarse_tune.sh")) == 2


def test_every_task_sees_all_gpus_of_its_node_however_they_were_asked_for(cluster):
    for flags in (["--gres=gpu:2"], ["--gpus-per-node=", "--gpus-per-task=1", "--ntasks-per-node=2", "--ntasks=4"]):
        recorded(cluster, *flags, SCRIPTS / "coarse_tune.sh")
        assert visible_gpus(cluster) == ["0,1"] * 4, flags


def test_tasks_are_sized_by_the_node_with_the_fewest_cpus(tmp_path):
    """The test cluster's nodes are alike, so here srun and scontrol only say what they were given."""
    for command in ("srun", "scontrol"):
        (tmp_path / command).write_text('#!/bin/sh\necho "$@"\n')
        (tmp_path / command).chmod(0o755)
    job = {"JOB_ID": "1", "JOB_NUM_NODES": "3", "JOB_NODELIST": "n[1-3]", "GPUS_ON_NODE": "4", "CPUS_ON_NODE": "64"}
    job |= {"JOB_CPUS_PER_NODE": "64(x2),16", "TASKS_PER_NODE": "64(x2),16"}
    environment = {"PATH": f"{tmp_path}:{os.environ['PATH']}"} | {f"SLURM_{name}": job[name] for name in job}
    script = ["bash", "-c", 'source "$0"; run_on_all_gpus finetune', SCRIPTS / "preamble.sh"]
    printed = subprocess.check_output(
        script, env=environment | {"INERD_PYTHON": sys.executable}, cwd=tmp_path, text=True
    )
    assert "--ntasks=12 --ntasks-per-node=4 --cpus-per-task=4 " in printed


def test_the_check_script_takes_the_arguments_of_the_training_scripts(cluster):
    calls = recorded(cluster, SCRIPTS / "check.sh", "--output-dir=out")
    assert list(calls.values()) == [["check", "coarse-tune", "--recipe", "qwen2.5-7b", "--output-dir=out"]] * 8
    calls = recorded(cluster, "--nodes=1", "--gpus-per-node=1", SCRIPTS / "check.sh", "finetune", "--model=m")
    assert list(calls.values()) == [["check", "finetune", "--model=m"]]


@pytest.mark.skipif(torch.cuda.is_available(), reason="the cluster's pretend GPU would be a real one")
def test_a_job_whose_gpu_does_not_work_fails_and_says_why(cluster):
    flags = [f"--model={save_tiny_model(cluster.folder / 'tiny')}", "--dataset=sample"]
    cluster.run("env", "-u", "INERD_DEVICE", "sbatch", "--array=0", SCRIPTS / "finetune.sh", *flags)
    assert list(cluster.finish().values()) == ["FAILED"]
    assert "This job was given a GPU, but" in cluster.logs()


def test_the_last_task_of_an_array_requeues_only_itself(cluster):
    copy_out(cluster.folder / "after init")
    calls = recorded(cluster, "--array=0-1", "after init/slurm/finetune.sh", "--stop")
    assert sorted(tuple(name.split("-")[2:4]) for name in calls) == [("0", "0"), ("1", "0"), ("1", "1")]


def test_a_warning_waits_for_the_command_to_install_its_handler():
    program = """
import os, signal, time
from inerd_train.runtime.stopping import hold_warning
hold_warning()
os.kill(os.getpid(), signal.SIGUSR1)
time.sleep(1)
signal.signal(signal.SIGUSR1, lambda *_: os._exit(5))
time.sleep(60)
"""
    assert subprocess.run([sys.executable, "-c", program]).returncode == 5


def test_an_array_task_takes_its_own_corpus_and_folder(monkeypatch):
    def task(index, *flags):
        own = narrowed("finetune", list(flags), index)
        settings = own and from_flags("finetune", own)
        return settings and (*settings["dataset"], str(settings.get("output_dir")))

    assert task(7) == ("finer_ord", "None")
    assert task(4, "--dataset", "all", "--output_dir=out") == ("wnut17", "out/wnut17")
    assert task(0, "--dataset", "wnut17", "--output-dir", "out") == ("wnut17", "out")
    assert task(1, "--dataset", "wnut17") is None
    assert task(1, "--recipe", "paper-biomedlm") == ("ncbi_disease", "None")
    assert task(1, "--dataset", "a/my data", "b/my data", "--output-dir", "out") == ("b/my data", "out/my-data-1")
    for name, value in HEADER_ARRAY.items():
        monkeypatch.setenv(name, value)
    with pytest.raises(InerdError, match="--array=0-8"):
        task(0, "--dataset", "all", "sample")


def test_from_coarse_tuning_through_two_requeues_to_predictions(cluster):
    folder = cluster.folder
    model = save_tiny_model(folder / "tiny")
    (folder / "my data").mkdir()
    for split in ("train", "validation", "test"):
        (folder / f"my data/{split}.conll").write_text(f"Ada B-PER\nwrote O\n{split} O\n\n" * 4)
    small = ["--max-eval-sentences=4", "--max-train-sentences=16", "--batch-size=4"]

    training = ["--model", model, "--dataset=sample", "--output-dir=coarse", "--epochs=25", "--eval-steps=100", *small]
    coarse = cluster.sbatch(*TWO_RANKS, SCRIPTS / "coarse_tune.sh", *training)
    after = (f"--dependency=afterok:{coarse}", "--kill-on-invalid-dep=yes")
    tuning = ["--model=coarse", "--dataset", "sample", "my data", "--output-dir=fine", "--epochs=1", *small]
    cluster.sbatch(*after, SCRIPTS / "finetune.sh", *tuning)
    warn_at_once(cluster, coarse)
    history = folder / "coarse/history.jsonl"
    cluster.wait_for(lambda: history.exists() and history.read_text().count("\n") > 1)
    cluster.run("scancel", "--signal=USR1", coarse)
    assert set(cluster.finish().values()) == {"COMPLETED"}, cluster.logs()

    log = (folder / f"slurm-coarse-tune-{coarse}.out").read_text()
    assert re.findall(r"start (\d): 2 task", log) == ["1", "2", "3"], log
    lines = map(json.loads, history.read_text().splitlines())
    assert [line["step"] for line in lines if "loss" in line] == list(range(1, 101))
    assert sorted(path.parent.name for path in folder.glob("fine/*/metrics.json")) == ["my-data", "sample"]
    assert not list(folder.glob(".requeue*"))

    cluster.sbatch(SCRIPTS / "evaluate.sh", "--model=coarse", "--dataset=sample", "--output-dir=scores")
    texts = [" ".join(each.words) for each in sample_sentences()]  # It finds entities only in what it has seen.
    (folder / "texts.jsonl").write_text("".join(json.dumps({"text": text}) + "\n" for text in texts))
    tagging = ["--model=fine/sample", "--precision=float32", "texts.jsonl", "--output=found.jsonl"]
    cluster.sbatch(*TWO_RANKS, SCRIPTS / "predict.sh", *tagging)
    assert set(cluster.finish().values()) == {"COMPLETED"}, cluster.logs()

    assert json.loads((folder / "scores/metrics.json").read_text()).keys() == {"sample"}
    found = [json.loads(line)["entities"] for line in (folder / "found.jsonl").read_text().splitlines()]
    alone = Tagger.from_pretrained(folder / "fine/sample", precision="float32").tag(texts)
    assert any(alone)
    assert [[(e["start"], e["end"], e["type"]) for e in entities] for entities in found] == [
        [(e.start, e.end, e.type) for e in entities] for entities in alone
    ]
