"""Studies whose recipes sweep settings."""

import json
import re
import shlex
import sys
from pathlib import Path

import pytest
from slurm_cluster import slurm_cluster
from tiny import save_tiny_model

from inerd_train.cli import main
from inerd_train.runs.folder import RunFolder
from inerd_train.runtime.errors import InerdError
from inerd_train.study.planning import plan_study, write_manifest
from inerd_train.study.recipes import recipe_settings


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def recipe(sweep, top="", study="", name="mine"):
    text = f"model: distilbert/distilgpt2\ndataset: wnut17\n{top}\nstudy:\n  {study}\n  sweep: {sweep}\n"
    Path(f"{name}.yaml").write_text(text)
    return f"{name}.yaml"


def planned(path, *flags):
    runs = plan_study(path, flags).runs
    assert len({run.name for run in runs}) == len(runs)
    return {run.name.removeprefix("seed-0/"): run for run in runs}


def test_runs_that_a_setting_does_not_touch_are_shared():
    runs = planned(recipe("{coarse-tune: {epochs: [1, 2]}, finetune: {learning-rate: [1e-4, 0.0001, ~]}}"))
    names = [
        "coarse-tune",
        "evaluate",
        *(f"finetune.learning-rate={rate}/finetune/wnut17" for rate in (1e-4, "default")),
    ]
    assert list(runs) == [f"coarse-tune.epochs={epochs}/{name}" for epochs in (1, 2) for name in names]
    tuned = list(runs.values())[6:]
    assert [(run.needs.settings["epochs"], run.settings.get("epochs")) for run in tuned] == [(2, None)] * 2
    assert [run.settings.get("learning_rate") for run in tuned] == [1e-4, None]


def test_a_setting_at_the_top_takes_one_value_in_all_stages():
    runs = planned(recipe("{epochs: [1, 2], threshold: [0, 0.5]}"))
    assert len(runs) == 2 + 4 + 2
    tuned = runs["epochs=2/finetune/wnut17"]
    assert tuned.settings["epochs"] == tuned.needs.settings["epochs"] == 2
    assert runs["epochs=2/threshold=0.5/evaluate"].needs is tuned.needs


def test_models_get_safe_and_distinct_folders_in_an_ablation_too():
    path = recipe("{model: [a/m, b/m, '../x y']}", "loss: full", "ablation: [wnut17]")
    runs = planned(path)
    assert len(runs) == 3 * 9 and all(re.match(r"model=(m|x-y)-\w{6}/", name) for name in runs)
    assert len({(name.split("/")[0], run.origin.settings["model"]) for name, run in runs.items()}) == 3


def test_an_adapters_settings_do_not_multiply_runs_without_one():
    runs = planned(recipe("{lora: [true, false], lora-rank: [4, 8]}", study="stages: [finetune]"))
    assert [name.removesuffix("/finetune/wnut17") for name in runs] == [
        "lora-rank=4/lora=true",
        "lora-rank=8/lora=true",
        "lora=false",
    ]


def test_flags_and_later_recipes_win_over_a_sweep():
    parent = recipe("{epochs: [1, 2], warmup: [0, 0.5]}", "epochs: 7", "stages: [finetune]", name="parent")
    assert recipe_settings(parent, "finetune")["epochs"] == 7
    assert list(planned(parent, "--epochs=3")) == ["warmup=0/finetune/wnut17", "warmup=0.5/finetune/wnut17"]
    [run] = planned(recipe("{epochs: }", "extends: parent\nwarmup: 0.2")).values()
    assert (run.name, run.settings["epochs"], run.settings["warmup"]) == ("seed-0/finetune/wnut17", 7, 0.2)
    assert len(planned(recipe("{finetune: {epochs: [3, 4, 5]}}", "extends: parent"))) == 6


@pytest.mark.parametrize(
    ("sweep", "message"),
    [
        ("{epoch: [1]}", "Did you mean 'epochs'"),
        ("{epochs: [1, -1]}", "> 0"),
        ("{epochs: [[1, 2]]}", "plain values"),
        ("{evaluate: {epochs: [1]}}", "not known under sweep's evaluate"),
        ("{seed: [1, 2]}", "under `seeds`"),
        ("{save-steps: [1, 2]}", "the same run"),
        ("{finetune: {model: [a, b]}}", "finetune.model, which none of its runs uses"),
        ("[1, 2]", "key: value"),
        (f"{{epochs: {list(range(1, 102))}}}", "101 values"),
        (str({name: list(range(1, 41)) for name in ("epochs", "batch-size", "patience", "eval-steps")}), "2,560,000"),
        (str({name: list(range(1, 31)) for name in ("epochs", "batch-size")}), "more than 2,000 runs"),
    ],
    ids=lambda value: value[:30],
)
def test_a_sweep_that_cannot_work_is_refused(sweep, message):
    with pytest.raises(InerdError, match=message):
        plan_study(recipe(sweep))


def test_a_list_outside_the_sweep_points_to_it():
    with pytest.raises(InerdError, match="list them under study's sweep"):
        plan_study(recipe("", "epochs: [1, 2]"))


def test_a_sweep_that_is_added_to_a_study_keeps_its_finished_runs(capsys):
    before = plan_study(recipe("{finetune: {epochs: [1]}}"))
    write_manifest(before)
    for run in before.runs:
        RunFolder(before.folder / run.name).write_status("finished")
    main(["submit", recipe("{finetune: {epochs: [2, 1]}}"), "--dry-run", "--local"])
    out, estimates = capsys.readouterr()
    _, new, _ = map(shlex.split, out.splitlines())
    assert {"--model=runs/mine/seed-0/coarse-tune", "--epochs=2.0"} < set(new)
    assert "seed-0/finetune.epochs=2/finetune/wnut17" in estimates


SMALL = ["--model=tiny", "--dataset=sample", "--max-train-sentences=16", "--max-eval-sentences=8", "--epochs=1"]
RATES = "{finetune: {learning-rate: [1e-7, 1e-2]}}"


def test_a_sweep_runs_here_and_is_ranked(no_wandb):
    save_tiny_model(Path("tiny"))
    main(["submit", recipe(RATES, study="stages: [finetune]"), "--local", "--output-dir=study", *SMALL])
    ranking = Path("study/report/report.md").read_text().partition("## Ranking")[2].partition("\n## ")[0]
    for name in json.loads(Path("study/study.json").read_text())["runs"]:
        folder = RunFolder(Path("study", name))
        rate, validation = folder.read_config()["settings"]["learning_rate"], folder.read_history()[-1]["f1"]
        assert f"={rate}/" in name and f"| {rate} | {name.removeprefix('seed-0/')} | {validation:.2f} " in ranking


def test_on_slurm_each_job_waits_for_the_shared_run_and_is_queued_once(tmp_path):
    save_tiny_model(Path("tiny"))
    with slurm_cluster(tmp_path) as cluster:
        submit = [sys.executable, "-m", "inerd_train", "submit", recipe(RATES), "--no-check", "--sbatch=--hold", *SMALL]
        jobs = {name: job for job, name in re.findall(r"(?m)^job (\d+): (.*)", cluster.run(*submit))}
        tuned = [job for name, job in jobs.items() if "finetune.learning-rate=" in name]
        assert (len(jobs), len(tuned)) == (5, 2)
        for job in tuned:
            assert f"afterok:{jobs['seed-0/coarse-tune']}" in cluster.run("squeue", "-h", "-j", job, "-o", "%E")
        assert "job " not in cluster.run(*submit)
