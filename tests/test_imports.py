"""Imports point one way."""

import ast
import graphlib
from pathlib import Path

import jgalign

ROOT = Path(jgalign.__file__).parent
PACKAGES = {path.parent.name for path in ROOT.glob("*/__init__.py")}


def imported_packages(package):
    """The other packages that any module of `package` imports, even inside a function."""
    names = []
    for path in (ROOT / package).rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                names += [alias.name for alias in node.names]
            elif isinstance(node, ast.ImportFrom):
                names += [f"{node.module}.{alias.name}" for alias in node.names]
    return {name.split(".")[1] for name in names if name.startswith("jgalign.")} & PACKAGES - {package}


def test_packages_import_each_other_in_one_direction_only():
    imports = {package: imported_packages(package) for package in PACKAGES}
    # This raises a `CycleError` that names the packages of a cycle.
    graphlib.TopologicalSorter(imports).prepare()
    assert "retrieval" in imports["evaluation"]
    assert not imports["alignment"] & {"bitext", "evaluation"}
