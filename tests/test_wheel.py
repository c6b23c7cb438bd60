"""The package, installed away from the checkout. Only its dependencies are borrowed from this environment."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
import venv
from importlib.metadata import distribution
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from tagging import save_tagging_model
from tiny import save_tiny_model

from inerd_train.runtime.files import FOLDERS

CHECKOUT = Path(__file__).resolve().parents[1]
PIP = [sys.executable, "-m", "pip", "--disable-pip-version-check", "--no-cache-dir", "--quiet"]
OFFLINE = ["--no-deps", "--no-index", "--no-build-isolation"]


def run(*command, cwd):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def files_in(folder):
    found = (path for path in folder.rglob("*") if path.is_file() and "__pycache__" not in path.parts)
    return {path.relative_to(folder): path.read_bytes() for path in found}


def install(source, folder, dependencies=None):
    """A new environment with the package in it: its bin and its site-packages."""
    venv.create(folder, symlinks=True)
    packages = next(folder.glob("lib/python*/site-packages"))
    # A path file adds the folder, but not the path files in it, so the editable checkout stays out of reach.
    (packages / "dependencies.pth").write_text(str(dependencies or sysconfig.get_path("purelib")))
    run(*PIP, "--python", folder / "bin/python", "install", "--ignore-installed", *OFFLINE, source, cwd=folder)
    return folder / "bin", packages


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    folder = tmp_path_factory.mktemp("source")
    for name in ("inerd_train", *FOLDERS):
        shutil.copytree(CHECKOUT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
    for path in [
        CHECKOUT / "pyproject.toml",
        CHECKOUT / "README.md",
        CHECKOUT / ".gitignore",
        *CHECKOUT.glob("LICEN*"),
    ]:
        shutil.copy(path, folder)
    return folder


@pytest.fixture(scope="module")
def wheel(source, tmp_path_factory):
    wheels = tmp_path_factory.mktemp("wheels")
    run(*PIP, "wheel", *OFFLINE, source, cwd=wheels)
    return next(wheels.glob("*.whl"))


@pytest.fixture(scope="module")
def installed(wheel, tmp_path_factory):
    return install(wheel, tmp_path_factory.mktemp("environment"))


@pytest.fixture(scope="module")
def tagging_only(wheel, tmp_path_factory):
    """The bin of an environment that has links to what pip would install from requirements-tagging.txt, and no more."""
    lines = (CHECKOUT / "requirements-tagging.txt").read_text().splitlines()
    waiting, seen, tops = [Requirement(line) for line in lines if line[0] not in "#-"], set(), set()
    while waiting:
        wanted = waiting.pop()
        if (key := (wanted.name, *sorted(wanted.extras))) not in seen:
            seen.add(key)
            package = distribution(wanted.name)
            tops |= {line.split("/")[0].split(",")[0] for line in package.read_text("RECORD").splitlines()}
            for need in map(Requirement, package.requires or ()):
                if not need.marker or any(need.marker.evaluate({"extra": extra}) for extra in ("", *wanted.extras)):
                    waiting.append(need)
    assert not tops & {"deepspeed", "wandb", "datasets"}
    links = tmp_path_factory.mktemp("dependencies")
    for top in tops - {"..", "__pycache__"}:
        (links / top).symlink_to(Path(sysconfig.get_path("purelib"), top))
    return install(wheel, tmp_path_factory.mktemp("tagging"), links)[0]


def test_the_wheel_trains_and_tags_with_its_own_recipes_and_configs(installed, tmp_path):
    inerd = installed[0] / "inerd"
    save_tiny_model(tmp_path / "tiny")
    small = ["--dataset=sample", "--epochs=1", "--max-train-sentences=16", "--max-eval-sentences=4"]
    run(
        inerd,
        "finetune",
        "--model=tiny",
        "--recipe=paper",
        "--deepspeed=zero2",
        "--output-dir=run",
        *small,
        cwd=tmp_path,
    )
    assert "type-first" in (tmp_path / "run/config.yaml").read_text()
    (tmp_path / "text.txt").write_text("Ada moved to Paris.")
    assert json.loads(run(inerd, "predict", "--model=run", "text.txt", cwd=tmp_path))["text"] == "Ada moved to Paris."


def test_the_wheel_submits_its_own_scripts_until_init_copies_them_out(installed, tmp_path):
    inerd, packages = installed[0] / "inerd", installed[1]
    dry_run = [inerd, "submit", "qwen2.5-7b", "--dry-run", "--sbatch=--hold"]
    assert str(packages / "inerd_train/bundled/slurm/coarse_tune.sh") in run(*dry_run, cwd=tmp_path)
    run(inerd, "init", cwd=tmp_path)
    assert all(files_in(tmp_path / folder) == files_in(CHECKOUT / folder) for folder in FOLDERS)
    assert str(tmp_path / "slurm/coarse_tune.sh") in run(*dry_run, cwd=tmp_path)


def test_a_git_url_installs_the_same_files_as_the_wheel(source, installed, tmp_path):
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@localhost", "-c", "commit.gpgsign=false"]
    for arguments in (["init"], ["add", "."], ["commit", "--message=test"]):
        run(*git, *arguments, cwd=source)
    commands, packages = install(f"git+{source.as_uri()}", tmp_path)
    assert files_in(packages / "inerd_train") == files_in(installed[1] / "inerd_train")
    assert "finetune" in run(commands / "inerd", "--help", cwd=tmp_path)


def test_the_install_for_tagging_writes_every_format_without_the_training_libraries(tagging_only, tmp_path):
    save_tagging_model(tmp_path / "model")
    (tmp_path / "text.txt").write_text("Ada moved to Paris.")
    code = """
from typing import get_args
import inerd_train.models.lora
from inerd_train.cli import main
from inerd_train.runtime.settings import OutputFormat
for format in get_args(OutputFormat):
    main(["predict", "--model=model", "text.txt", f"--format={format}", f"--output=out/{format}"])
"""
    run(tagging_only / "python", "-c", code, cwd=tmp_path)
    assert json.loads((tmp_path / "out/jsonl").read_text())["entities"]
    assert (tmp_path / "out/parquet").read_bytes().endswith(b"PAR1")


def test_spacy_finds_the_component_without_an_import(installed, tmp_path):
    save_tagging_model(tmp_path / "model")
    code = """
import spacy, sys
nlp = spacy.blank("en")
nlp.add_pipe("inerd", config={"model": "model"})
assert "transformers" not in sys.modules
print(len(nlp("Ada moved to Paris.").ents))
"""
    assert int(run(installed[0] / "python", "-c", code, cwd=tmp_path)) > 0


@pytest.mark.parametrize("command", ["finetune", "evaluate", "check finetune"])
def test_the_install_for_tagging_says_that_it_cannot_train(tagging_only, tmp_path, tiny_model, command):
    arguments = [tagging_only / "inerd", *command.split(), f"--model={tiny_model}", "--dataset=sample"]
    done = subprocess.run(arguments, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 1
    assert "this install lacks" in done.stderr
    assert "Traceback" not in done.stderr
    assert not list(tmp_path.iterdir())
