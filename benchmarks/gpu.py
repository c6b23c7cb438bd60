"""The GPU benchmark: `python benchmarks/gpu.py --data-dir DIR`. It downloads nothing.

The weights are random, so decoding does the full computation and then follows the gold answers.
`--shape tiny` runs the same code on a CPU.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Annotated, Literal

import decoding_speed
import torch
import training_speed
import transformers
from cyclopts import Parameter, run
from measuring import matrix_rate
from subjects import SHAPES, Subject, random_llama, trained_tokenizer

from inerd_train.corpora.opening import open_corpora, without_repeats
from inerd_train.models.loading import wrap
from inerd_train.models.packing_check import TOLERANCE, packing_error
from inerd_train.runtime import device
from inerd_train.sequences.format import Format

Part = Literal["checks", "lora", "full", "decoding"]


def check_packed_logits(subject: Subject) -> None:
    network = wrap(subject.build(torch.bfloat16), subject.vocabulary, has_markers=False).eval()
    error = packing_error(network, subject.vocabulary, network)
    print(f"Packed against single logits in bf16: relative error {error:.4f} (a load allows {TOLERANCE['bf16']}).")


def check_finetune(subject: Subject, variants: list[list[str]]) -> None:
    with tempfile.TemporaryDirectory() as folder:
        subject.build(torch.bfloat16).save_pretrained(folder)
        subject.vocabulary.tokenizer.save_pretrained(folder)
        for number, flags in enumerate(variants):
            command = [sys.executable, "-m", "inerd_train", "finetune", "--dataset=sample", f"--model={folder}", *flags]
            command += ["--epochs=1", "--max-eval-sentences=20", f"--output-dir={folder}/run-{number}"]
            subprocess.run(command, check=True, env=os.environ | {"WANDB_MODE": "disabled"}, stdout=sys.stderr)
            print(f"`inerd finetune {' '.join(flags)}` finished on {device.current().type}, with {subject.name}.")


def main(
    shape: Literal["tiny", "7b", "13b"] = "7b",
    parts: Annotated[tuple[Part, ...], Parameter(consume_multiple=True)] = ("checks", "lora", "full", "decoding"),
    data_dir: Annotated[Path | None, Parameter(env_var="INERD_DATA_DIR")] = None,
    compile: bool = False,
) -> None:
    """Time training and decoding of a Llama shape against their peers, and check the CUDA path."""
    transformers.logging.set_verbosity_error()
    tiny = shape == "tiny"
    if not tiny and not device.is_gpu():
        sys.exit("There is no GPU. Use --shape tiny, or benchmarks/cpu.py.")
    corpora = without_repeats(open_corpora(["sample" if tiny else "all"], data_dir=data_dir))
    vocabulary = trained_tokenizer(corpora)
    whole = random_llama(shape, vocabulary)
    print(
        f"{device.describe()}, {matrix_rate(torch.bfloat16) / 1e12:.3g} TFLOP/s in bf16. Random weights, gold answers."
    )

    if "checks" in parts:
        check_packed_logits(whole)
        variants = [["--lora"]] if tiny else [["--lora"], ["--no-lora", "--deepspeed=zero3", "--save-steps=20"]]
        check_finetune(random_llama(shape, vocabulary, layers=2), variants)
    if {"lora", "full"} & set(parts):
        training_speed.head()
    # Full training holds 16 bytes a parameter, so one card takes only some of the layers.
    some_layers = random_llama(shape, vocabulary, layers=SHAPES[shape][2] // (4 if shape == "13b" else 2))
    for part, subject in (("lora", whole), ("full", some_layers)):
        if part in parts:
            batch_size, steps = (8, 2) if tiny else (128, 6)
            job = training_speed.Job(subject, corpora, Format(), "bf16", batch_size, steps, part == "lora", compile)
            training_speed.compare(job, part, [(True, 4)] if tiny else [(False, 16), (True, 16)])
    if "decoding" in parts:
        decoding_speed.head()
        tests = decoding_speed.test_sets(whole, corpora, "test", 12 if tiny else 768, seed=0, follow_gold=True)
        # Each side has its own copy of the weights, which leaves a 13B shape room only for small batches.
        settings = {"tiny": [(8, True), (4, False)], "7b": [(64, True)], "13b": [(16, True)]}[shape]
        if decoding_speed.compare(whole, tests, "bf16", settings) < 1:
            sys.exit("The two sides followed the same gold answers and still differ.")


if __name__ == "__main__":
    run(main)
