"""tools/install's choice of interpreter, in a copy where pip installs nothing."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PYTHON = os.path.realpath(sys._base_executable)
MINOR = sys.version_info.minor
UNSUITABLE = "exit 1"


class Checkout:
    def __init__(self, folder):
        self.folder, self.bin = folder, folder / "bin"
        self.script("tools/install", "")
        shutil.copy(ROOT / "tools/install", folder / "tools/install")
        for name in ("setup.cfg", ".python-version"):
            shutil.copy(ROOT / name, folder)
        for program in ("c++", "sdl2-config"):
            self.script(f"bin/{program}", "")
        self.script("bin/python3", UNSUITABLE)
        for program in ("bash", "cat", "dirname", "rm"):
            (self.bin / program).symlink_to(shutil.which(program))
        self.script("raycascade/__main__.py", "")
        (folder / "pip").mkdir()
        (folder / "pip/__init__.py").touch()
        (folder / "pip/__main__.py").write_text("import sys; print('pip in', sys.prefix)")

    def script(self, name, text):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"#!/bin/sh\n{text}\n")
        path.chmod(0o755)

    def install(self, **settings):
        environment = {"PATH": str(self.bin), "HOME": str(self.folder), **settings}
        return subprocess.run(
            [self.folder / "tools/install"], env=environment, capture_output=True, text=True
        )


@pytest.fixture
def checkout(tmp_path):
    return Checkout(tmp_path)


@pytest.mark.slow
def test_an_environment_of_the_wrong_python_is_replaced_once(checkout):
    checkout.script(".venv/bin/python", UNSUITABLE)
    checkout.script(".venv/bin/pip", "")
    (checkout.bin / f"python3.{MINOR}").symlink_to(PYTHON)
    first = checkout.install()
    assert (first.returncode, first.stdout) == (0, f"pip in {checkout.folder}/.venv\n")
    assert f"Replacing .venv with an environment of {PYTHON}" in first.stderr
    for again in (checkout.install(), checkout.install(PYTHON=PYTHON)):
        assert (again.returncode, again.stdout, again.stderr) == (0, "", "")


@pytest.mark.slow
def test_missing_build_packages_are_named(checkout):
    (checkout.bin / "sdl2-config").unlink()
    done = checkout.install(PYTHON=PYTHON)
    assert (done.returncode, done.stdout) == (1, "")
    assert "apt-get install g++ libfreetype-dev libportmidi-dev libsdl2-dev" in done.stderr


@pytest.mark.slow
def test_uv_fetches_a_python_if_none_is_there(checkout):
    checkout.script(
        "bin/uv", f'[ "$2" = install ] && : >fetched || [ -e fetched ] && echo {PYTHON}'
    )
    assert checkout.install().stdout == f"pip in {checkout.folder}/.venv\n"


@pytest.mark.parametrize("named", [{}, {"PYTHON": PYTHON}])
@pytest.mark.parametrize("wanted", [MINOR + 1, MINOR - 1])
def test_another_python_is_refused_and_nothing_is_lost(checkout, named, wanted):
    (checkout.folder / ".python-version").write_text(f"3.{wanted}\n")
    (checkout.bin / "python").symlink_to(PYTHON)
    checkout.script(".venv/kept", "")
    done = checkout.install(**named)
    assert (done.returncode, done.stdout) == (1, "")
    assert f"needs Python 3.{wanted}" in done.stderr
    assert (checkout.folder / ".venv/kept").exists()
