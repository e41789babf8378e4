"""One process may meet several versions of a user's code, and namesakes."""

import io
import sys
import zipfile
from dataclasses import replace
from pathlib import Path

import pytest

from raycascade.usercode.reference import Reference
from raycascade.usercode.source import find_source, pack, read_code_anew, unpacked


@pytest.fixture(autouse=True)
def _apart(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield
    for name in ("signs", "losses"):
        sys.modules.pop(name, None)


def write(folder, sign):
    Path(folder).mkdir(exist_ok=True)
    Path(folder, "signs.py").write_text(f"SIGN = {sign:+}")
    Path(folder, "losses.py").write_text("import signs\ndef sign(): return signs.SIGN")


@pytest.mark.parametrize("spec", ["losses.py:sign", "losses:sign"])
def test_an_edited_neighbour_is_imported_again(spec):
    for sign in (1, -1):
        write(".", sign)
        read_code_anew()
        assert Reference.of(spec).load()() == sign


def test_namesakes_in_two_folders_stay_apart():
    write("first", 1)
    write("second", -1)
    named = [Reference.of(f"{folder}/losses.py:sign") for folder in ("first", "second")]
    assert [reference.load()() for reference in named * 2] == [1, -1, 1, -1]


def test_a_module_that_the_program_imported_is_left_to_it(tmp_path):
    write(tmp_path, 1)
    sys.path.insert(0, str(tmp_path))
    own = __import__("signs")
    read_code_anew()
    Reference.of("losses.py:sign").load()
    assert sys.modules["signs"] is own


def test_another_node_gets_the_present_weights(tmp_path):
    write("code", 1)
    for weights in (b"old", b"new"):
        Path("code/weights").write_bytes(weights)
        read_code_anew()
        archive = pack(source := find_source("losses.py", "code", tmp_path))
        assert zipfile.ZipFile(io.BytesIO(archive)).read("weights") == weights
    Path("code/weights").write_bytes(b"old")
    arrived = unpacked(replace(source, host="another"), archive)
    assert (arrived.root / "weights").read_bytes() == b"new"
