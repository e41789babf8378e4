"""Imports point one way, wherever in a file they stand."""

import ast
from importlib.util import resolve_name
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parent.parent / "raycascade"
BASE = {"arrays", "cores", "errors", "lazy", "progress", "seeds", "specs", "version"}
# From the top. Each may import those below it, but not its neighbours.
ORDER = [
    {"__main__"},
    {"cli"},
    {"__init__", "adapters"},  # The public names.
    {"api"},
    {"report"},
    {"evaluation"},
    {"studies"},
    {"engine"},
    {"control"},
    {"routing"},
    {"banks"},
    {"models"},
    {"sims", "stats"},
    {"usercode"},
    {"software"},
    {"records"},  # A document saves itself.
    {"storage"},
    BASE,
]
DEPTH = {name: depth for depth, names in enumerate(ORDER) for name in names}


def part_of(path, package):
    return path.relative_to(package).parts[0].removesuffix(".py")


def imported_names(path, package):
    """(line, dotted name) of each import, also in functions and under TYPE_CHECKING."""
    home = ".".join(path.relative_to(package.parent).parts[:-1])
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            yield from ((node.lineno, alias.name) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), home)
            yield from ((node.lineno, f"{module}.{alias.name}") for alias in node.names)


def violations(package):
    paths = sorted(package.rglob("*.py"))
    parts = {part_of(path, package) for path in paths}
    found = [f"{part} has no place in the order" for part in sorted(parts - DEPTH.keys())]
    for path in paths:
        own = part_of(path, package)
        for line, name in imported_names(path, package):
            root, part, *_ = *name.split("."), "__init__"
            if root == package.name:
                part = part if part in parts | DEPTH.keys() else "__init__"
                allowed = may_import(own, part)
            else:
                part, allowed = root, root != "ray" or own == "engine"
            if not allowed:
                found.append(f"{path.relative_to(package)}:{line} imports {part}")
    return found


def may_import(own, other):
    if own == other or {own, other} <= BASE or not {own, other} <= DEPTH.keys():
        return True
    return DEPTH[other] > DEPTH[own]


def planted(tmp_path, file, source):
    path = tmp_path / PACKAGE.name / file
    path.parent.mkdir(parents=True)
    path.write_text(source)
    return violations(tmp_path / PACKAGE.name)


def test_no_package_imports_one_above_it():
    assert violations(PACKAGE) == []


def test_the_order_names_only_what_exists():
    assert DEPTH.keys() <= {part_of(path, PACKAGE) for path in PACKAGE.rglob("*.py")}


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("import raycascade.engine.cluster", "1 imports engine"),
        ("from raycascade.banks.bank import Bank", "1 imports banks"),
        ("from raycascade import cli", "1 imports cli"),
        ("from raycascade import Cascade", "1 imports __init__"),
        ("import raycascade", "1 imports __init__"),
        ("from ...models import dense", "1 imports models"),
        ("from ... import report", "1 imports report"),
        ("from raycascade.stats import gates", "1 imports stats"),
        ("def late():\n    from raycascade.api import banks", "2 imports api"),
        (
            "if TYPE_CHECKING:\n    from raycascade.studies.cascade.run import Run",
            "2 imports studies",
        ),
        ("from ray.data import Dataset", "1 imports ray"),
    ],
)
def test_an_import_against_the_order_is_found(tmp_path, source, expected):
    assert planted(tmp_path, "sims/pusht/new.py", source) == [f"sims/pusht/new.py:{expected}"]


def test_imports_along_the_order_pass(tmp_path):
    source = "import numpy\nfrom .. import world\nfrom raycascade import errors, storage"
    assert planted(tmp_path, "sims/pusht/new.py", source) == []


@pytest.mark.parametrize("file", ["extra.py", "extra/__init__.py", "extra/deep/module.py"])
def test_a_new_part_needs_a_place(tmp_path, file):
    assert planted(tmp_path, file, "") == ["extra has no place in the order"]
