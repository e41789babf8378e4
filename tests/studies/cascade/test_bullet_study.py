"""The second world through the same pipeline."""

import json
import re
import shutil
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest

from raycascade.banks.bank import Bank
from raycascade.studies.cascade.plan import CascadePlan
from raycascade.studies.cascade.routing.ledger import POLICIES
from raycascade.studies.cascade.routing.routers import (
    NETWORKS,
    Visible,
    router_inputs,
    router_outputs,
)
from raycascade.studies.cascade.run import CascadeRun
from raycascade.studies.files import load_study
from raycascade.worlds.bullet import world as world_module
from raycascade.worlds.bullet.world import Bullet
from tests.support import (
    build_without_ray,
    invoke,
    physics_spec,
    read,
    refusal,
    run_command,
    started,
    succeeds,
)
from tools.testbed.processes import wait_until

pytestmark = pytest.mark.shared_ray

STUDY = """
world = { name = "bullet" }
regimes = [{ walls = 1 }, { horizon = 72, speed = 2 }]
encoder = "resnet18.a1_in1k"
pairs = [1, 2]
latent_size = 8
banks = { training = 8, selection = 2, calibration = 12, router = 15, validation = 10 }
medium = { width = 8, heads = 2, layers = 1, epochs = 30 }
full = { width = 16, heads = 2, layers = 1, epochs = 30 }
router = { hidden = [16], epochs = 3 }
timing = { warmups = 2, rounds = 2, repeats = 10, queries = 5 }

[audits.main]
banks = { base = 9, fast = 14, open = 7 }
regimes = { fast = { speed = 2.1 }, open = { walls = 0, horizon = 54 } }
draws = 1000
random_policies = 20
gate = { most_banks = ["medium"] }
"""


@pytest.fixture(scope="module")
def bullet(tmp_path_factory):
    """Interrupted in training, and resumed."""
    home = tmp_path_factory.mktemp("bullet")
    study, folder = home / "study.toml", home / "run"
    study.write_text(STUDY)
    # One worker, so that the four take turns and none can finish before another begins.
    with started("run", study, "--out", folder, "--workers", 1) as process:
        wait_until(lambda: len(list(folder.glob("artifacts/*.progress"))) == 4)
        process.terminate()
        _, stderr = process.communicate(timeout=60)
    assert "pybullet" not in stderr
    interrupted = shutil.copytree(folder, home / "interrupted")
    done = succeeds("run", study, "--out", folder, "--workers", 1)
    audit = read(folder / "report.json")["audits"]["main"]
    return SimpleNamespace(
        study=study, folder=folder, interrupted=interrupted, done=done, audit=audit
    )


def test_training_resumes_from_its_last_epoch_to_the_same_weights(bullet):
    kept = sorted(bullet.interrupted.glob("artifacts/*.progress"))
    assert len(kept) == 4
    assert list(bullet.folder.glob("artifacts/*.progress")) == []
    (remaining,) = re.findall(r"120 epochs, the last (\d+) in ", bullet.done.stderr)
    assert int(remaining) <= 120 - 4
    kept[0].write_bytes(kept[0].read_bytes()[:-100])
    for path in kept[1:]:
        path.unlink()
    succeeds("stage", "predictors", bullet.study, "--out", bullet.interrupted, "--workers", 1)
    # Their names hold their hashes.
    names = {path.name for path in bullet.interrupted.glob("artifacts/*")}
    assert len(names) == 5
    assert names < {path.name for path in bullet.folder.glob("artifacts/*")}


def test_each_bank_is_in_its_regime_and_the_run_replays(bullet):
    worlds = {
        re.sub("-[0-9a-f]{16}$", "", path.parent.name): read(path)["world"]
        for path in bullet.folder.rglob("manifest.json")
    }
    regimes = {name: (w["horizon"], w["speed"], w["walls"]) for name, w in worlds.items()}
    assert regimes == {
        **dict.fromkeys(["training", "selection", "calibration", "base"], (36, 1.2, 2)),
        **dict.fromkeys(["router-1", "validation-1"], (36, 1.2, 1)),
        **dict.fromkeys(["router-2", "validation-2"], (72, 2, 2)),
        "fast": (36, 2.1, 2),
        "open": (54, 1.2, 0),
    }
    assert tuple(bullet.audit["policies"]) == POLICIES
    assert "all statistics are identical" in invoke("replay", bullet.folder).stdout


def test_per_bank_effects_and_the_blind_predictor(bullet):
    audit, run = bullet.audit, CascadeRun(bullet.folder)
    ledger = pl.read_parquet(bullet.folder / audit["artifacts"]["ledger"]["file"])
    costs = {key: part["cost"].mean() for key, part in ledger.group_by("bank", "policy")}
    effects = [bank["comparisons"]["medium"]["estimate"] for bank in audit["by_bank"].values()]
    expected = [costs[bank, "router"] - costs[bank, "medium"] for bank in audit["by_bank"]]
    assert effects == pytest.approx(expected, abs=1e-12)
    assert audit["comparisons"]["medium"]["estimate"] == pytest.approx(np.mean(expected))
    assert audit["gate"]["criteria"][-1]["value"] == sum(effect < 0 for effect in effects)

    scores, fast = run.scores(run.current_audits()["main"])["fast"], audit["by_bank"]["fast"]
    true = scores["outcomes"][..., :2]
    blind, unchanged = fast["baselines"]["blind"], fast["baselines"]["unchanged"]
    assert blind["squared_error"]["estimate"] == pytest.approx(true.var(axis=0).mean())
    losses = Bullet().tasks().losses(true)
    best_constant = losses.mean(axis=0).min(axis=-1).mean() - losses.min(axis=-1).mean()
    assert blind["regret"]["estimate"] == pytest.approx(best_constant)
    # With no change predicted, an action moves every state's prediction alike.
    moves = scores["unchanged"] - scores["unchanged"][:, :1]
    assert moves.std(axis=0).max() < 1e-5 < 0.01 < abs(moves).max()
    gain = fast["checkpoints"]["full-2"]["minus_unchanged"]["squared_error"]["estimate"]
    assert gain + unchanged["squared_error"]["estimate"] == pytest.approx(
        np.mean((scores["full"][:, 1] - true) ** 2)
    )
    page = (bullet.folder / "report.html").read_text()
    assert "horizon 54, speed 1.2, walls 0" in page
    assert Bullet().traits.limit in page
    assert "PushT" not in page


def test_who_sees_the_regime_and_the_predictions(bullet):
    run, tasks = CascadeRun(bullet.folder), Bullet().tasks()
    scores = run.scores(run.current_audits()["main"])["fast"]
    routers = run.current_seals()[0].open(run.store).routers()
    inputs = router_inputs("router", tasks, Visible.of(scores, 0), routers[0].image_pca)
    assert inputs.shape == (14, 81, 59)
    assert (inputs[..., -3:] == np.float32([36, 2.1, 2])).all()
    for column, blind in {
        "regime": {"task_only", "task_prediction"},
        "medium": {"task_only", "task_regime", "image_control"},
        "outcomes": set(NETWORKS),
    }.items():
        outputs = router_outputs(tasks, routers, scores | {column: scores[column] + 1})
        assert {kind for kind in NETWORKS if np.array_equal(outputs[kind], scores[kind])} == blind


def test_a_latency_file_needs_the_ablations_times(bullet, tmp_path):
    latency = json.loads(json.dumps(bullet.audit["latency"]))
    del latency["overhead_ms"]["task_regime"]
    (file := tmp_path / "latency.json").write_text(json.dumps(latency))
    assert "task_regime has 0 values" in refusal(
        "run", bullet.study, "--out", tmp_path, "--latency", file
    )


@pytest.mark.usefixtures("without_ray")
def test_a_plan_foretells_the_frames_and_the_disk(bullet, finished):
    for run in (bullet, finished):
        stages = list(CascadePlan(load_study(str(run.study))).stages())
        banks = [Bank(path.parent).read() for path in run.folder.rglob("manifest.json")]
        features = [rows[name] for rows in banks for name in rows if name.endswith("features")]
        frames = sum(np.prod(each.shape[:-2]) for each in features)
        assert sum(stage.frames for stage in stages) == frames
        size = sum(path.stat().st_size for path in run.folder.rglob("*") if path.is_file())
        assert sum(stage.bytes for stage in stages) == pytest.approx(size, rel=0.2)
    printed = invoke("run", "bullet-paper", "--plan").stdout
    assert "5,627,136 parameters, 100 epochs" in printed
    assert "50,750" in printed


@pytest.mark.parametrize("preset", ["bullet-dry", "bullet-small", "bullet-paper"])
def test_presets_audit_the_paper_s_regimes(preset):
    (plan,) = load_study(preset).audits.values()
    assert [tuple(regime.values()) for regime in plan.regimes.values()] == [
        (36, 1.2, 2),
        (54, 1.2, 3),
        (96, 1.2, 3),
        (36, 2.1, 2),
        (36, 1.2, 1),
        (60, 1.5, 3),
    ]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (
            '"bullet"',
            '"bulet"',
            "Unknown world 'bulet'. Known: pusht, pusht-contact, pusht-loop, bullet",
        ),
        ('"bullet"', '"bullet", hold = 3', "world: unknown key 'hold'"),
        ('"bullet"', '"bullet", wals = 3', "did you mean 'walls'"),
        ("walls = 1", "walls = 5", "regimes.0: walls: input should be less than or equal to 4"),
        ("walls = 1", "walls = 1.5", "valid integer"),
        ("walls = 0", "version = 1", "'version' is not a setting of bullet's regime"),
        ("regimes = { fast", "regimes = { slow", "no bank named 'slow'"),
        ("calibration = 12", "calibration = 5001", "at most 5,000 calibration"),
        ("width = 8", "width = 9", "2 heads do not divide a width of 9"),
        ("width = 8", "hidden = [8]", "'medium.hidden' belongs to another world"),
    ],
)
def test_bad_studies(tmp_path, old, new, message):
    (tmp_path / "study.toml").write_text(STUDY.replace(old, new))
    assert message in refusal("run", tmp_path / "study.toml", "--plan")


def test_the_defaults_are_the_world_s_own(tmp_path):
    (file := tmp_path / "s.toml").write_text("world.name = 'bullet'\naudits.a.banks.b = 9")
    ours, paper = load_study(str(file)), load_study("bullet-paper")
    assert (ours.banks.training, ours.ridge_alpha) == (5000, paper.ridge_alpha)


def test_bank_build_takes_a_regime_and_any_worker_count(tmp_path):
    build = ["bank", "build", "--states", 25, "--first-seed", 7, "--encode", "none"]
    build += ["--horizon", 50, "--speed", 1.5, "--walls", 0, "--out", tmp_path / "bank", "--env"]
    done = run_command(*build, "bullet", "--shard-size", 4, "--workers", 3)
    spec = physics_spec(world=Bullet(horizon=50, speed=1.5, walls=0))
    expected = build_without_ray(tmp_path / "plain", spec)
    assert Bank(tmp_path / "bank").content_digest == expected.content_digest
    assert all(line.startswith("Bank: ") for line in done.stderr.splitlines())
    assert "its world.walls is 0, not 1" in refusal(*build, "bullet", "--walls", 1)
    assert "unknown key 'horizon'" in refusal(*build, "pusht")


@pytest.mark.usefixtures("without_ray")
def test_without_pybullet_there_is_a_hint_and_results_still_open(bullet, tmp_path, monkeypatch):
    monkeypatch.setattr(world_module, "find_spec", lambda _: None)
    for command in (["bank", "build", "--env", "bullet", "--states", 5], ["run", "bullet-dry"]):
        (line,) = refusal(*command, "--out", tmp_path / "new").splitlines()
        assert line.endswith("pip install '.[bullet]'")
    assert invoke("replay", bullet.folder).exit_code == 0
