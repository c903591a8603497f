"""Imports point one way, and go through each subpackage's `__init__`."""

import ast
from pathlib import Path

import pytest

SERVICE = Path(__file__).parents[1] / "service"
# Each may import only those before it.
ORDERS = {
    "service": ["model", "store", "tables", "training", "decisions", "api", "cli"],
    "service.tables": ["formats", "layout", "columns", "datasets"],
    "service.training": ["screening", "solvers", "selection", "evaluation", "report"],
}


def imports():
    for path in SERVICE.rglob("*.py"):
        module = ".".join(path.relative_to(SERVICE.parent).with_suffix("").parts)
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("service"):
                yield from ((module, f"{node.module}.{alias.name}") for alias in node.names)


IMPORTS = list(imports())


def part_of(package, name):
    part = name.removeprefix(f"{package}.").partition(".")[0]
    return part if part in ORDERS[package] else None


@pytest.mark.parametrize("package", ORDERS)
def test_imports_point_one_way(package):
    rank = ORDERS[package].index
    for module, name in IMPORTS:
        importer, imported = part_of(package, module), part_of(package, name)
        assert not (importer and imported) or rank(imported) <= rank(importer), (module, name)


@pytest.mark.parametrize("package", ["service.tables", "service.training"])
def test_a_stage_is_used_only_through_what_it_offers(package):
    for module, name in IMPORTS:
        if part_of(package, name) not in (None, part_of(package, module)):
            assert name.count(".") <= package.count(".") + 2, (module, name)
