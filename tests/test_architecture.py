"""The rules of docs/architecture.md."""

import ast
import re
import subprocess
import sys
from collections import Counter
from pathlib import Path

ROOT = Path(__file__).parents[1]
PACKAGE = ROOT / "inerd_train"
MODULES = {path.relative_to(PACKAGE): ast.parse(path.read_text()) for path in PACKAGE.rglob("*.py")}
ORDER = re.findall(r"(?m)^\| `(\w+)/` \|", (ROOT / "docs" / "architecture.md").read_text())


def test_the_map_lists_each_package_and_each_says_what_it_is_for():
    assert sorted(ORDER) == sorted({path.parts[0] for path in MODULES if path.parts[1:]})
    assert all(ast.get_docstring(tree) for path, tree in MODULES.items() if path.name != "__main__.py")


def test_a_package_imports_only_those_before_it():
    for path, tree in MODULES.items():
        if path.parts[1:]:
            allowed = ORDER[: ORDER.index(path.parts[0]) + 1]
            is_script = lambda node: isinstance(node, ast.If) and "__main__" in ast.unparse(node.test)  # noqa: E731
            nodes = [node for top in tree.body if not is_script(top) for node in ast.walk(top)]
            imported = {node.module for node in nodes if isinstance(node, ast.ImportFrom)}
            own = {name.split(".")[1] for name in imported if name.startswith("inerd_train.")}
            assert own <= set(allowed), path


def test_no_two_modules_or_classes_share_a_name():
    modules = Counter(path.stem for path in MODULES if path.name != "__init__.py")
    classes = Counter(node.name for tree in MODULES.values() for node in tree.body if isinstance(node, ast.ClassDef))
    assert [name for names in (modules, classes) for name, count in names.items() if count > 1] == []


def test_only_the_device_module_names_cuda():
    naming = [str(path) for path in MODULES if "cuda" in (PACKAGE / path).read_text()]
    assert naming == ["runtime/device.py"]


def test_reading_data_needs_no_torch():
    names = [".".join(path.with_suffix("").parts) for path in MODULES if path.parts[0] in ORDER[:4]]
    code = "import sys; sys.modules['torch'] = None\n" + "".join(f"import inerd_train.{name}\n" for name in names)
    subprocess.run([sys.executable, "-c", code], check=True)
