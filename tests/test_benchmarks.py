import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]


def output_of(script, *flags):
    done = subprocess.run([sys.executable, ROOT / "benchmarks" / script, *flags], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_the_gpu_benchmark_runs_at_a_tiny_shape():
    printed = output_of("gpu.py", "--shape=tiny")
    assert all(part in printed for part in ("relative error", "finished on", "| lora |", "| full |", "100.0%"))


def test_the_kernel_count_stays_within_its_budget():
    printed = output_of("kernel_count.py", "--dataset=sample", "--tokenizer=", "--steps=1")
    kernels, kept = re.search(r"\| 1 \| 1 \| \d+ \| (\d+) \| ([\d.]+) \|", printed).groups()
    estimate = re.search(r"estimated ([\d.]+) MB", printed)[1]
    assert int(kernels) <= 3500
    assert float(kept) < float(estimate) < 1.12 * float(kept)


def test_the_documented_memory_plan_is_the_calculated_one():
    table = output_of("memory_plan.py").partition("| Model |")[2]
    assert "13B, full" in table
    assert table in (ROOT / "docs" / "memory.md").read_text()
