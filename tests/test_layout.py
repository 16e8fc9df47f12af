"""A package imports only from those that stand before it on the way of the data."""

import ast
import re
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

PACKAGE = Path(__file__).parents[1] / "cotlab"
ORDER = "errors seeding arithmetic problems perturbations models judges runs attacks stats reports papers lab cli"
SOURCES = {path.relative_to(PACKAGE).as_posix(): path for path in sorted(PACKAGE.rglob("*.py"))}


def imports(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{path} has a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_the_top_level_is_the_packages_of_the_architecture():
    found = {name.split("/")[0].removesuffix(".py") for name in SOURCES}
    assert found == {*ORDER.split(), "__init__", "__main__"}


@pytest.mark.parametrize("package", ORDER.split()[:-1])
def test_imports_follow_the_data(package):
    allowed = ORDER.split()[: ORDER.split().index(package) + 1]
    own = [path for name, path in SOURCES.items() if name.split("/")[0].removesuffix(".py") == package]
    used = [(path.name, name) for path in own for name in imports(path) if name.split(".")[0] == "cotlab"]
    assert own and [(file, name) for file, name in used if name.partition(".")[2].split(".")[0] not in allowed] == []


def test_only_the_local_models_and_the_attacks_import_torch():
    users = {name for name, path in SOURCES.items() if any(i.split(".")[0] == "torch" for i in imports(path))}
    assert users and [name for name in users if not name.startswith(("models/local/", "attacks/"))] == []


def test_each_imported_library_is_a_declared_dependency():
    """The wheel's test installs none, so it would not notice."""
    project = tomllib.loads((PACKAGE.parent / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    lines = project["dependencies"] + project["optional-dependencies"]["ray"]
    declared = {canonicalize_name(Requirement(line).name) for line in lines}
    imported = {name.split(".")[0] for path in SOURCES.values() for name in imports(path)}
    libraries, providers = imported - sys.stdlib_module_names - {"cotlab"}, packages_distributions()
    missing = [name for name in libraries if declared.isdisjoint(map(canonicalize_name, providers.get(name, [name])))]
    assert "torch" in libraries and missing == []


def test_one_table_knows_the_thinking_markers():
    def texts(path):
        tree = ast.parse(path.read_text(encoding="utf-8"))
        docstrings = {id(node.value) for node in ast.walk(tree) if isinstance(node, ast.Expr)}
        return [str(n.value) for n in ast.walk(tree) if isinstance(n, ast.Constant) and id(n) not in docstrings]

    found = [name for name, path in SOURCES.items() if any(re.search("</?think>", text) for text in texts(path))]
    assert found == ["models/thinking.py"]
