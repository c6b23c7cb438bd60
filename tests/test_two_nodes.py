"""Two Slurm nodes against one process. One launch runs all cases, since starting takes longer than they do."""

import json
import sys
from pathlib import Path

import pytest
from commands import arguments, losses, predicted, run
from slurm_cluster import slurm_cluster
from tiny import save_tiny_model

ZERO3 = Path(__file__).with_name("zero3_eager.json")
# An odd batch and a small budget give the ranks unequal tokens, and at times a weightless row.
SETTINGS = {"dataset": "sample", "epochs": 1, "max_train_sentences": 42, "batch_size": 7, "max_eval_sentences": 9}
SETTINGS |= {"precision": "float32", "learning_rate": 2e-3}
CASES = {
    "zero2-full": {"deepspeed": "zero2", "lora": False},
    "zero2-lora": {"deepspeed": "zero2", "lora": True},
    "zero3-full": {"deepspeed": ZERO3, "lora": False, "activation_checkpointing": True},
    "zero3-lora": {"deepspeed": ZERO3, "lora": True, "activation_checkpointing": True},
    "zero3-shipped": {"deepspeed": "zero3", "lora": False},
}
RUN_ALL = "import json, sys\nfrom inerd_train.cli import main\nfor words in json.loads(sys.argv[1]): main(words)"


def test_two_nodes_give_the_curve_and_predictions_of_one_process(tmp_path, no_wandb):
    model = save_tiny_model(tmp_path / "base")
    scoring = {name: SETTINGS[name] for name in ("dataset", "max_eval_sentences", "precision")}
    commands = [
        arguments("coarse-tune", model=model, output_dir=tmp_path / name, micro_batch_tokens=160, **SETTINGS, **flags)
        for name, flags in CASES.items()
    ]
    merging = SETTINGS | {"model": tmp_path / "zero3-lora", "lora": False}
    commands.append(arguments("finetune", output_dir=tmp_path / "merged", deepspeed=ZERO3, **merging))
    with slurm_cluster(tmp_path) as cluster:
        cluster.run(
            "srun", "--nodes=2", "--kill-on-bad-exit=1", "--time=5", sys.executable, "-c", RUN_ALL, json.dumps(commands)
        )

    for lora in (False, True):
        run("coarse-tune", model=model, output_dir=tmp_path / f"alone-{lora}", lora=lora, **SETTINGS)
    run("finetune", output_dir=tmp_path / "merged-alone", **merging)
    references = {name: f"alone-{flags['lora']}" for name, flags in CASES.items()} | {"merged": "merged-alone"}
    for name, reference in references.items():
        folder, alone = tmp_path / name, tmp_path / reference
        assert "ranks: 2" in (folder / "config.yaml").read_text()
        assert losses(folder) == pytest.approx(losses(alone), abs=1e-4, rel=0), name
        assert predicted(folder, "validation/sample") == predicted(alone, "validation/sample"), name
        run("evaluate", model=folder, output_dir=tmp_path / f"{name}-loaded", **scoring)
        assert predicted(tmp_path / f"{name}-loaded") == predicted(folder) == predicted(alone), name
