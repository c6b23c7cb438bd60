"""The training and evaluation commands on one rank."""

import json
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest
import torch
import yaml
from commands import arguments, json_lines, losses, predicted, run
from tiny import save_tiny_model

from inerd_train.corpora.catalogue import NAMES
from inerd_train.models.source import fetch_model
from inerd_train.runs.folder import RunFolder
from inerd_train.runtime.errors import InerdError

ROOT = Path(__file__).parents[1]
QUICK = {"dataset": "sample", "epochs": 1, "max_train_sentences": 48, "max_eval_sentences": 10, "precision": "float32"}


def metrics(folder):
    return json.loads((folder / "metrics.json").read_text())


def test_a_run_learns_and_leaves_the_documented_folder(trained_run):
    curve = losses(trained_run)
    assert sum(curve[-5:]) < 0.5 * sum(curve[:5])
    assert {"split", "sentences", "precision", "recall", "f1", "set_f1", "per_type"} <= metrics(trained_run)[
        "sample"
    ].keys()
    assert metrics(trained_run)["sample"]["f1"] > 5
    lines = json_lines(trained_run / "predictions" / "sample.jsonl")
    assert all(line.keys() == {"tokens", "gold", "predicted"} for line in lines)
    assert all(0 < span["score"] <= 1 for line in lines for span in line["predicted"])
    config = yaml.safe_load((trained_run / "config.yaml").read_text())
    assert (config["format_version"], config["settings"]["batch_size"], config["settings"]["loss"]) == (
        1,
        16,
        "restricted",
    )
    assert not (trained_run / "model").is_symlink()
    assert list((trained_run / "wandb").glob("offline-run-*/*.wandb"))


def test_the_deepspeed_launcher_runs_the_script_and_compiles_nothing(tiny_model, tmp_path, monkeypatch, free_port):
    monkeypatch.setenv("TORCH_EXTENSIONS_DIR", str(tmp_path / "ops"))
    launcher = [Path(sys.executable).with_name("deepspeed"), f"--master_port={free_port}", "--num_accelerators=2"]
    flags = [*arguments("", model=tiny_model, **QUICK)[1:], "--output_dir", tmp_path / "run"]
    done = subprocess.run([*launcher, ROOT / "inerd_train/finetune.py", *flags], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("set F1") == 1
    assert "--deepspeed zero2" in done.stderr
    assert RunFolder(tmp_path / "run").read_config()["ranks"] == 2
    assert not (tmp_path / "ops").exists()


def test_a_trial_run_can_leave_the_test_split_unseen(tiny_model, tmp_path, no_wandb):
    run("finetune", model=tiny_model, output_dir=tmp_path / "run", split="validation", **QUICK)
    (validated,) = (entry["f1"] for entry in json_lines(tmp_path / "run" / "history.jsonl") if "f1" in entry)
    scores = metrics(tmp_path / "run")["sample"]
    assert (scores["split"], scores["f1"]) == ("validation", validated)


def test_the_best_model_is_kept_and_patience_stops_the_run(tiny_model, tmp_path, no_wandb):
    folder = tmp_path / "run"
    run(
        "finetune",
        model=tiny_model,
        output_dir=folder,
        learning_rate=0.01,
        eval_steps=1,
        patience=3,
        **QUICK | {"epochs": 30},
    )
    scores = [entry["f1"] for entry in json_lines(folder / "history.jsonl") if "f1" in entry]
    assert len(scores) == scores.index(max(scores)) + 4 < 90
    run(
        "evaluate",
        model=folder,
        output_dir=tmp_path / "best",
        split="validation",
        dataset="sample",
        max_eval_sentences=10,
        precision="float32",
    )
    assert metrics(tmp_path / "best")["sample"]["f1"] == max(scores)


def test_the_token_budget_and_checkpointing_do_not_change_the_curve(tiny_model, tmp_path, no_wandb):
    run("finetune", model=tiny_model, output_dir=tmp_path / "whole", **QUICK)
    run(
        "finetune",
        model=tiny_model,
        output_dir=tmp_path / "cut",
        micro_batch_tokens=150,
        activation_checkpointing=True,
        **QUICK,
    )
    assert losses(tmp_path / "cut") == pytest.approx(losses(tmp_path / "whole"), abs=1e-5)


def test_a_config_written_for_the_transformers_trainer_works(tiny_model, tmp_path, no_wandb):
    zero = {"stage": 3, "overlap_comm": True, "reduce_bucket_size": "auto", "offload_optimizer": None}
    config = {"zero_optimization": zero, "fp16": {"enabled": "auto"}, "train_batch_size": "auto"}
    config |= {"optimizer": {"type": "AdamW", "params": {"lr": "auto"}}, "gradient_accumulation_steps": 4}
    path = tmp_path / "ds.json"
    path.write_text(json.dumps(config), encoding="utf-8-sig")
    for name, deepspeed in (("theirs", path), ("plain", "none")):
        run("finetune", model=tiny_model, output_dir=tmp_path / name, deepspeed=deepspeed, **QUICK)
    assert losses(tmp_path / "theirs") == pytest.approx(losses(tmp_path / "plain"), abs=1e-4)
    path.write_text(json.dumps({"zero_optimization": {"stage": "2"}}))
    with pytest.raises(InerdError, match="must be the number 0, 1, 2 or 3"):
        run("finetune", model=tiny_model, deepspeed=path, **QUICK)


def test_compiling_does_not_change_the_curve(tiny_model, tmp_path, no_wandb, monkeypatch):
    # The tracing is real. Generating C++ would add a minute and test only torch.
    monkeypatch.setattr(torch, "compile", partial(torch.compile, backend="aot_eager"))
    for name in ("plain", "compiled"):
        run(
            "finetune",
            *["--compile"] * (name == "compiled"),
            model=tiny_model,
            output_dir=tmp_path / name,
            lora=True,
            **QUICK,
        )
    assert torch._dynamo.utils.counters["stats"]["unique_graphs"]
    assert losses(tmp_path / "compiled") == pytest.approx(losses(tmp_path / "plain"), abs=1e-5)


def test_coarse_tuning_on_all_corpora_gives_eight_rows(corpora_dir, tmp_path, capsys, no_wandb, monkeypatch):
    monkeypatch.chdir(tmp_path)
    coarse = Path("runs", "coarse")
    model = save_tiny_model(tmp_path / "base", max_position_embeddings=2048)
    shared = {"data_dir": corpora_dir, "max_eval_sentences": 3}
    run("coarse-tune", model=model, output_dir=coarse, max_train_sentences=8, **shared)
    history = json_lines(coarse / "history.jsonl")
    assert history[-1]["step"] == 4  # Seven corpora of eight sentences: CoNLL++ repeats CoNLL-2003.
    assert list(history[-1]["validation"]) == [name for name in NAMES if name != "conllpp"]
    capsys.readouterr()
    run("evaluate", output_dir=tmp_path / "all", dataset="all", **shared)
    printed = capsys.readouterr().out
    assert all(name in printed for name in NAMES)
    no_validation = {name: scores | {"best_threshold": None} for name, scores in metrics(coarse).items()}
    assert metrics(tmp_path / "all") == no_validation
    assert [name for name, scores in metrics(tmp_path / "all").items() if scores["partial"]] == ["fewnerd"]
    assert all(predicted(tmp_path / "all", name) == predicted(coarse, name) for name in NAMES)


def test_free_decoding_counts_inventions_and_needs_the_full_loss(tiny_model, trained_run, tmp_path, no_wandb):
    flags = {"dataset": "sample", "max_eval_sentences": 5, "decoding": "free"}
    run("evaluate", model=tiny_model, output_dir=tmp_path / "untuned", **flags)
    assert metrics(tmp_path / "untuned")["sample"]["f1"] == 0
    assert all(line["invented"] for line in json_lines(tmp_path / "untuned/predictions/sample.jsonl"))
    with pytest.raises(InerdError, match="--loss full"):
        run("evaluate", model=trained_run, output_dir=tmp_path / "refused", **flags)


def test_a_model_records_how_its_data_cut_hyphens(tiny_model, trained_run, tmp_path, no_wandb):
    rows = [{"text": f"A London-based firm hired {number}.", "label": [[2, 8, "LOC"]]} for number in range(40)]
    (tmp_path / "own.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    run("finetune", model=tiny_model, output_dir=tmp_path / "run", **QUICK | {"dataset": tmp_path / "own.jsonl"})
    assert fetch_model(tmp_path / "run").record.cuts == ("hyphens",)
    assert not fetch_model(trained_run).record.cuts


def test_data_with_some_of_a_models_labels_is_scored_on_those_alone(trained_run, tmp_path, no_wandb):
    (tmp_path / "people").mkdir()
    lines = json_lines(trained_run / "predictions" / "sample.jsonl")
    rows = [{"tokens": line["tokens"], "gold": [s for s in line["gold"] if s["type"] == "PER"]} for line in lines]
    (tmp_path / "people" / "test.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    run("evaluate", model=trained_run, dataset=tmp_path / "people", output_dir=tmp_path / "run", precision="float32")
    assert metrics(tmp_path / "run")["people"]["per_type"] == {"PER": metrics(trained_run)["sample"]["per_type"]["PER"]}


def test_a_model_keeps_its_switches(tiny_model, tmp_path, no_wandb):
    run("finetune", model=tiny_model, output_dir=tmp_path / "paper", recipe="paper", **QUICK)
    flags = {"model": tmp_path / "paper", "dataset": "sample", "max_eval_sentences": 10, "precision": "float32"}
    run("evaluate", output_dir=tmp_path / "again", **flags)
    assert predicted(tmp_path / "again") == predicted(tmp_path / "paper")
    with pytest.raises(InerdError, match="trained with --order type-first --no-type-list"):
        run("evaluate", output_dir=tmp_path / "refused", order="mention-first", **flags)


def test_a_folder_belongs_to_one_experiment_and_one_job(tiny_model, tmp_path, monkeypatch, capsys, no_wandb):
    monkeypatch.chdir(tmp_path)
    for seed in (0, 1):
        run("finetune", model=tiny_model, seed=seed, **QUICK)
    folder = next(path for path in Path("runs").iterdir() if RunFolder(path).read_config()["settings"]["seed"] == 0)
    assert len(list(Path("runs").iterdir())) == 2
    before = {path: path.stat().st_mtime_ns for path in folder.rglob("[!.]*")}

    run("finetune", model=tiny_model, deepspeed="zero2", micro_batch_tokens=300, **QUICK)
    assert "holds this run, finished" in capsys.readouterr().err
    with pytest.raises(InerdError, match="seed was 0 and is now 1"):
        run("finetune", model=tiny_model, output_dir=folder, seed=1, **QUICK)
    with pytest.raises(InerdError, match="model was"):
        run("finetune", model=folder, output_dir=folder, **QUICK)
    with RunFolder(folder).lock(), pytest.raises(InerdError, match="Another job"):
        run("finetune", model=tiny_model, output_dir=folder, **QUICK)
    assert {path: path.stat().st_mtime_ns for path in folder.rglob("[!.]*")} == before


def test_a_folder_with_someone_elses_files_is_left_alone(tiny_model, tmp_path):
    (tmp_path / "model").mkdir()
    with pytest.raises(InerdError, match="not a run folder, yet holds model"):
        run("finetune", model=tiny_model, output_dir=tmp_path, **QUICK)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--help"], "Usage"),
        (["finetune"], "Name the data"),
        (["finetune", "--dataset", "sample", "--model", "runs/typo"], "no model folder"),
        (["finetune", "--dataset", "sample", "--deepspeed", "zero4"], "zero3_offload"),
        (["finetune", "--dataset", "sample", "--epochs", "0"], "--epochs"),
    ],
)
def test_help_and_mistakes_need_no_torch_and_show_no_traceback(flags, message):
    code = "import sys; sys.modules['torch'] = None; from inerd_train.cli import main; main()"
    done = subprocess.run([sys.executable, "-c", code, *flags], capture_output=True, text=True)
    assert message in done.stdout + done.stderr
    assert "Traceback" not in done.stderr
    assert bool(done.returncode) == (flags != ["--help"])
