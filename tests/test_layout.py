"""Imports point one way, and go through each subpackage's `__init__`."""

import ast
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
# Each may import only those before it.
ORDERS = {
    "": ["chipqa", "service"],
    "service": ["api", "cli"],
    "chipqa": ["core", "model", "wafer", "store", "files", "training", "log", "monitoring"],
    "chipqa.files": ["formats", "rows", "columns", "datasets"],
    "chipqa.training": ["inputs", "solvers", "selection", "evaluation", "report"],
}


def imports():
    for path in (*ROOT.glob("chipqa/**/*.py"), *ROOT.glob("service/**/*.py")):
        module = ".".join(path.relative_to(ROOT).with_suffix("").parts)
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.module.startswith(("chipqa", "service")):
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


@pytest.mark.parametrize("package", ["chipqa.files", "chipqa.training"])
def test_a_stage_is_used_only_through_what_it_offers(package):
    for module, name in IMPORTS:
        if part_of(package, name) not in (None, part_of(package, module)):
            assert name.count(".") <= package.count(".") + 2, (module, name)


def test_the_library_spells_no_flag_and_prints_nothing():
    for path in ROOT.glob("chipqa/**/*.py"):
        assert not re.search(r"(?<![\w\"(-])--[a-z]{2}|\bprint\(", path.read_text("utf-8")), path


def test_the_front_ends_take_only_plain_data_from_the_log():
    """All else goes through `chipqa.open_log`. `ingest` has the kinds of its events."""
    plain = re.compile(r"chipqa\.log\.(errors|query|record|results|ingest)\.\w+")
    for module, name in IMPORTS:
        if module.startswith("service.") and name.startswith("chipqa.log"):
            assert plain.fullmatch(name), (module, name)
