"""What a released version stored must open, whole, in every later one. Never rebuild these."""

import json
import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import raycascade
from raycascade.records import FORMAT_VERSION
from raycascade.runs.history import read_record
from raycascade.studies.cascade.run import CascadeRun
from raycascade.studies.catalogue import KINDS
from tests.support import FIXTURES, as_new_user, read, succeeds

RUNS = ["format-1", "format-1-bullet", "format-1-loop", "format-1-occlusion", "format-1-own"]
BANKS = sorted(path.parent.relative_to(FIXTURES) for path in FIXTURES.rglob("manifest.json"))
FIRST_SEED = 243536652767285244  # What the release derives from format-1-own/sealed.


@pytest.fixture
def released(tmp_path, monkeypatch):
    """Works in a copy of a fixture, as its owner would, in a process that has named no code."""

    def enter(name):
        monkeypatch.chdir(shutil.copytree(FIXTURES / name, tmp_path / name))
        as_new_user(monkeypatch, tmp_path)
        return FIXTURES / name

    return enter


def test_this_release_s_format_has_fixtures_of_every_kind():
    """A new format version, or a new kind of study, needs its own before it is released."""
    newest = [folder for folder in FIXTURES.iterdir() if f"format-{FORMAT_VERSION}" in folder.name]
    assert {read_record(folder / "run").kind for folder in newest} == set(KINDS)


def test_every_fixture_is_tested():
    assert sorted(folder.name for folder in FIXTURES.iterdir()) == RUNS
    assert len(BANKS) == 26


@pytest.mark.parametrize("bank", BANKS, ids=str)
def test_a_released_bank_verifies_and_replays(bank, released):
    released(bank.parts[0])
    opened = raycascade.Bank(Path(*bank.parts[1:]))
    said = succeeds("bank", "verify", opened.folder, "--replay", "all", "--trust-code").stdout
    assert f"{len(opened)} states replayed" in said
    if opened.manifest.encoder:
        assert opened.read()["features"].shape == (len(opened), 16, 384)


@pytest.mark.parametrize("name", RUNS)
@pytest.mark.usefixtures("without_ray")
def test_a_released_run_replays_and_reports_what_it_did(name, released):
    before = read(released(name) / "run" / "report.json")
    succeeds("replay", "run", "--trust-code")
    succeeds("report", "run", "--trust-code")
    after = read(Path("run/report.json"))
    assert after["history"] == before["history"]
    for part in {"sets", "policies", "comparisons", "closed_loop"} & set(before["audits"]["main"]):
        require_kept(before["audits"]["main"][part], after["audits"]["main"][part])
    assert "<table" in Path("run/report.html").read_text()


def require_kept(before, after):
    """A later release may add keys."""
    if not isinstance(before, dict):
        assert after == before
    for key in before if isinstance(before, dict) else ():
        require_kept(before[key], after[key])


@pytest.mark.parametrize("name", RUNS)
@pytest.mark.shared_ray
@pytest.mark.usefixtures("without_page")
def test_a_released_run_is_not_resealed(name, released, request):
    if name != "format-1-own":  # Only loading a user's model can tell whether it has changed.
        request.getfixturevalue("without_ray")
    before = read(released(name) / "run" / "report.json")
    succeeds("run", "study.toml", "--out", "run")
    assert read(Path("run/report.json"))["history"] == before["history"]


@pytest.mark.shared_ray
@pytest.mark.usefixtures("without_page")
def test_a_released_seal_is_audited_on_the_states_that_it_fixed(released):
    released("format-1-own")
    (seal,) = CascadeRun(Path("sealed")).current_seals()
    succeeds("audit", "sealed", "--trust-code", "--workers", 1)
    audit = read(Path("sealed/report.json"))["audits"]["main"]
    assert (audit["seal"], audit["banks"]["audit"]["first_seed"]) == (seal.digest, FIRST_SEED)
    succeeds("replay", "sealed")


@pytest.mark.shared_ray
def test_a_released_evaluation_is_read_and_repeated(released):
    before = read(released("format-1-own") / "eval" / "report.json")["models"]
    table = pl.read_parquet("eval/states.parquet").filter(kind="models")
    roles = {"cluster": "seed", "arm": "name", "value": "regret", "baseline": "fine"}
    gap = raycascade.compare(table, **roles)["comparisons"]["coarse"]["estimate"]
    assert gap == pytest.approx(before["coarse"]["minus"]["models"]["fine"]["estimate"])
    models = ["--model=coarse=puck.py:Glider,drag=0.2", "--model=fine=puck.py:Glider,drag=0.8"]
    after = json.loads(
        succeeds("eval", "banks/simulator", *models, "--out", "eval", "--json").stdout
    )
    for label, model in after["models"].items():
        for key in ("regret", "top1", "weights_sha256", "code_sha256"):
            assert model[key] == before[label][key]


def test_a_released_export_is_resumed_with_the_same_frames(released):
    (part,) = (released("format-1-own") / "export").glob("*.npz")
    Path("export", part.name).unlink()
    content = ["--size", 16, "--outcomes", "--trust-code"]
    succeeds("bank", "export", "banks/simulator", "--out", "export", *content)
    with np.load(part) as before, np.load(Path("export", part.name)) as after:
        assert all(np.array_equal(before[name], after[name]) for name in before)
