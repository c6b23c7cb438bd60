"""Real W&B clients, offline or against a server on loopback."""

import json
import os
import re
import shlex
import signal
import socket
import subprocess
import sys

import psutil
import pytest
import wandb
import yaml
from made_up_runs import write_run
from wandb_doubles import logged, wandb_server

from inerd_train.cli import main
from inerd_train.runs import tracking
from inerd_train.runs.folder import RunFolder
from inerd_train.runs.predictions import read_predictions
from inerd_train.runs.tracking import Tracker

KEY = "0" * 40
pytestmark = pytest.mark.filterwarnings("ignore:Pydantic V1 style")


@pytest.fixture(autouse=True)
def server(tmp_path, monkeypatch):
    """No key, no settings from the user's home, and no address but this server's."""
    wandb.teardown()
    monkeypatch.chdir(tmp_path)
    for name in [name for name in os.environ if name.startswith("WANDB_")]:
        monkeypatch.delenv(name)
    with wandb_server() as server:
        for name in "HOME", "NETRC", "WANDB_CONFIG_DIR", "WANDB_CACHE_DIR", "WANDB_DATA_DIR":
            monkeypatch.setenv(name, str(tmp_path / name))
        monkeypatch.setenv("WANDB_BASE_URL", server.url)
        monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
        monkeypatch.setenv("WANDB_X_DISABLE_STATS", "true")
        monkeypatch.setenv("WANDB_X_DISABLE_META", "true")
        monkeypatch.setenv("WANDB_X_STATS_COREWEAVE_METADATA_BASE_URL", server.url)
        yield server
        wandb.teardown()


def start(folder):
    return Tracker(folder, yaml.safe_load((folder / "config.yaml").read_text()))


def replay(folder, tracker=None, scores=True):
    """Send a run folder's content to a tracker, as a training job does."""
    tracker = tracker or start(folder)
    for line in (folder / "history.jsonl").read_text().splitlines():
        tracker.log(json.loads(line))
    metrics = json.loads((folder / "metrics.json").read_text())
    if scores:
        tracker.log_scores(metrics, {name: read_predictions(folder / f"predictions/{name}.jsonl") for name in metrics})
    tracker.finish(failed=not scores)
    return metrics


def table(start, name):
    [path] = start["folder"].glob(f"files/media/table/{name}_*.json")
    content = json.loads(path.read_text())
    return [dict(zip(content["columns"], row, strict=True)) for row in content["data"]]


def test_without_a_key_a_run_is_logged_offline_in_full(tmp_path, capsys, server):
    folder = tmp_path / "study" / "seed-0" / "coarse"
    write_run(folder, "coarse-tune", ["wnut17", "fewnerd"], wandb_group="study", wandb_project="ner", partial=True)
    metrics = replay(folder)

    assert (
        capsys.readouterr().err
        == f"W&B logs offline (no API key). To upload: wandb sync {folder}/wandb/offline-run-*\n"
    )
    assert not server.calls
    [run] = logged(folder)
    record = run["run"]
    assert (record.project, record.run_group, record.job_type) == ("ner", "study", "coarse-tune")
    assert (record.display_name, run["exit_code"]) == ("seed-0/coarse", 0)
    assert run["config"]["settings"]["dataset"] == ["wnut17", "fewnerd"]

    history = [json.loads(line) for line in (folder / "history.jsonl").read_text().splitlines()]
    steps, validations = run["history"][0:6:2], run["history"][1:6:2]
    assert [(row["step"], row["train/loss"]) for row in steps] == [(1, 1), (2, 1 / 2), (3, 1 / 3)]
    assert (steps[0]["train/learning_rate"], steps[0]["train/tokens_per_second"]) == (1e-4, 500)
    assert [row["validation/f1"] for row in validations] == [entry["f1"] for entry in history[1::2]]
    assert [row["best/f1"] for row in validations if "best/f1" in row][-1] == max(e["f1"] for e in history[1::2])
    assert validations[0]["validation/fewnerd/set_f1"] == history[1]["validation"]["fewnerd"]["set_f1"]

    scores = [metrics[name]["f1"] for name in ("wnut17", "fewnerd")]
    assert [run["summary"][f"test/{name}/f1"] for name in ("wnut17", "fewnerd")] == scores
    assert run["summary"]["test/mean_f1"] == pytest.approx(sum(scores) / 2)
    assert run["summary"]["test/fewnerd/caveats"] == "partial"
    assert table(run, "per_type") == [
        {"corpus": name, "split": "test", "type": label, **of_type}
        for name in metrics
        for label, of_type in metrics[name]["per_type"].items()
    ]


def test_a_real_run_mirrors_its_history_and_scores(trained_run):
    [run] = logged(trained_run)
    history, scores = RunFolder(trained_run).read_history(), RunFolder(trained_run).read_metrics()["sample"]
    for ours, theirs in (
        ("loss", "train/loss"),
        ("tokens_per_second", "train/tokens_per_second"),
        ("f1", "validation/f1"),
    ):
        expected = [(entry["step"], entry[ours]) for entry in history if ours in entry]
        assert [(row["step"], row[theirs]) for row in run["history"] if theirs in row] == expected != []
    assert run["summary"]["test/sample/f1"] == run["summary"]["test/mean_f1"] == scores["f1"]


@pytest.mark.parametrize("wanted", [False, True])
def test_sentences_reach_wandb_only_on_request(tmp_path, monkeypatch, wanted):
    monkeypatch.setenv("WANDB_CONSOLE", "wrap")
    folder = write_run(tmp_path / "run", wandb_errors=wanted, accuracy=0.2)
    tracker = start(folder)
    print("error: line 3 has no tag: word1 word2", file=sys.stderr)
    replay(folder, tracker)

    files = [
        path for top in (folder / "wandb", tmp_path / "WANDB_DATA_DIR") for path in top.rglob("*") if path.is_file()
    ]
    assert any(b"word1" in path.read_bytes() for path in files) == wanted
    if wanted:
        errors = table(logged(folder)[0], "errors")
        assert {row["kind"] for row in errors} == {"wrong type", "wrong boundary", "missed", "spurious"}
        assert all(row["gold"] in row["sentence"] and row["predicted"] in row["sentence"] for row in errors)


def test_a_resumed_job_continues_its_run_and_may_repeat_steps(tmp_path):
    folder = write_run(tmp_path / "run")
    replay(folder, scores=False)
    replay(folder)
    first, second = logged(folder)
    assert (
        first["run"].run_id == second["run"].run_id == yaml.safe_load((folder / "config.yaml").read_text())["wandb_id"]
    )
    assert (first["exit_code"], second["exit_code"]) == (1, 0)
    assert [row["step"] for row in second["history"] if "train/loss" in row] == [1, 2, 3]
    assert second["metrics"]["*"] == "step"


def test_the_advice_on_syncing_uploads_both_parts_of_a_resumed_run(tmp_path, monkeypatch, capsys, server):
    folder = write_run(tmp_path / "a run")
    for step in 1, 2:
        tracker = start(folder)
        tracker.log({"step": step, "loss": step + 0.125})
        tracker.finish(failed=False)
    advice = capsys.readouterr().err.splitlines()[-1].partition("To upload: ")[2]
    monkeypatch.setenv("WANDB_API_KEY", KEY)
    subprocess.run(f"{shlex.quote(sys.executable)} -m {advice}", shell=True, check=True, timeout=120)
    assert (
        re.findall(rb"[12]\.125", b"".join(body for body in server.received if b"wandb-history" in body))[-1]
        == b"2.125"
    )
    assert any(b"1.125" in body for body in server.received)
    assert len({variables["name"] for name, variables in server.calls if name == "UpsertBucket"}) == 1


def test_with_a_key_and_a_server_the_run_is_online(tmp_path, monkeypatch, capsys, server):
    monkeypatch.setenv("WANDB_API_KEY", KEY)
    folder = write_run(tmp_path / "run")
    replay(folder)
    [notice] = capsys.readouterr().err.splitlines()
    assert notice.startswith(f"W&B: {server.url}/team/inerd/runs/")
    assert any(b"test/mean_f1" in body for body in server.received)
    assert any(b"creative-work" in body for body in server.received)
    assert not any(b"word1" in body for body in server.received)
    assert "RunResumeStatus" in dict(server.calls)
    assert any(b"train/loss" in body and b"wandb-history.jsonl" in body for body in server.received)
    assert not list(folder.glob("wandb/offline-run-*"))


def test_a_run_that_began_offline_stays_so_until_that_part_is_synced(tmp_path, monkeypatch, capsys, server):
    folder = write_run(tmp_path / "run")
    replay(folder, scores=False)
    monkeypatch.setenv("WANDB_API_KEY", KEY)
    metrics = replay(folder)
    advice = capsys.readouterr().err.splitlines()[-1]
    assert "not synced yet" in advice and not server.received
    assert logged(folder)[-1]["summary"]["test/wnut17/f1"] == metrics["wnut17"]["f1"]
    assert list(folder.glob("wandb/artifacts/staging/*")) and not list(tmp_path.glob("WANDB_DATA_DIR/artifacts/*/*"))
    subprocess.run(f"{shlex.quote(sys.executable)} -m {advice.partition('To upload: ')[2]}", shell=True, timeout=120)
    replay(folder)
    assert capsys.readouterr().err.splitlines()[-1].startswith(f"W&B: {server.url}")


def test_a_project_may_name_its_team(tmp_path):
    folder = write_run(tmp_path / "run", wandb_project="lab/ner")
    replay(folder)
    assert (logged(folder)[0]["run"].entity, logged(folder)[0]["run"].project) == ("lab", "ner")


def test_under_a_sweep_the_agents_run_id_is_recorded(tmp_path, monkeypatch, tiny_model):
    monkeypatch.setenv("WANDB_SWEEP_ID", "sweep1")
    monkeypatch.setenv("WANDB_RUN_ID", "agent123")
    main(["evaluate", f"--model={tiny_model}", "--dataset=sample", "--max-eval-sentences=1", "--output-dir=run"])
    assert (
        RunFolder(tmp_path / "run").read_config()["wandb_id"] == logged(tmp_path / "run")[0]["run"].run_id == "agent123"
    )


@pytest.mark.parametrize("fault", ["closed port", "refused key", "malformed key"])
def test_a_run_that_cannot_go_online_goes_offline(tmp_path, monkeypatch, capsys, server, fault):
    monkeypatch.setenv("WANDB_API_KEY", "short" if fault == "malformed key" else KEY)
    monkeypatch.setattr(tracking, "CONNECT_SECONDS", 1)
    server.status = 401
    folder = write_run(tmp_path / "run")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        if fault == "closed port":
            monkeypatch.setenv("WANDB_BASE_URL", f"http://127.0.0.1:{closed.getsockname()[1]}")
        metrics = replay(folder)
    [notice] = capsys.readouterr().err.splitlines()
    assert "W&B logs offline (could not connect" in notice and "wandb sync" in notice
    assert logged(folder)[-1]["summary"]["test/wnut17/f1"] == metrics["wnut17"]["f1"]


@pytest.mark.parametrize(("mode", "runs"), [("offline", 1), ("disabled", 0)])
def test_wandb_mode_wins_over_a_key(tmp_path, monkeypatch, server, mode, runs):
    monkeypatch.setenv("WANDB_API_KEY", KEY)
    monkeypatch.setenv("WANDB_MODE", mode)
    folder = write_run(tmp_path / "run")
    replay(folder)
    assert (len(logged(folder)), server.calls) == (runs, [])


def test_the_trainer_keeps_its_signals_and_logging_outlives_slurms_warning(tmp_path):
    numbers = (signal.SIGUSR1, signal.SIGTERM, signal.SIGINT)
    before, others = list(map(signal.getsignal, numbers)), set(psutil.Process().children())
    folder = write_run(tmp_path / "run")
    tracker = start(folder)
    assert list(map(signal.getsignal, numbers)) == before
    [helper] = set(psutil.Process().children()) - others
    helper.send_signal(signal.SIGUSR1)
    replay(folder, tracker)
    assert "test/mean_f1" in logged(folder)[0]["summary"]


DEAD_HELPER = """
import pathlib, sys, psutil, yaml
from inerd_train.runs.folder import RunFolder
from inerd_train.runs.tracking import Tracker
folder = pathlib.Path(sys.argv[1])
tracker = Tracker(folder, yaml.safe_load((folder / "config.yaml").read_text()))
[helper] = psutil.Process().children()
helper.kill()
for step in range(2000):
    tracker.log({"step": step, "loss": 1.0})
import sklearn  # Scoring imports it, and W&B watches for it.
tracker.log_scores({}, {})
tracker.finish(failed=False)
"""


def test_a_job_outlives_wandbs_helper_process(tmp_path):
    command = [sys.executable, "-c", DEAD_HELPER, write_run(tmp_path / "run")]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    assert done.stderr.count("W&B failed") == 1 and "Traceback" not in done.stderr


def test_the_dashboard_shows_these_runs_and_only_metrics_that_they_log(tmp_path, monkeypatch, capsys, server):
    folders = [write_run(tmp_path / "runs" / name, corpora=[name]) for name in ("wnut17", "jnlpba")]
    for folder in folders:
        replay(folder)
    runs = [logged(folder)[0] for folder in folders]
    names = {name for run in runs for row in (run["summary"], *run["history"]) for name in row}

    monkeypatch.setenv("WANDB_API_KEY", KEY)
    main(["report", str(tmp_path / "runs"), "--wandb"])
    assert f"W&B dashboard: {server.url}/team/inerd?nw=" in capsys.readouterr().err
    view = dict(server.calls)["UpsertView2"]
    section = json.loads(view["spec"])["section"]
    panels = [panel for part in section["panelBankConfig"]["sections"] for panel in part["panels"]]
    shown = {name for panel in panels for name in panel["config"].get("metrics", [])}
    assert {"train/loss", "validation/f1", "test/mean_f1", "test/jnlpba/f1"} <= shown <= names
    assert all(run["run"].run_id in json.dumps(section["runSets"][0]["filters"]) for run in runs)


@pytest.mark.parametrize(("key", "message"), [("", "wandb login"), (KEY, "did not save the dashboard")])
def test_a_dashboard_that_fails_leaves_the_reports_files(tmp_path, monkeypatch, server, key, message):
    monkeypatch.setenv("WANDB_API_KEY", key)
    server.status = 401
    with pytest.raises(SystemExit, match=message):
        main(["report", str(write_run(tmp_path / "run")), "--wandb", "--output-dir", str(tmp_path)])
    assert (tmp_path / "report.html").is_file()
