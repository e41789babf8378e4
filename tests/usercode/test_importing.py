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


def test_imports_inside_a_function_follow_edits_and_folders():
    def sign(folder):
        Path(folder, "losses.py").write_text("def sign():\n import signs\n return signs.SIGN")
        read_code_anew()
        return Reference.of(f"{folder}/losses.py:sign").load()()

    write("first", 1)
    write("second", -1)
    assert [sign("first"), sign("second"), sign("first")] == [1, -1, 1]
    write("first", 20)
    assert sign("first") == 20


def test_an_unedited_module_stays_and_so_does_one_that_the_program_holds(monkeypatch):
    def sign():
        read_code_anew()
        return Reference.of("losses.py:sign").load()()

    write(".", 1)
    assert sign() == 1
    (own := sys.modules["signs"]).SIGN = 5
    assert sign() == 5
    monkeypatch.setattr(sys.modules["__main__"], "signs", own, raising=False)
    write(".", -1)
    assert (sign(), sys.modules["signs"]) == (5, own)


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
