"""What users stored with a release opens in this one. `stored/make.py` made each archive, with that release's code."""

import json
import tarfile
from dataclasses import dataclass, replace
from pathlib import Path

import pytest
from commands import json_lines, losses, predicted, run

from inerd_train import Tagger
from inerd_train.runs.folder import RunFolder
from inerd_train.runs.identity import bearing_on_results, differences
from inerd_train.runtime.settings import TrainSettings
from inerd_train.training.inputs import open_training_inputs

ARCHIVES = sorted(Path(__file__).with_name("stored").glob("*.tar.xz"))

pytestmark = pytest.mark.usefixtures("no_wandb")


@pytest.fixture(params=ARCHIVES, ids=lambda path: path.name.removesuffix(".tar.xz"))
def stored(request, tmp_path, monkeypatch):
    """By name: each run's arguments, its default folder, and what the release gave."""
    with tarfile.open(request.param) as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)
    return json.loads(Path("facts.json").read_text())


@pytest.mark.parametrize("name", ["finished", "adapter", "stopped", "stopped adapter"])
def test_a_model_tags_as_it_did(stored, name):
    tagger = Tagger.from_pretrained(stored[name]["folder"], base_model="base", precision="float32")
    found, expected = tagger.tag(stored[name]["texts"]), stored[name]["entities"]
    assert any(expected)
    assert [[list(entity[:4]) for entity in each] for each in found] == [[e[:4] for e in each] for each in expected]
    assert [e.score for each in found for e in each] == pytest.approx(
        [e[4] for each in expected for e in each], abs=1e-3
    )


@pytest.mark.parametrize("name", ["finished", "adapter", "evaluation"])
def test_the_same_command_finds_its_finished_run(stored, name, capsys):
    run(*stored[name]["arguments"])
    assert f"{stored[name]['folder']} holds this run, finished" in capsys.readouterr().err


@pytest.mark.parametrize("name", ["stopped", "stopped adapter"])
def test_a_stopped_run_resumes_on_the_curve_of_an_unbroken_one(stored, name, capsys):
    folder = Path(stored[name]["folder"])
    done = len(losses(folder))
    run(*stored[name]["arguments"])
    assert f"Resuming after step {done}." in capsys.readouterr().err
    assert RunFolder(folder).read_status()["state"] == "finished"
    assert len(losses(folder)) == len(stored[name]["losses"])
    # Rounding differs between machines, and training amplifies it.
    assert losses(folder)[: done + 10] == pytest.approx(stored[name]["losses"][: done + 10], abs=2e-3)
    run("report", folder, output_dir="report")
    assert json_lines(folder / "history.jsonl")[-1]["best"] in (True, False)


def test_a_model_is_scored_on_the_share_of_its_file_that_it_was_kept_from(stored, request):
    folder = Path(stored["stopped adapter"]["folder"])
    run("evaluate", model=folder, base_model="base", dataset="own.jsonl", output_dir="scores")
    scores = RunFolder(Path("scores")).read_metrics()["own"]
    # A model of 0.1.0 does not say which sentences it validated on, so all of that share is left out.
    expected = (40, 364) if "0.1.0" in request.node.name else (59, 345)
    assert (scores["sentences"], scores["seen_and_left_out"]) == expected


def test_an_adapter_merges_and_trains_on(stored):
    adapter, flags = (
        stored["adapter"]["folder"],
        {"dataset": "sample", "max_eval_sentences": 12, "precision": "float32"},
    )
    run("merge", adapter, "merged", base_model="base")
    run("evaluate", model="merged", output_dir="scores", **flags)
    run("finetune", model=adapter, base_model="base", output_dir="more", epochs=0.1, learning_rate=1e-12, **flags)
    assert predicted(Path("scores")) == predicted(Path("more")) == predicted(Path(adapter))


def test_a_study_is_known_as_finished_and_everything_is_reported(stored, capsys):
    run(*stored["study"]["arguments"], "--dry-run")
    assert f"{stored['study']['folder']}: 3 runs finished, 0 in the queue, 0 to start" in capsys.readouterr().err
    run("report", "runs", output_dir="report")
    report = Path("report/report.md").read_text()
    assert (report.count("| finished |"), "unreadable" in report) == (6, False)
    for metrics in Path("runs").rglob("metrics.json"):
        assert f"{json.loads(metrics.read_text())['sample']['f1']:.2f}" in report


@dataclass(kw_only=True)
class LaterSettings(TrainSettings):
    added_later: float = 0.5


def test_a_new_setting_changes_a_runs_identity_only_where_it_is_used(stored):
    folder = RunFolder(Path(stored["finished"]["folder"]))
    flags = {"precision": "float32", "max_eval_sentences": 12, "learning_rate": 0.01, "epochs": 4.0}
    unused = LaterSettings(dataset=["sample"], model="base", **flags)
    inputs = open_training_inputs("finetune", unused)
    assert inputs.recorder("finetune", unused).folder == folder
    assert inputs.recorder("finetune", unused).stored_config()
    assert inputs.recorder("finetune", replace(unused, added_later=0.1)).folder != folder

    earlier = folder.read_config()["settings"]
    assert bearing_on_results(earlier | {"added_later": 0.5}, LaterSettings) == bearing_on_results(
        earlier, LaterSettings
    )
    assert differences({"seed": 0}, {"seed": 0, "added_later": 0.1}) == ["added-later was the default and is now 0.1"]
