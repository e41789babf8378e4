"""An audit's states follow from what is audited, and from nothing that is free to change."""

import json
import shutil
from pathlib import Path

import pytest

from raycascade.runs.publishing import publish
from raycascade.studies.cascade.kind import KIND
from raycascade.studies.cascade.run import CascadeRun
from raycascade.studies.catalogue import kind_of
from tests.support import FIXTURES, TINY_STUDY, as_new_process, invoke, read, succeeds

pytestmark = pytest.mark.shared_ray

THIRD = "\n[audits.third]\nbanks = { only = 24 }\n"


def first_seeds(folder):
    seals = kind_of(folder).run_type(folder).current_seals()
    return [seed for seal in seals for seed in seal.fresh_seeds.values()]


def sealed(folder, study, *options):
    """The first seed of each bank, once the run is sealed for this study."""
    (file := folder.parent / "changed.toml").write_text(study)
    done = invoke("stage", "seal", file, "--out", folder, "--workers", 1, *options)
    assert done.exit_code == 0, done.output
    return first_seeds(folder)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("draws = 2000", "draws = 2000\nseed = 1"),
        ("draws = 2000", "draws = 2000\nlevel = 0.951"),
        ("random_policies = 100", "random_policies = 101"),
        ('every_pair = ["medium"]', "every_pair = []"),
        ("audits.first", "audits.again"),
        ("only = 24", "sole = 24"),
        ("only = 24", "only = 25"),
        ("latent_size = 8", "latent_size = 8\nsweep_prices = [0.5]"),
        ("banks = { training", "banks = { physics = 7, training"),
        ("latent_size = 8", "latent_size = 8\nescalation_limit = 0.9999"),
    ],
)
@pytest.mark.usefixtures("without_ray", "without_page")
def test_a_free_change_keeps_the_states(run_copy, old, new):
    before = first_seeds(run_copy)
    assert sealed(run_copy, TINY_STUDY.replace(old, new)) == before
    seals = read(run_copy / "report.json")["history"]["seals"]
    assert len(seals) > 2
    assert all(seal["states_seen_under"] for seal in seals[2:])


@pytest.mark.parametrize("setting", ["price = 0.003", "escalation_limit = 0.1"])
@pytest.mark.usefixtures("without_ray", "without_page")
def test_another_policy_gets_fresh_states_and_the_first_gets_its_own_back(run_copy, setting):
    before = first_seeds(run_copy)
    assert not set(sealed(run_copy, f"{setting}\n{TINY_STUDY}")) & set(before)
    assert "states_seen_under" not in (run_copy / "report.json").read_text()
    assert sealed(run_copy, TINY_STUDY.replace("draws = 2000", "draws = 2001")) == before


@pytest.mark.usefixtures("without_ray", "without_page")
def test_other_times_give_fresh_states_but_their_label_does_not(run_copy, tmp_path):
    before, file = first_seeds(run_copy), tmp_path / "times.json"
    times = read(next(run_copy.glob("artifacts/latency.*")))
    file.write_text(json.dumps(times | {"hardware": "another name"}))
    assert sealed(run_copy, TINY_STUDY, "--latency", file) == before
    file.write_text(json.dumps(times | {"full_ms": 5}))
    assert not set(sealed(run_copy, TINY_STUDY, "--latency", file)) & set(before)


@pytest.mark.usefixtures("without_ray", "without_page")
def test_no_two_banks_of_a_study_share_states_however_audits_come_and_go(run_copy):
    before = first_seeds(run_copy)
    *kept, third = sealed(run_copy, TINY_STUDY + THIRD)
    assert (kept, third in before) == (before, False)
    renamed = TINY_STUDY.replace("audits.first", "audits.again")
    assert sealed(run_copy, renamed) == before
    again = renamed[renamed.index("[audits.again]") : renamed.index("[audits.second]")]
    assert sealed(run_copy, TINY_STUDY + again) == [*before, third]


@pytest.mark.parametrize("name", ["format-1", "format-1-occlusion"])
@pytest.mark.usefixtures("without_ray", "without_page")
@pytest.mark.quick
def test_a_released_seal_hands_on_its_states(name, tmp_path):
    run = shutil.copytree(FIXTURES / name / "run", tmp_path / "run")
    before, study = first_seeds(run), (FIXTURES / name / "study.toml").read_text()
    assert sealed(run, study.replace("audits.main", "audits.again")) == before
    assert list(read(run / "run.json")["current"]) == ["again"]


@pytest.mark.usefixtures("without_page")
def test_only_the_gated_controller_decides_an_occlusion_audit_s_episodes(tmp_path):
    run = shutil.copytree(FIXTURES / "format-1-occlusion" / "run", tmp_path / "run")
    before = first_seeds(run)
    study = (FIXTURES / "format-1-occlusion" / "study.toml").read_text().replace("fair = {}, ", "")
    assert sealed(run, study) == before
    assert not set(sealed(run, f"band = [0.13, 0.6]\n{study}")) & set(before)


def test_remarks_names_and_timing_again_keep_the_states_of_own_models(tmp_path, monkeypatch):
    monkeypatch.chdir(home := shutil.copytree(FIXTURES / "format-1-own", tmp_path / "own"))
    as_new_process(monkeypatch)
    # Not the released run: another torch, or another CPU, trains a router with other last bits.
    succeeds("run", "study.toml", "--out", run := home / "anew", "--workers", 1)
    before, study = first_seeds(run), Path("study.toml").read_text()
    Path("moved.py").write_text(Path("puck.py").read_text() + "# A remark.\n")
    study = "ridge_alpha = 2\n" + study.replace("puck.py", "moved.py").replace("there", "goal")
    assert sealed(run, study) == before
    assert len(list(run.glob("artifacts/latency.*"))) == 2
    printed = invoke("run", "changed.toml", "--out", run, "--workers", 1).stdout
    assert "states seen before" in printed
    assert "fresh states" not in printed + (run / "report.html").read_text()
    assert not set(sealed(run, study.replace("drag=0.8", "drag=0.7"))) & set(before)


@pytest.mark.usefixtures("without_page")
def test_the_order_of_the_pairs_keeps_the_states(run_copy):
    before = first_seeds(run_copy)
    assert sealed(run_copy, TINY_STUDY.replace("pairs = [1, 2]", "pairs = [2, 1]")) == before


@pytest.mark.usefixtures("without_page")
def test_a_bank_that_is_built_while_its_run_is_held_is_in_the_history_too(run_copy, tmp_path):
    sealed(run_copy, f"price = 0.003\n{TINY_STUDY}")
    seal = CascadeRun(run_copy).current_seals()[0]
    options = ["--encode", "none", "--out", tmp_path / "bank", "--workers", 1]
    with CascadeRun.held(run_copy) as held:
        succeeds("bank", "build", "--seal", run_copy / seal.file, *options)
        assert publish(KIND, held)["history"]["seals"][2]["opened"]
    assert invoke("replay", run_copy).exit_code == 0


def test_building_a_seal_s_bank_is_in_the_run_s_history(run_copy, tmp_path):
    sealed(run_copy, f"price = 0.003\n{TINY_STUDY}")
    seal = CascadeRun(run_copy).current_seals()[0]
    assert not CascadeRun(run_copy).is_opened(seal)
    options = ["--encode", "none", "--out", tmp_path / "bank", "--workers", 1]
    assert invoke("bank", "build", "--seal", run_copy / seal.file, *options).exit_code == 0
    opened = [each["opened"] for each in read(run_copy / "report.json")["history"]["seals"]]
    assert [bool(time) for time in opened] == [True, True, True, False]
    assert "begun, with no verdict" in (run_copy / "report.html").read_text()
    assert invoke("replay", run_copy).exit_code == 0
