"""Stores what a release writes, for the tests of every later one. Run it in a checkout of that release:

    PYTHONPATH=.:tests python /path/to/make.py /path/to/VERSION.tar.xz

An archive is never made again: it stands for the files on users' disks.
"""

import json
import os
import shutil
import subprocess
import sys
import tarfile
import time
from pathlib import Path

from tiny import sample_sentences, save_tiny_model

from inerd_train import Tagger

WORK = Path("/tmp/inerd-stored")
INERD = [sys.executable, "-m", "inerd_train"]
SMALL = ["--model=base", "--precision=float32", "--max-eval-sentences=12", "--learning-rate=0.01", "--epochs=4"]
COMMANDS = {
    "finished": ["finetune", "--dataset=sample", *SMALL],
    "adapter": ["coarse-tune", "--dataset=sample", "--lora", "--lora-rank=4", *SMALL],
    "evaluation": ["evaluate", "--dataset=sample", "--model=base", "--max-eval-sentences=4", "--precision=float32"],
    "stopped": ["finetune", "--dataset=sample", "--seed=1", *SMALL],
    "stopped adapter": ["finetune", "--dataset=own.jsonl", "--lora", "--lora-rank=4", *SMALL],
}
STUDY = ["submit", "small.yaml", "--local", *SMALL, "--max-train-sentences=16"]


def history_lines(folder):
    return (folder / "history.jsonl").read_text().splitlines() if (folder / "history.jsonl").exists() else []


def store_run(name, arguments):
    """Each run goes to its default folder, whose name must last too."""
    before = set(Path("runs").glob("*"))
    with subprocess.Popen([*INERD, *arguments]) as job:
        while job.poll() is None:
            new = set(Path("runs").glob("*")) - before
            if "stopped" in name and any(len(history_lines(folder)) > 45 for folder in new):
                job.terminate()
                break
            time.sleep(0.002)
    assert job.returncode == 143 * ("stopped" in name)
    (folder,) = set(Path("runs").glob("*")) - before
    facts = {"arguments": arguments, "folder": str(folder)}
    if "stopped" in name:
        subprocess.run([*INERD, *arguments, "--output-dir=unbroken"], check=True)
        entries = map(json.loads, history_lines(Path("unbroken")))
        facts["losses"] = [entry["loss"] for entry in entries if "loss" in entry]
        shutil.rmtree("unbroken")
    if (folder / "model").exists():
        facts["texts"] = [" ".join(sentence.words) for sentence in sample_sentences("test")[:12]]
        facts["entities"] = Tagger.from_pretrained(folder, precision="float32").tag(facts["texts"])
    return facts


def anonymous(member):
    member.uid = member.gid = 0
    member.uname = member.gname = ""
    return member


def main(archive):
    os.environ.pop("INERD_DATA_DIR", None)
    os.environ.update(WANDB_MODE="disabled", INERD_DEVICE="cpu", PYTHONPATH=str(Path.cwd()))
    WORK.mkdir()
    os.chdir(WORK)
    save_tiny_model(Path("base"), "qwen2", hidden_size=16, intermediate_size=32, tie_word_embeddings=True)
    rows = [{"tokens": words, "gold": [span._asdict() for span in spans]} for words, spans in sample_sentences()]
    Path("own.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    Path("small.yaml").write_text("dataset: sample\n")
    facts = {name: store_run(name, arguments) for name, arguments in COMMANDS.items()}
    facts["study"] = store_run("study", STUDY)
    Path("facts.json").write_text(json.dumps(facts, indent=1))
    with tarfile.open(archive, "w:xz") as tar:
        tar.add(".", filter=anonymous)
    shutil.rmtree(WORK)


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
