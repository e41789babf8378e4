"""A whole study: its numbers, its cache and its seals."""

import json
import shutil
from functools import partial
from unittest.mock import patch

import numpy as np
import polars as pl
import pytest
import ray

import raycascade
from raycascade.banks.bank import Bank
from raycascade.engine import cluster as cluster_module
from raycascade.engine.cluster import Cluster
from raycascade.errors import RaycascadeError
from raycascade.runs import publishing
from raycascade.studies.cascade import STAGES, development
from raycascade.studies.cascade import audit as audit_module
from raycascade.studies.cascade.routing.ledger import Entry, policies_for
from raycascade.studies.cascade.run import CascadeRun
from raycascade.worlds.pusht.world import PushT
from tests.support import (
    TINY_STUDY,
    build_without_ray,
    flip_a_bit,
    invoke,
    physics_spec,
    read,
    refusal,
    succeeds,
)

pytestmark = pytest.mark.shared_ray


def first_seal(folder):
    return CascadeRun(folder).current_seals()[0]


def test_the_report_and_the_printed_table(finished):
    report = read(finished.folder / "report.json")
    assert list(report["audits"]) == ["first", "second"]
    assert report["audits"]["first"]["gate"]["quantile"] == 0.975
    for audit in report["audits"].values():
        assert audit["gate"]["passed"] is all(row["passed"] for row in audit["gate"]["criteria"])
        assert tuple(audit["policies"]) == policies_for(["image_control", "rescored_medium"])
        for policy in audit["policies"].values():
            assert policy["cost"] == pytest.approx(policy["regret"] + 0.002 * policy["latency_ms"])
            assert f"{policy['cost']:.5f}" in finished.stdout
        rates = {name: policy["escalation"] for name, policy in audit["policies"].items()}
        assert (rates["medium"], rates["full"], rates["rescored_medium"]) == (0, 1, 0)
        assert [rates["margin"], rates["random"]] == pytest.approx([rates["router"]] * 2)
    assert finished.stdout.splitlines()[-1] == f"Report: {finished.folder / 'report.html'}"


def test_the_numbers_equal_a_query_by_query_calculation(finished):
    run, audit = (
        CascadeRun(finished.folder),
        read(finished.folder / "report.json")["audits"]["second"],
    )
    event = run.current_audits()["second"]
    thresholds = run.seal(event.seal).open(run.store).arrays("thresholds")["router"]
    times, task_rows = audit["latency"], PushT().tasks().features
    bank_means = []
    for bank, scores in run.scores(event).items():
        (folder,) = finished.folder.glob(f"audits/second-*/banks/{bank}")
        rows, costs = Bank(folder).read(), []
        for state, pair, task in np.ndindex(len(rows["seed"]), 2, 39):
            dx, dy, turn = (rows["outcomes"][state, :, 2:] - rows["state"][state, 2:]).T
            true = np.c_[dx / 512, dy / 512, np.arctan2(np.sin(turn), np.cos(turn)) / np.pi]
            target, weights = task_rows[task, :3], task_rows[task, 3:6]
            true, medium, full = (
                np.sqrt((each - target) ** 2 @ weights / weights.sum())
                for each in (true, scores["medium"][state, pair], scores["full"][state, pair])
            )
            m, f, d = (times[part][pair] for part in ("medium_ms", "full_ms", "decision_ms"))
            h, medium, full = times["overhead_ms"]["router"][pair], medium.argmin(), full.argmin()
            routed = {}
            for row, price in ((1, 0.002), (5, 0.05)):
                up = scores["router"][state, pair, task] > thresholds[row, pair]
                routed[price] = true[full if up else medium] - true.min(), m + h + up * (f + d)
            fixed = true[full] - true.min(), f + d
            entries = [(routed[0.002], 0.002), (fixed, 0.002), (routed[0.05], 0.05)]
            entries += [(routed[0.002], 0.05), (fixed, 0.05)]
            costs.append([regret + price * ms for (regret, ms), price in entries])
        bank_means.append(np.mean(costs, axis=0))
    router, full, reselected, held, dear_full = np.mean(bank_means, axis=0)
    sweeps = {name: sweep["0.05"]["comparisons"]["full"] for name, sweep in audit["sweeps"].items()}
    assert audit["policies"]["router"]["cost"] == pytest.approx(router, abs=1e-7)
    assert audit["comparisons"]["full"]["estimate"] == pytest.approx(router - full, abs=1e-7)
    assert sweeps["reselected"]["estimate"] == pytest.approx(reselected - dear_full, abs=1e-7)
    assert sweeps["held"]["estimate"] == pytest.approx(held - dear_full, abs=1e-7)
    assert audit["kappa_ms"] == pytest.approx(
        np.mean(times["medium_ms"]) + np.mean(times["overhead_ms"]["router"])
    )
    random = audit["policies"]["random"]["cost"]
    assert audit["random_policies"]["mean_cost"] == pytest.approx(random, rel=0.02)


def test_compare_on_the_ledger_gives_ray_data_s_intervals(finished):
    audit = read(finished.folder / "report.json")["audits"]["second"]
    ledger = pl.read_parquet(finished.folder / audit["artifacts"]["ledger"]["file"])
    roles = {"cluster": "seed", "arm": "policy", "value": "cost", "stratum": "bank"}
    result = raycascade.compare(ledger, **roles, baseline="full", replicate="pair", draws=1000)
    ours, theirs = audit["comparisons"]["full"], result["comparisons"]["router"]
    for end in ("estimate", "low", "high"):
        assert theirs[end] == pytest.approx(ours[end], abs=1e-14)
        assert theirs["replicates"]["crossed"][end] == pytest.approx(
            ours["crossed"][end], abs=1e-14
        )


@pytest.mark.usefixtures("without_ray")
def test_finished_stages_are_not_repeated_even_after_an_upgrade(finished, run_copy, monkeypatch):
    monkeypatch.setattr(development, "study_software", lambda *_: {"raycascade": "99"})
    with patch.object(publishing, "write_page"):
        for stage in STAGES[:-2]:
            said = invoke("stage", stage, finished.study, "--out", run_copy).stdout
            assert f"Stage '{stage}' is done" in said
    assert invoke("run", finished.study, "--out", run_copy).exit_code == 0
    for name in ("run.json", "report.json", "report.html"):
        assert (run_copy / name).read_bytes() == (finished.folder / name).read_bytes()


@pytest.mark.usefixtures("without_ray", "without_page")
def test_stored_numbers_are_refused_if_newer_code_disagrees(finished, run_copy, monkeypatch):
    monkeypatch.setattr(audit_module, "study_software", lambda *_: {"raycascade": "99"})
    assert invoke("audit", run_copy).exit_code == 0
    monkeypatch.setattr(Entry, "cost", lambda entry, _: entry.regret)
    assert "does not replay" in refusal("run", finished.study, "--out", run_copy)


@pytest.mark.usefixtures("without_ray")
def test_trying_another_precision_does_not_change_the_default(run_copy, tmp_path):
    before = CascadeRun(run_copy).record
    (other,) = {"float32", "bfloat16"} - {before.precision}
    (tmp_path / "other.toml").write_text(f"precision = '{other}'\n{TINY_STUDY}")
    with pytest.raises(pytest.fail.Exception, match="Ray was needed"):
        invoke("run", tmp_path / "other.toml", "--out", run_copy)
    assert CascadeRun(run_copy).record == before


@pytest.mark.usefixtures("without_ray")
def test_an_audit_that_was_begun_is_listed(run_copy, tmp_path):
    (study := tmp_path / "changed.toml").write_text(TINY_STUDY.replace("only = 24", "only = 25"))
    sealed = invoke("stage", "seal", study, "--out", run_copy)
    assert "needs a new seal. Changed: plan.banks" in sealed.stderr
    assert "not audited" in sealed.stdout
    with pytest.raises(pytest.fail.Exception, match="Ray was needed"):
        invoke("stage", "scores", study, "--out", run_copy)
    assert "begun, with no verdict" in invoke("report", run_copy).stdout


@pytest.mark.usefixtures("without_ray")
def test_another_analysis_keeps_the_states_and_the_old_seal_stays_listed(run_copy, tmp_path):
    old, kept = CascadeRun(run_copy).current_seals()
    (tmp_path / "changed.toml").write_text(TINY_STUDY.replace("draws = 2000", "draws = 2001"))
    invoke("stage", "seal", tmp_path / "changed.toml", "--out", run_copy)
    new, same = CascadeRun(run_copy).current_seals()
    assert same == kept
    assert new.artifacts == old.artifacts
    assert new.bank_spec("only").first_seed == old.bank_spec("only").first_seed
    report = read(run_copy / "report.json")
    assert list(report["audits"]) == ["second"]
    assert [(seal["digest"], seal["current"]) for seal in report["history"]["seals"]] == [
        (old.digest, False),
        (kept.digest, True),
        (new.digest, True),
    ]
    assert [audit["seal"] for audit in report["history"]["audits"]] == [old.digest, kept.digest]
    assert "This folder holds 3 seals" in (run_copy / "report.html").read_text()


def test_audit_seeds_are_checked_against_development_seeds(finished):
    seal = first_seal(finished.folder)
    used = seal.development_banks["validation"]
    seal = seal.model_copy(update={"first_seeds": {"only": used.first_seed + used.states - 1}})
    with pytest.raises(RaycascadeError, match="would share seeds with 'validation'"):
        seal.bank_spec("only")


def test_an_audit_bank_s_name_cannot_hide_a_development_bank(finished):
    seal = first_seal(finished.folder)
    plan = seal.plan.model_copy(update={"banks": {"fresh": 5, "validation": 5}})
    starts = {"fresh": seal.development_banks["validation"].first_seed, "validation": 0}
    with pytest.raises(RaycascadeError, match="would share seeds with 'validation'"):
        seal.model_copy(update={"plan": plan, "first_seeds": starts}).bank_spec("fresh")


@pytest.mark.usefixtures("without_page")
def test_a_bank_built_from_the_seal_elsewhere_gives_the_same_audit(finished, run_copy, tmp_path):
    seal, bank = first_seal(run_copy), tmp_path / "elsewhere"
    shutil.rmtree(run_copy / "audits" / seal.label)
    invoke("bank", "build", "--seal", run_copy / seal.file, "--out", bank, "--shard-size", 7)
    assert "Audit 'first'" in invoke("audit", run_copy, "--bank", bank).stdout
    assert not (run_copy / "audits" / seal.label / "banks").exists()
    assert read(run_copy / "report.json") == read(finished.folder / "report.json")


@pytest.mark.usefixtures("without_ray")
class TestRefusals:
    @pytest.mark.parametrize("artifact", ["pca", "full-2", "router-1", "thresholds", "latency"])
    def test_a_changed_artifact(self, finished, run_copy, artifact):
        (path,) = run_copy.glob(f"artifacts/{artifact}.*")
        flip_a_bit(path)
        for command in (["audit"], ["replay"], ["run", finished.study, "--out"]):
            assert f"{path} was changed" in refusal(*command, run_copy)

    def test_a_lost_artifact_is_not_made_again(self, finished, run_copy):
        (path,) = run_copy.glob("artifacts/latency.*")
        path.unlink()
        assert f"{path} is missing" in refusal("run", finished.study, "--out", run_copy)

    def test_an_edited_seal(self, run_copy):
        path = run_copy / first_seal(run_copy).file
        path.write_text(path.read_text().replace('"draws": 2000', '"draws": 3000'))
        assert f"{path} was changed" in refusal("audit", run_copy)

    def test_a_bank_of_another_seal(self, run_copy, tmp_path):
        seal, (other,) = first_seal(run_copy), run_copy.glob("audits/second-*/banks/left")
        message = refusal("audit", run_copy, "--seal", run_copy / seal.file, "--bank", other)
        assert "belongs to seal" in message
        unsealed = build_without_ray(tmp_path / "unsealed", physics_spec()).folder
        assert "was built with no seal" in refusal("audit", run_copy, "--bank", unsealed)
        (own,) = run_copy.glob("audits/first-*/banks/only")
        shutil.rmtree(own)
        shutil.copytree(other, own)
        assert "belongs to seal" in refusal("audit", run_copy)

    def test_a_bank_without_the_sealed_features(self, run_copy, tmp_path):
        bare = build_without_ray(tmp_path / "bare", first_seal(run_copy).bank_spec(None, "none"))
        assert "has no image features" in refusal("audit", run_copy, "--bank", bare.folder)
        (own,) = run_copy.glob("audits/first-*/banks/only")
        manifest = Bank(own).manifest
        encoder = manifest.encoder.model_copy(update={"image_size": 518})
        manifest.model_copy(update={"encoder": encoder}).save(own / "manifest.json")
        assert "has encoder.image_size 518, but the seal expects 224" in refusal("audit", run_copy)

    def test_a_damaged_audit_bank(self, run_copy):
        flip_a_bit(next(run_copy.glob("audits/first-*/banks/only/shards/*")))
        assert "changed shard" in refusal("audit", run_copy)

    def test_sealed_builds_that_leave_the_seal(self, run_copy, weights, tmp_path):
        first, second = (run_copy / seal.file for seal in CascadeRun(run_copy).current_seals())
        build = ["bank", "build", "--out", tmp_path / "bank", "--seal"]
        assert "--bank: left, right" in refusal(*build, second)
        assert "drop --states and --first-seed" in refusal(*build, first, "--first-seed", 0)
        (other,) = {"float32", "bfloat16"} - {json.loads(first.read_text())["encoder"]["precision"]}
        assert f"not {other}" in refusal(*build, first, "--precision", other)
        (tmp_path / "weights").write_bytes(weights.data)
        flip_a_bit(tmp_path / "weights")
        assert "expects encoder weights" in refusal(
            *build, first, "--weights", tmp_path / "weights"
        )

    def test_a_folder_that_is_not_a_run(self, finished, tmp_path):
        (tmp_path / "notes.txt").touch()
        assert "Choose a new folder" in refusal("run", finished.study, "--out", tmp_path)
        assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]


@pytest.mark.own_ray
@pytest.mark.usefixtures("without_page")
def test_one_worker_and_a_gpu_give_the_same_seals_and_numbers(finished, tmp_path, monkeypatch):
    """Ray counts a GPU that every torch job must share without starving. The CPU still computes."""
    monkeypatch.setattr(ray, "init", partial(ray.init, num_gpus=1))
    monkeypatch.setattr(cluster_module, "GPU_DEVICE", "cpu")
    (latency,) = finished.folder.glob("artifacts/latency.*")
    with CascadeRun.held(tmp_path, create=True):
        # The selection and calibration banks are left to be built, with and without futures.
        for use in ("training", "router", "validation"):
            (bank,) = finished.folder.glob(f"banks/{use}-*")
            shutil.copytree(bank, tmp_path / "banks" / bank.name)
    with Cluster(workers=1) as cluster:
        assert [(node.cpus, node.gpus) for node in cluster.nodes()] == [(1, 1)]
        succeeds("stage", "latency", finished.study, "--out", tmp_path)
        succeeds("run", finished.study, "--out", tmp_path, "--latency", latency)
    ours, theirs = (read(folder / "report.json") for folder in (tmp_path, finished.folder))
    assert ours["audits"] == theirs["audits"]
