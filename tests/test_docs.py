"""The manual's commands parse, and its links lead somewhere."""

import re
import shlex
from pathlib import Path

import pytest

from inerd_train.cli import app

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"(?ms)^```(\w*)\n(.*?)^```")
COMMAND = re.compile(r"(?:\binerd |deepspeed inerd_train/|-m inerd_train |sbatch .*?slurm/)([a-z][^#;|>)\n]*)")


def commands(page):
    """Each as the arguments of `inerd`. A loop's variable takes its first value."""
    for kind, code in BLOCK.findall(page.read_text()):
        if kind in ("bash", "console"):
            code = re.sub(r"\\\n|(?<= )#.*", "", code)
            for name, value in re.findall(r'(?m)^(\w+)="(.*)"', code) + re.findall(r"for (\w+) in (\S+?)[; ]", code):
                code = re.sub(rf"\${name}\b", value, code)
            for name, *flags in map(shlex.split, COMMAND.findall(code)):
                name = Path(name).stem.replace("_", "-")
                yield [name, *flags]


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", BLOCK.sub("", page.read_text()))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_command_parses():
    found = [arguments for page in PAGES for arguments in commands(page)]
    assert len(found) > 50
    for arguments in found:
        assert arguments[0] in app, arguments
        app.parse_args(arguments, exit_on_error=False)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", BLOCK.sub("", page.read_text())):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"
