"""Time and memory of `inerd predict` as its input grows, as many documents and as one."""

import json
import os
import random
import subprocess
import sys
import tempfile
from pathlib import Path

import cyclopts
from prose import as_prose

from inerd_train.corpora.opening import open_corpora


def paragraphs(size: int) -> list[str]:
    """The embedded corpus in a seeded order, five sentences a paragraph, up to a size in characters."""
    sentences = list(open_corpora(["sample"])[0].splits["train"].read())
    generator, texts = random.Random(0), []
    while size > 0:
        texts.append(as_prose(generator.sample(sentences, 5))[0].strip())
        size -= len(texts[-1])
    return texts


def measure(model: str, file: Path) -> tuple[float, float]:
    """CPU seconds, and peak memory in MB."""
    command = [sys.executable, "-m", "inerd_train", "predict", "--model", model, str(file)]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit("inerd predict failed")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)


def main(model: str, *, megabytes: tuple[float, float] = (1, 10)) -> None:
    """Print a row for each size and shape of input. The first row is the cost of starting."""
    print("| input | CPU seconds | peak memory, MB |\n|---|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:

        def report(name: str, file_name: str, content: str) -> None:
            file = Path(folder, file_name)
            file.write_text(content, encoding="utf-8")
            seconds, memory = measure(model, file)
            print(f"| {name} | {seconds:.1f} | {memory:.0f} |", flush=True)

        report("one paragraph", "one.txt", paragraphs(1)[0])
        for size in megabytes:
            texts = paragraphs(int(size * 1e6))
            rows = "".join(json.dumps({"text": text}) + "\n" for text in texts)
            report(f"{size:g} MB, {len(texts):,} documents", "many.jsonl", rows)
            report(f"{size:g} MB, one document", "one.txt", "\n\n".join(texts))


if __name__ == "__main__":
    cyclopts.run(main)
