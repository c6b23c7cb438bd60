"""`inerd submit` on a real Slurm cluster."""

import json
import sys

import pytest
from slurm_cluster import slurm_cluster
from tiny import save_tiny_model

RECIPE = """
model: tiny
dataset: sample
epochs: 1
max-train-sentences: 16
max-eval-sentences: 4
study:
  sbatch:
    coarse-tune: {gpus-per-node: 1}
"""
STUDY = "my 100%j study; $(touch x)"
CHECK = "check/seed-0/coarse-tune"
RUNS = ["seed-0/coarse-tune", "seed-0/evaluate", "seed-0/finetune/sample"]


@pytest.fixture
def cluster(tmp_path):
    save_tiny_model(tmp_path / "tiny")
    (tmp_path / "small.yaml").write_text(RECIPE)
    with slurm_cluster(tmp_path) as cluster:
        yield cluster


def submit(cluster, *flags):
    """The id of each job that it queues, by the run's name."""
    output = cluster.run(sys.executable, "-m", "inerd_train", "submit", "small.yaml", "--output-dir", STUDY, *flags)
    jobs = (line.removeprefix("job ").split(": ") for line in output.splitlines() if line.startswith("job "))
    return {name: job for job, name in jobs}


def test_a_study_fails_cleanly_and_is_then_finished_by_submitting_again(cluster):
    study = cluster.folder / STUDY

    # Only a training job reads this config, so the check fails on the node, and nothing else starts.
    first = submit(cluster, "--deepspeed=missing.json", "--sbatch=--nodes=1")
    assert list(first) == [CHECK, *RUNS, "report"]
    assert json.loads((study / "study.json").read_text())["runs"] == RUNS
    states = cluster.finish()
    assert [states[first[name]] for name in [CHECK, *RUNS]] == ["FAILED"] + ["CANCELLED"] * 3, cluster.logs()
    assert states[first["report"]] == "COMPLETED", cluster.logs()
    assert "missing.json" in (study / f"logs/{CHECK}.out").read_text()

    cluster.run("scontrol", "update", "PartitionName=main", "State=DOWN")
    second = submit(cluster)
    assert list(second) == [CHECK, *RUNS, "report"]
    assert submit(cluster) == {}
    cluster.run("scancel", second["seed-0/finetune/sample"])
    third = submit(cluster)
    assert list(third) == ["seed-0/finetune/sample", "report"]
    cluster.run("scontrol", "update", "PartitionName=main", "State=UP")

    states = cluster.finish()
    assert {states[job] for job in (second | third).values()} == {"COMPLETED"}, cluster.logs()
    assert states[second["report"]] == "CANCELLED"
    assert "2 task(s) on 127.0.0.[1-2]" in (study / "logs/seed-0/coarse-tune.out").read_text()
    assert all(text in (study / f"logs/{CHECK}.out").read_text() for text in ("GB/s", "The check passed."))
    assert all(json.loads((study / run / "metrics.json").read_text())["sample"]["sentences"] == 4 for run in RUNS)
    written = max(path.stat().st_mtime for path in study.rglob("metrics.json"))
    assert (study / "report/report.html").stat().st_mtime >= written
    assert not (cluster.folder / "x").exists()
    assert list(submit(cluster)) == ["report"]


def test_a_dry_run_prints_a_script_that_queues_the_papers_whole_study(cluster):
    script = cluster.run(sys.executable, "-m", "inerd_train", "submit", "paper-study", "--dry-run", "--sbatch=--hold")
    assert not cluster.states() and not (cluster.folder / "runs").exists()
    lines = script.splitlines()
    assert sum(line.startswith("inerd prepare") for line in lines) == 6
    cluster.run("bash", "-euc", "\n".join(line for line in lines if line.startswith("JOB")))
    dependencies = cluster.run("squeue", "-h", "-o", "%E").splitlines()
    assert len(dependencies) == 63
    assert sum(line.startswith("afterok") for line in dependencies) == 56
    assert max(line.count("afterany") for line in dependencies) == 56


def test_a_refusal_by_sbatch_is_one_message(cluster):
    arguments = ["submit", "small.yaml", "--sbatch=--partition=nowhere"]
    status, _, errors = cluster.attempt(sys.executable, "-m", "inerd_train", *arguments)
    assert status == 1 and "nvalid partition" in errors and "site.sh" in errors and "Traceback" not in errors
