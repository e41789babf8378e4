"""The served cascade against the audit of the same run."""

import subprocess
import sys
from unittest.mock import Mock

import numpy as np
import pytest

import raycascade
from raycascade import Cascade, RaycascadeError
from raycascade.models.query import observations_of
from raycascade.sims.world import regime_of
from raycascade.studies.cascade.routing.ledger import predicted_losses
from raycascade.studies.cascade.run import CascadeRun
from raycascade.worlds.pusht.world import PushT
from tests.support import FIXTURES, invoke, read, refusal, succeeds

pytestmark = pytest.mark.shared_ray

BETTER = """
pairs = [1]
latent_size = 8
router_input = "general"
escalation_limit = 0.3
time_whole = true
banks = { training = 150, physics = 3000, router = 40, validation = 40 }
medium = { kind = "pose", view = "pixels", hidden = [16], epochs = 1 }
full = { kind = "pose", hidden = [64, 64], epochs = 15, batch_size = 128 }
router = { hidden = [16], epochs = 10, batch_size = 64 }
timing = { warmups = 5, rounds = 2, repeats = 20, queries = 10 }
audits.first = { banks = { only = 40 }, draws = 1000, random_policies = 20 }
"""


@pytest.fixture(scope="module")
def better(tmp_path_factory):
    home = tmp_path_factory.mktemp("better")
    (home / "study.toml").write_text(BETTER)
    succeeds("run", home / "study.toml", "--out", home / "run", "--workers", 1)
    return home / "run"


def audited(folder, pair=0):
    """The first audit's bank, and each policy's picks and escalations as (states, tasks)."""
    run = CascadeRun(folder)
    event = next(iter(run.current_audits().values()))
    seal, (name, scores) = run.seal(event.seal), next(iter(run.scores(event).items()))
    masks = run.store.arrays(run.artifact(event, f"decisions-{name}"))
    medium, full = (
        predicted_losses(seal.protocol.task_set, scores, model)[:, pair].argmin(axis=-1)
        for model in ("medium", "full")
    )
    expected = {"medium": (medium, medium < 0), "full": (full, full >= 0)}
    for policy in seal.protocol.networks:
        if policy == "rescored_medium":
            expected[policy] = scores[policy][:, pair].argmin(axis=-1), medium < 0
        else:
            escalated = masks[f"{policy}@{seal.protocol.price}"][:, pair]
            expected[policy] = np.where(escalated, full, medium), escalated
    return raycascade.Bank(folder / "audits" / seal.label / "banks" / name), expected


def positions(rows):
    return {"centre": rows["state"][:, 2:4], "pusher": rows["state"][:, :2]}


@pytest.mark.usefixtures("without_ray")
@pytest.mark.parametrize(("pair", "seed"), [(0, 1), (1, 2)])
def test_every_decision_equals_the_audit_s_singly_and_in_a_batch(finished, pair, seed):
    bank, expected = audited(finished.folder, pair)
    cascade, rows = Cascade.load(finished.folder, pair=seed), bank.read()
    given = positions(rows) | {"features": rows["features"]}
    assert 0 < sum(expected[policy][1].mean() for policy in ("router", "image_control")) < 2
    states, tasks = np.indices((len(bank), 39)).reshape(2, -1)
    for policy, (picks, escalated) in expected.items():
        batch = cascade.decide(tasks, policy=policy, **{k: v[states] for k, v in given.items()})
        assert np.array_equal(batch.candidate, picks.ravel())
        assert np.array_equal(batch.escalated, escalated.ravel())
        for state, task in zip(states[::7], tasks[::7], strict=True):
            one = cascade.decide(task, policy=policy, **{k: v[state] for k, v in given.items()})
            assert (one.candidate, one.escalated) == (picks[state, task], escalated[state, task])
            assert np.array_equal(one.action, rows["actions"][state, one.candidate])


@pytest.mark.parametrize("fixture", ["format-1", "format-1-bullet"])
def test_every_task_is_decided_from_one_prediction(fixture):
    bank, expected = audited(run := FIXTURES / fixture / "run")
    world = bank.manifest.world
    for policy, (picks, _) in expected.items():
        cascade = Cascade.load(run, policy=policy, regime=regime_of(world))
        models = cascade.models = {name: Mock(wraps=each) for name, each in cascade.models.items()}
        query = bank.query(len(bank))
        served = cascade.score(query, cascade.tasks).argmin(axis=2)
        assert np.array_equal(served, picks)
        assert max(model.predict.call_count for model in models.values()) == 1


def test_frames_give_the_same_decisions_and_a_pixel_medium_skips_the_encoder(better, weights):
    bank, expected = audited(better)
    cascade, encoded = Cascade.load(better, weights=weights.path), []
    encoder = cascade.reader.encoder
    cascade.reader.encoder = lambda views: encoded.append(len(views)) or encoder(views)
    picks, escalated = expected["router"]
    tasks = np.arange(len(bank)) % 39
    served = cascade.decide(tasks, frame=bank.query(len(bank)).frames(), **positions(bank.read()))
    assert np.array_equal(served.candidate, picks[range(len(bank)), tasks])
    assert 0 < sum(encoded) == escalated[range(len(bank)), tasks].sum() < len(bank)


def test_serving_features_needs_neither_ray_nor_torch(finished):
    script = (
        "import sys, numpy, raycascade\n"
        "cascade = raycascade.Cascade.load(sys.argv[1], policy='recommended')\n"
        "cascade.decide(0, features=numpy.zeros((16, 384)), centre=(200, 200), pusher=(9, 9))\n"
        "assert not {'ray', 'torch'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script, finished.folder], check=True)


@pytest.mark.parametrize("fixture", ["format-1", "format-1-bullet"])
def test_a_released_run_is_served(fixture):
    bank, expected = audited(run := FIXTURES / fixture / "run")
    world, rows = bank.manifest.world, bank.read()
    regime = {name: getattr(world, name) for name in world.traits.regime}
    cascade, given = (
        Cascade.load(run, regime=regime),
        positions(rows) if world.traits.known_points else {},
    )
    served = [
        cascade.decide(name, features=rows["features"], **given) for name in cascade.tasks.names
    ]
    assert np.array_equal(np.transpose([each.candidate for each in served]), expected["router"][0])


def test_new_tasks_need_the_general_router_or_a_fixed_model(better, finished):
    bank, expected = audited(better)
    rows, tasks = bank.read(), PushT().tasks()
    given = positions(rows) | {
        "features": rows["features"],
        "frame": bank.query(len(bank)).frames(),
    }
    same = {"target": tasks.targets[4].tolist(), "weights": tasks.shares[4].tolist()}
    assert np.array_equal(
        Cascade.load(better).decide(same, **given).candidate, expected["router"][0][:, 4]
    )
    with pytest.raises(RaycascadeError, match="knows only its sealed tasks"):
        Cascade.load(finished.folder).decide(same, **given)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"latents": None}, "Give a frame, features or latents"),
        ({"latents": np.zeros(9)}, r"latents are \(8,\), not \(9,\)"),
        ({"latents": np.full(8, np.nan)}, "NaN"),
        ({"latents": np.zeros((3, 8))}, "each query's centre and pusher"),
        ({"pusher": None}, "each query's centre and pusher"),
        ({"centre": (np.nan, 0)}, "NaN"),
        ({"centre": (np.inf, 0)}, "NaN or infinite"),
        ({"task": 39}, "a number below 39"),
        ({"task": -1}, "a number below 39"),
        ({"policy": "clairvoyant"}, "The policies are medium, full, router"),
        ({"actions": np.zeros((5, 1, 2))}, "only its world's own candidates"),
        ({"latents": None, "features": np.zeros((384, 16))}, r"are \(16, 384\)"),
        (
            {"latents": np.zeros((3, 8)), "centre": np.ones((2, 3)), "pusher": np.ones((3, 2))},
            "x and y",
        ),
        ({"latents": None, "frame": np.zeros((96, 96, 3), np.uint8)}, "512 pixels a side"),
        ({"latents": None, "frame": np.zeros((512, 512, 3))}, "in uint8"),
        ({"latents": np.zeros((3, 8)), "state": np.ones(5)}, "one row for each query"),
        ({"center": (1, 2)}, "takes no 'center'"),
    ],
)
def test_bad_queries(finished, change, message):
    query = {"task": 0, "latents": np.zeros(8), "centre": (200, 200), "pusher": (9, 9)}
    with pytest.raises(RaycascadeError, match=message):
        Cascade.load(finished.folder).decide(**query | change)


def test_the_report_has_whole_times_a_recommendation_and_an_actions_only_row(better):
    audit = read(better / "report.json")["audits"]["first"]
    policies, chosen, times = audit["policies"], audit["recommended"], audit["served"]["policies"]
    assert policies["full"]["regret"] < audit["actions_only"]["regret"]["estimate"]
    assert (chosen["policy"], chosen["cost"]) == ("full", policies["full"]["cost"])
    assert "This single model beats the cascade" in (better / "report.html").read_text()
    assert (
        times["router"]["costs"]["0.05"]
        == policies["router"]["regret"] + 0.05 * times["router"]["ms"]
    )
    assert {name for name in times if "with_encoder_ms" in times[name]} == {
        "medium",
        "full",
        "router",
    }
    assert invoke("replay", better).exit_code == 0
    banks = {read(path)["encode"] for path in better.glob("banks/*/manifest.json")}
    assert banks == {"current", "none"}


def test_a_packaged_predictor_is_a_model_like_the_user_s(finished):
    bank, _ = audited(finished.folder)
    full = Cascade.load(finished.folder).models["full"]
    specs = {"object": full, "run": f"{finished.folder},policy=full"}
    models = raycascade.evaluate(bank, specs, draws=200)["models"]
    assert models["object"]["inputs"] == ["action_inputs", "features"]
    assert models["object"]["regret"] == models["run"]["regret"]


def test_a_query_must_be_of_the_sealed_world_encoder_and_tasks():
    bank, _ = audited(run := FIXTURES / "format-1-bullet" / "run")
    regime, query = regime_of(bank.manifest.world), bank.query(2)
    with pytest.raises(RaycascadeError, match="another world or regime"):
        Cascade.load(run, regime=regime | {"horizon": 7}).decide(0, query=query)
    cascade = Cascade.load(run, regime=regime)
    with pytest.raises(RaycascadeError, match="knows only its sealed tasks"):
        cascade.score(query, bank.tasks([{"name": "new", "target": [0, 0]}]))
    assert cascade.score(query, bank.tasks().only(1)).shape == (2, 1, 5)
    observations_of(query).features_from = bank.manifest.encoder.model_copy(update={"name": "x"})
    with pytest.raises(RaycascadeError, match="another encoder"):
        cascade.decide(0, query=query)


@pytest.mark.usefixtures("without_ray")
def test_two_runs_are_compared_on_one_bank(better, finished):
    bank, _ = audited(better)
    specs = [f"best={better}", f"paper={finished.folder},policy=router,pair=2"]
    models = raycascade.evaluate(bank, specs, draws=200)["models"]
    audit = read(better / "report.json")["audits"]["first"]
    assert models["best"]["regret"] == pytest.approx(audit["recommended"]["regret"])
    assert models["best"]["minus"]["models"]["paper"]["high"] < 0
    (training,) = better.glob("banks/training-*")
    assert "shares seeds" in refusal("eval", training, "--model", better)
    assert "other tasks" in refusal(
        "eval", bank.folder, "--model", better, "--tasks", "tests.examples:speed"
    )
