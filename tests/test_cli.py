"""The command's help and version, and an install that can only tag."""

import os
import re
import subprocess
import sys
import sysconfig
import tomllib
from pathlib import Path

import pytest
from rich.console import Console

from inerd_train.cli import app, main

ROOT = Path(__file__).parents[1]
COMMANDS = [name for name in app if not name.startswith("-")]
ALL_THREE = "deepspeed, datasets, wandb"


def test_help_describes_each_command(capsys, monkeypatch):
    monkeypatch.setattr(app, "_console", Console(width=200))  # An earlier test may have left a narrower one.
    main(["--help"])
    described = dict(re.findall(r"(?m)^\W ([a-z][\w-]*) +([A-Z].{20,}\.) +\W$", capsys.readouterr().out))
    assert set(described) == set(COMMANDS) >= {"finetune", "predict", "report", "submit"}
    for command, description in described.items():
        main([command, "--help"])
        assert description in capsys.readouterr().out


def test_the_version_is_the_projects():
    done = subprocess.run([sys.executable, "-m", "inerd_train", "--version"], capture_output=True, text=True)
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert (done.returncode, done.stdout) == (0, f"{version}\n")


@pytest.fixture(scope="module")
def without_training(tmp_path_factory):
    """Runs Python on this environment's packages but for DeepSpeed, W&B and datasets."""
    packages, work = tmp_path_factory.mktemp("packages"), tmp_path_factory.mktemp("work")
    for entry in Path(sysconfig.get_path("purelib")).iterdir():
        if not entry.name.startswith(("deepspeed", "wandb", "datasets")):
            (packages / entry.name).symlink_to(entry)
    (work / "datasets").mkdir()

    def python(*arguments):
        environment = os.environ | {"PYTHONPATH": f"{ROOT}{os.pathsep}{packages}"}
        done = subprocess.run(
            [sys.executable, "-S", *arguments], capture_output=True, text=True, env=environment, cwd=work
        )
        assert [path.name for path in work.iterdir()] == ["datasets"]
        return done

    return python


@pytest.mark.parametrize(
    ("command", "missing"),
    [
        ("finetune --dataset sample", ALL_THREE),
        ("coarse-tune", ALL_THREE),
        ("check finetune", ALL_THREE),
        ("submit cpu-twin", ALL_THREE),
        ("evaluate", ALL_THREE),
        ("prepare", ALL_THREE),
        ("report . --wandb", "wandb, wandb-workspaces"),
    ],
)
def test_a_command_names_the_libraries_that_it_lacks(without_training, command, missing):
    done = without_training("-m", "inerd_train", *command.split())
    assert done.returncode == 1
    assert re.fullmatch(
        rf"error: .* needs {missing}, which this install lacks. Run: pip install '.*>=.*'\n", done.stderr
    )


def test_a_report_needs_none_of_them(without_training, tmp_path):
    from made_up_runs import write_run

    done = without_training("-m", "inerd_train", "report", write_run(tmp_path / "run"))
    assert done.returncode == 0 and "Table 3" in done.stdout, done.stderr
