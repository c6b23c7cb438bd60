"""The commands as users call them: start-up, `prepare`, and tagging raw text against `evaluate`."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from measuring import seconds, table_head, table_row

from inerd_train import Tagger
from inerd_train.cli import main as inerd
from inerd_train.corpora.opening import open_corpora
from inerd_train.runtime.settings import Precision

SENTENCES = 1500
# A child of this process would inherit its peak memory, so a small one in between starts and measures the command.
MEASURE = """
import resource, subprocess, sys, time
began = time.perf_counter()
status = subprocess.run(sys.argv[1:], capture_output=True).returncode
print(status, time.perf_counter() - began, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024)
"""


def launched(arguments: list[str], cache: Path) -> str:
    command = [sys.executable, "-c", MEASURE, sys.executable, "-m", "inerd_train", *arguments]
    environment = os.environ | {"INERD_CACHE_DIR": str(cache)}
    status, elapsed, megabytes = map(float, subprocess.check_output(command, env=environment).split())
    return f"{elapsed:.2f} s, {megabytes:.0f} MB" + ", refused" * bool(status)


def report(run: Path, data_dir: Path | None, precision: Precision) -> None:
    data = [f"--data-dir={data_dir}"] * bool(data_dir)
    (conll,) = open_corpora(["conll2003"], data_dir=data_dir)
    table_head("command", "result")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for arguments in (["--help"], ["finetune", "--epoch=1"], ["finetune", "--dataset=no/such/file.txt"]):
            table_row(f"`inerd {' '.join(arguments)}`", launched(arguments, folder))
        for state in ("cold", "cached"):
            table_row(f"`inerd prepare`, all eight, {state}", launched(["prepare", f"--model={run}", *data], folder))
        lines = "".join(
            "".join(f"{word} O\n" for word in each.words) + "Ada B-PER\n\n" for each in conll.splits["train"].read()
        )
        for copies in (2, 20):
            own = folder / f"copies-{copies}"
            own.mkdir()
            (own / "test.conll").write_text(lines * copies)
            result = launched(["prepare", f"--model={run}", f"--dataset={own}"], folder)
            table_row(f"`inerd prepare`, CoNLL-2003's training words {copies} times", result)
        _tagging(
            run, list(conll.types.values()), folder, [f"--model={run}", f"--precision={precision}"], data, precision
        )


def _tagging(
    run: Path, types: list[str], folder: Path, model: list[str], data: list[str], precision: Precision
) -> None:
    """In this process, so without the imports, but each with loading the model and writing its results."""
    os.environ["WANDB_MODE"] = "disabled"
    evaluate = ["evaluate", *model, *data, "--dataset=conll2003"]
    inerd([*evaluate, "--max-eval-sentences=5", f"--output-dir={folder / 'warm'}"])
    base = seconds(lambda: inerd([*evaluate, f"--max-eval-sentences={SENTENCES}", f"--output-dir={folder / 'run'}"]))
    lines = (folder / "run/predictions/conll2003.jsonl").read_text().splitlines()
    texts = [" ".join(json.loads(line)["tokens"]) for line in lines]
    (folder / "texts.jsonl").write_text("".join(json.dumps({"text": text}) + "\n" for text in texts))
    predict = [
        "predict",
        *model,
        f"--output={folder / 'out.jsonl'}",
        f"--types={','.join(types)}",
        str(folder / "texts.jsonl"),
    ]
    timings = {
        "`inerd evaluate`": base,
        "`Tagger.tag`": seconds(lambda: Tagger.from_pretrained(run, precision=precision).tag(texts, types=types)),
        "`inerd predict`": seconds(lambda: inerd(predict)),
    }
    for name, elapsed in timings.items():
        table_row(f"{name}, {len(texts):,} sentences", f"{len(texts) / elapsed:.1f} sentences/s, {base / elapsed:.0%}")
