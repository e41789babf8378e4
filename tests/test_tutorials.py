"""Every block of the tutorials, run in order as a reader would."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import read

pytestmark = pytest.mark.slow

DOCS = Path(__file__).parent.parent / "docs"


def follow(page, folder):
    """A block that starts with a file's name in a comment is saved. The others are run."""
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    printed = ""
    for kind, block in re.findall(r"^```(\w+)\n(.*?)^```", (DOCS / page).read_text(), re.M | re.S):
        if name := re.match(r"# ([\w/-]+\.\w+)\n", block):
            (folder / name[1]).parent.mkdir(exist_ok=True)
            (folder / name[1]).write_text(block)
        elif kind != "text":
            command = {"sh": ["sh", "-ec"], "python": [sys.executable, "-c"]}[kind]
            options = {"cwd": folder, "env": os.environ | {"PATH": path}, "text": True}
            done = subprocess.run([*command, block], capture_output=True, **options)
            assert done.returncode == 0, done.stderr
            printed += done.stdout
    return printed


def test_own_model(tmp_path):
    printed = follow("own-model.md", tmp_path)
    assert "Pushing decides better than Drift" in printed
    regrets = dict(re.findall(r"^(\d+) (0\.\d+)$", printed, re.M))
    assert float(regrets["300"]) < 0.8 * float(regrets["0"])
    here, there = (read(tmp_path / "evals" / name / "report.json") for name in ("first", "brought"))
    assert there["models"]["answers"]["regret"] == pytest.approx(here["models"]["Drift"]["regret"])


def test_own_simulator(tmp_path):
    printed = follow("own-simulator.md", tmp_path)
    assert printed.count("ok: ") == 10
    models = read(tmp_path / "evals/pendulum/report.json")["models"]
    assert models["fine"]["regret"] < models["coarse"]["regret"]


def test_own_controller(tmp_path):
    printed = follow("occlusion.md", tmp_path)
    shares = dict(re.findall(r"^(mine|stay) +\d+ +\d+ +([\d.]+)", printed, re.M))
    assert float(shares["mine"]) > float(shares["stay"]) + 0.2


def test_adding_a_world_a_solver_a_policy_and_a_study(tmp_path, monkeypatch):
    package = shutil.copytree(DOCS.parent / "raycascade", tmp_path / "raycascade")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    for file, line, name in (
        (package / "worlds" / "__init__.py", "FOLDERS = (", "slider"),
        (package / "studies" / "catalogue.py", "KINDS = (", "reach"),
    ):
        file.write_text(re.sub(rf"({re.escape(line)}.*)\)", rf'\1, "{name}")', file.read_text()))
    (package / "studies" / "reach").mkdir()
    (package / "studies" / "reach" / "__init__.py").write_text("STAGES = ()")  # Until its recipe.
    printed = follow("architecture.md", tmp_path)
    success = dict(re.findall(r"^(restless|oracle) ([\d.]+)", printed, re.M))
    assert float(success["oracle"]) > float(success["restless"]) + 0.5
    assert "episodes and all statistics are identical" in printed
    assert "gate passed" in (tmp_path / "runs" / "reach" / "report.html").read_text()
