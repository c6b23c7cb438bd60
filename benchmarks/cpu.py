"""The CPU benchmark: `python benchmarks/cpu.py --data-dir DIR`. Run nothing else beside it."""

from pathlib import Path
from typing import Annotated, Literal

import command_speed
import decoding_speed
import torch
import training_speed
import transformers
from cyclopts import Parameter, run
from measuring import matrix_rate
from subjects import real_model

from inerd_train.cli import main as inerd
from inerd_train.corpora.opening import open_corpora, without_repeats
from inerd_train.models.loading import DTYPES
from inerd_train.runtime.device import has_bf16
from inerd_train.runtime.settings import Precision
from inerd_train.sequences.format import Format

Part = Literal["training", "decoding", "commands"]
Many = Parameter(consume_multiple=True)

MODELS = ("distilbert/distilgpt2", "HuggingFaceTB/SmolLM2-135M")
WORK = {
    "default": Format(),
    "lora": Format(),
    "no-list": Format(type_list=False),
    "no-list-full-loss": Format(type_list=False, loss="full"),
}


def coarse_tuned(model: str, data_dir: Path | None, folder: Path) -> Path:
    """Decoding time depends on the answers, so it is measured on a model that has learnt to give sensible ones."""
    output = folder / Path(model).name
    if not (output / "metrics.json").exists():
        flags = [f"--model={model}", f"--output-dir={output}", "--max-train-sentences=400", "--max-eval-sentences=100"]
        inerd(["coarse-tune", *flags, *[f"--data-dir={data_dir}"] * bool(data_dir)])
    return output


def main(
    parts: Annotated[tuple[Part, ...], Many] = ("training", "decoding", "commands"),
    models: Annotated[tuple[str, ...], Many] = MODELS,
    datasets: Annotated[tuple[str, ...], Many] = ("all",),
    works: Annotated[tuple[str, ...], Many] = tuple(WORK),
    precision: Precision | None = None,
    data_dir: Annotated[Path | None, Parameter(env_var="INERD_DATA_DIR")] = None,
    trained: Path = Path("runs/benchmarks"),
    steps: int = 6,
    sentences: int = 64,
    seed: int = 1,
) -> None:
    """Time training, decoding and the commands against their peers and floors.

    Parameters
    ----------
    trained
        Where the models for decoding are, or are trained once.
    steps
        Timed optimizer steps of 16 sentences.
    sentences
        Decoded sentences from each corpus.
    seed
        Picks the sentences.
    """
    transformers.logging.set_verbosity_error()
    precision = precision or ("bf16" if has_bf16(torch.device("cpu")) else "float32")
    corpora = without_repeats(open_corpora(datasets, data_dir=data_dir))
    runs = [coarse_tuned(model, data_dir, trained) for model in models] if set(parts) != {"training"} else []
    print(f"{torch.get_num_threads()} threads, {matrix_rate(DTYPES[precision]) / 1e9:.0f} GFLOP/s in {precision}.")

    if "training" in parts:
        training_speed.head()
        for subject in map(real_model, models):
            for work in works:
                job = training_speed.Job(subject, corpora, WORK[work], precision, 16, steps, work == "lora", seed=seed)
                training_speed.compare(job, work, [(True, 16), (True, 8)])
    if "decoding" in parts:
        decoding_speed.head()
        for subject in map(real_model, runs):
            for each, settings in ((sentences, [(16, True), (32, True)]), (28 // len(corpora), [(1, True)])):
                tests = decoding_speed.test_sets(subject, corpora, "test", each, seed)
                decoding_speed.compare(subject, tests, precision, settings, one_by_one=settings == [(1, True)])
    if "commands" in parts:
        command_speed.report(runs[0], data_dir, precision)


if __name__ == "__main__":
    run(main)
