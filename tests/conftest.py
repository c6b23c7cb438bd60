import os
from pathlib import Path

import pytest
from hypothesis import settings

os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ["WANDB_MODE"] = "offline"
os.environ["WANDB_ERROR_REPORTING"] = "false"
os.environ["HF_HUB_OFFLINE"] = "1"
os.environ["INERD_DEVICE"] = "cpu"  # test_gpu.py is what uses a GPU.

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def _private_caches(tmp_path_factory):
    for name in ("INERD_CACHE_DIR", "WANDB_CACHE_DIR", "WANDB_DATA_DIR", "WANDB_CONFIG_DIR"):
        os.environ[name] = str(tmp_path_factory.mktemp(name.lower()))


@pytest.fixture(scope="session")
def corpora_dir():
    folder = os.environ.get("INERD_DATA_DIR")
    if not folder or not Path(folder, "conll2003").is_dir():
        pytest.skip("set INERD_DATA_DIR to a folder with the eight corpora")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def tiny_model(tmp_path_factory):
    from tiny import save_tiny_model

    return save_tiny_model(tmp_path_factory.mktemp("tiny-model"))


@pytest.fixture(scope="session")
def trained_run(tmp_path_factory, tiny_model):
    from commands import run

    folder = tmp_path_factory.mktemp("trained") / "run"
    run("finetune", dataset="sample", model=tiny_model, output_dir=folder, learning_rate=5e-3, precision="float32")
    return folder


@pytest.fixture
def no_wandb(monkeypatch):
    monkeypatch.setenv("WANDB_MODE", "disabled")


@pytest.fixture
def free_port():
    from commands import unused_port

    return unused_port()


@pytest.fixture
def report(tmp_path):
    """Run the command, and give the rows of each table in report.md by its title."""
    from inerd_train.cli import main

    def run(*paths):
        main(["report", *map(str, paths), "--output-dir", str(tmp_path / "report")])
        tables = {}
        for section in (tmp_path / "report" / "report.md").read_text().split("\n## ")[1:]:
            title, *lines = section.splitlines()
            rows = [[cell.strip() for cell in line[1:-1].split(" | ")] for line in lines if line.startswith("| ")]
            tables[title.split(". ")[0]] = rows[1:]
        return tables

    return run
