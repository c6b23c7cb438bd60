"""Planning a study, and running one without Slurm."""

import json
import re
import shlex
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from tiny import save_tiny_model

from inerd_train.cli import main
from inerd_train.runtime.errors import InerdError
from inerd_train.study.planning import plan_study, write_manifest

SUBMIT = [sys.executable, "-m", "inerd_train", "submit"]
SMALL = ["--local", "--model=tiny", "--max-train-sentences=8", "--max-eval-sentences=3", "--output-dir=study"]


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def dry_run(capsys, *arguments):
    main(["submit", *arguments, "--dry-run", "--local"])
    return [shlex.split(line)[1:] for line in capsys.readouterr().out.splitlines()]


def mark_finished(study, *runs):
    write_manifest(study)
    for run in runs:
        (study.folder / run.name).mkdir(parents=True)
        (study.folder / run.name / "status.json").write_text('{"state": "finished", "cause": ""}')


def state_of(run):
    return json.loads(Path("study", run, "status.json").read_text())["state"]


def test_the_ablation_has_each_of_table_4s_eight_cells_for_both_corpora():
    cells = set()
    for run in plan_study("paper-llama-7b").runs[1:]:
        commands, link = [], run
        while link:
            commands, origin, link = [link.command, *commands], link, link.needs
        assert origin.settings["model"] == "huggyllama/llama-7b"
        cell = ("coarse-tune" in commands, "finetune" in commands, run.settings.get("decoding", "informed"))
        cells |= {(corpus, *cell) for corpus in run.settings["dataset"]}
    counts = {corpus: sum(cell[0] == corpus for cell in cells) for corpus in ("conll2003", "conllpp", "wnut17")}
    assert counts == {"conll2003": 8, "conllpp": 8, "wnut17": 2}


def test_a_dry_run_prints_every_command_and_writes_nothing(capsys, tmp_path):
    commands = dry_run(capsys, "paper-biomedlm", "--seeds", "1", "2", "--output-dir", "my study", "--epochs", "3")
    stages = ["coarse-tune", "evaluate", "finetune", "finetune"]
    assert [command[0] for command in commands] == ["prepare", *stages, *stages, "report"]
    assert commands[0][1:] == ["--model=stanford-crfm/BioMedLM", "--dataset=jnlpba", "--dataset=ncbi_disease"]
    wanted = {"--model=my study/seed-2/coarse-tune", "--seed=2", "--epochs=3.0", "--wandb-group=my study"}
    assert wanted | {"--dataset=ncbi_disease", "--output-dir=my study/seed-2/finetune/ncbi_disease"} < {*commands[-2]}
    assert not list(tmp_path.iterdir())


def test_a_flag_that_repeats_the_commands_default_still_wins_over_the_recipe():
    assert plan_study("paper-llama-7b", ["--lora-dropout", "0"]).runs[0].settings["lora_dropout"] == 0


def test_default_folders_differ_by_what_changes_the_results():
    def folder(*flags):
        return plan_study("paper-gpt2-xl", flags).folder

    assert folder() == folder("--data-dir=elsewhere", "--seed=5", "--deepspeed=zero3") == Path("runs/paper-gpt2-xl")
    assert len({folder(), folder("--model=a"), folder("--model=b"), folder("--model=a", "--epochs=1")}) == 4


def test_parts_that_become_equal_run_once():
    assert [run.command for run in plan_study("cpu-twin", ["--dataset=sample"]).runs].count("coarse-tune") == 1


def test_finished_runs_are_skipped_unless_they_had_other_settings(capsys):
    study = plan_study("paper-biomedlm", folder=Path("study"))
    mark_finished(study, *study.runs[1:])
    again = ["paper-biomedlm", "--output-dir=study"]
    assert [command[0] for command in dry_run(capsys, *again, "--save-steps=9")] == ["prepare", "coarse-tune", "report"]
    with pytest.raises(
        SystemExit, match=r"--model=stanford-crfm/BioMedLM in seed-0/coarse-tune where .* --model=other"
    ):
        dry_run(capsys, *again, "--model=other")


def test_another_seed_joins_the_study():
    for seed in (0, 1):
        write_manifest(plan_study("paper-falcon-7b", seeds=[seed], folder=Path("study")))
    assert json.loads(Path("study/study.json").read_text())["runs"] == ["seed-0/coarse-tune", "seed-1/coarse-tune"]


@pytest.mark.parametrize(
    ("recipe", "flags", "message"),
    [
        ("paper", [], "Pass --model"),
        ("paper-llama-7b", ["--loss=restricted"], "loss: full"),
        ("paper-llama-7b", ["--epoch=1"], "--epoch"),
        ("paper-llama-7b", ["--recipe=paper"], "one recipe"),
        ("paper-llama", [], "paper-llama-7b"),
    ],
)
def test_a_study_that_cannot_work_is_refused_at_once(recipe, flags, message):
    with pytest.raises(InerdError, match=message):
        plan_study(recipe, flags)


def test_the_cpu_twin_survives_an_interruption_and_a_failure_and_fills_four_tables():
    save_tiny_model(Path("tiny"))
    command = [*SUBMIT, "cpu-twin", *SMALL, "--dataset=sample"]
    runs = [run.name for run in plan_study("cpu-twin", ["--dataset=sample"]).runs]

    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as interrupted:
        while interrupted.poll() is None and not Path("study", runs[0], "status.json").exists():
            time.sleep(0.01)
        interrupted.send_signal(signal.SIGTERM)
    assert interrupted.returncode == 143
    assert not Path("study", runs[1]).exists()

    # A file where a run's folder belongs fails that run, and the one that needs it.
    blocked = Path("study/paper-llama-7b/seed-0/finetune")
    blocked.touch()
    failed = subprocess.run(command, capture_output=True, text=True)
    assert failed.returncode == 1 and "Traceback" not in failed.stderr, failed.stderr
    assert re.search(
        r"incomplete: \S+/finetune/sample \(failed\), \S+/finetune-free/sample \(skipped\)\.", failed.stderr
    )
    assert Path("study/report/report.md").exists()

    blocked.unlink()
    mended = subprocess.run(command, capture_output=True, text=True)
    assert mended.returncode == 0 and "2 to start" in mended.stderr, mended.stderr
    assert {state_of(run) for run in runs} == {"finished"}
    report = Path("study/report/report.md").read_text()
    tables = [re.search(rf"Table {number}\..*?\n(\|.*?)\n\n", report, re.DOTALL)[1] for number in (1, 2, 3, 4)]
    assert [len(re.findall(r"\| \**\d+\.\d\d ", table)) for table in tables] == [2, 2, 4, 16], report


def test_a_study_knows_the_zero_shot_sets_and_estimates_open_corpora_without_reading_them(capsys):
    Path("open.yaml").write_text(
        "dataset: [nuner, pile_ner]\nevaluate: {dataset: zero-shot}\nfinetune: {dataset: zero-shot}"
    )
    commands = dry_run(capsys, "open.yaml", "--model=distilbert/distilgpt2")
    assert [command[0] for command in commands].count("finetune") == 7
    assert sum(flag.startswith("--dataset=") for flag in commands[2]) == 7
