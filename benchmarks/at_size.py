"""The main job at its true size, through the unedited script: `python benchmarks/at_size.py FOLDER`, under Slurm.

It saves Qwen2.5-7B's shape with random weights (15 GB), and submits the default recipe for a few steps of a few
sentences. The job is warned after its second step, so it saves a checkpoint, requeues, resumes, and decodes. Without a
cluster, put `tests/with_slurm.sh` before the command; the machine needs 20 GiB of RAM.
"""

import json
import re
import shlex
import subprocess
import sys
import time
from pathlib import Path

import torch
from cyclopts import run
from safetensors.torch import save_file
from subjects import trained_tokenizer
from transformers import AutoConfig

from inerd_train.corpora.opening import open_corpora
from inerd_train.models.loading import skeleton_of
from inerd_train.runs.folder import RunFolder
from inerd_train.study.estimates import SHAPES
from inerd_train.study.slurm import script

FEW = ["--dataset=sample", "--max-train-sentences=12", "--batch-size=4", "--max-eval-sentences=2"]


def save_random_model(folder: Path) -> None:
    """A file for each tensor, so that the model is never whole in memory."""
    config = AutoConfig.for_model(**SHAPES["Qwen/Qwen2.5-7B"], dtype="bfloat16")
    shapes = {name: each.shape for name, each in skeleton_of(config).named_parameters()}
    noise = torch.randn(max(shape.numel() for shape in shapes.values()) + len(shapes), dtype=torch.bfloat16) * 0.02
    folder.mkdir(parents=True, exist_ok=True)
    for number, (name, shape) in enumerate(shapes.items()):
        weight = noise[number:][: shape.numel()].view(shape)
        save_file({name: weight + 1 if "norm" in name else weight}, folder / f"{name}.safetensors", {"format": "pt"})
    index = {"metadata": {}, "weight_map": {name: f"{name}.safetensors" for name in shapes}}
    (folder / "model.safetensors.index.json").write_text(json.dumps(index))
    trained_tokenizer(open_corpora(["sample"])).tokenizer.save_pretrained(folder)
    config.save_pretrained(folder)


def slurm(*command: object) -> str:
    return subprocess.check_output([*map(str, command)], text=True).strip()


def main(folder: Path, /, sbatch: str = "--nodes=1 --gpus-per-node=1") -> None:
    """Run the job in `folder`, which keeps the model for the next time. `sbatch` has flags for sbatch."""
    model, output, log = folder / "model", RunFolder(folder / "run"), folder / "job.out"
    if output.path.exists():
        sys.exit(f"Delete {output.path} first.")
    if not (model / "config.json").exists():
        save_random_model(model)
    flags = ["--recipe=qwen2.5-7b", f"--model={model}", f"--output-dir={output.path}", *FEW]
    job = slurm("sbatch", "--parsable", f"--output={log}", *shlex.split(sbatch), script("coarse-tune"), *flags)
    warned = False
    while slurm("squeue", "--noheader", f"--jobs={job}"):
        if not warned and len(output.read_history()) >= 2:
            warned = not slurm("scancel", "--signal=USR1", job)
        time.sleep(0.5)

    print("\n".join(re.findall(r"(?m)^(?:Memory estimate|Stopped|Requeueing|error|.*Resuming).*", log.read_text())))
    if output.read_status()["state"] != "finished":
        sys.exit(f"The job did not finish. See {log}.")
    for step in (entry for entry in output.read_history() if "loss" in entry):
        print({name: step[name] for name in ("step", "tokens_per_second", "share_of_peak", "peak_memory_gib")})
    print(f"Decoded {output.read_metrics()['sample']['sentences']} sentences with the saved adapter.")


if __name__ == "__main__":
    run(main)
