"""Queries out, predictions back, the baselines and the overlap check. None of it needs Ray."""

import numpy as np
import pytest

import raycascade
from raycascade import RaycascadeError
from raycascade.evaluation import export
from tests import examples as examples
from tests.examples import small_bank
from tests.support import invoke, refusal

pytestmark = pytest.mark.usefixtures("without_ray")


@pytest.fixture(scope="module")
def bank(tmp_path_factory):
    return small_bank(tmp_path_factory.mktemp("contact"), "pusht-contact", 24, 2**61)


@pytest.fixture(scope="module")
def answers(bank, tmp_path_factory):
    """A perfect model's, in reverse order."""
    bank.export(file := tmp_path_factory.mktemp("out") / "queries.npz", size=0)
    queries, true = np.load(file), bank.to_numpy()["consequences"]
    return {"digest": queries["digest"], "seed": queries["seed"][::-1], "consequences": true[::-1]}


def brought(bank, folder, arrays, **options):
    np.savez(folder / "mine.npz", **{name: a for name, a in arrays.items() if a is not None})
    return raycascade.evaluate(bank, [folder / "mine.npz"], draws=100, **options)


def test_exported_queries_are_those_that_a_model_gets_and_hold_no_outcome(bank, tmp_path):
    options = "--size", 32, "--past", 2, "--every", 5, "--out", tmp_path / "q.npz"
    assert invoke("bank", "export", bank.folder, *options).exit_code == 0
    queries, query = dict(np.load(tmp_path / "q.npz")), bank.query(24)
    seen = ["frames", "agent_position", "agent_velocity"]
    assert set(queries) == {
        *(
            "digest",
            "convention",
            "task_names",
            "task_parameters",
            "seed",
            "actions",
            "past_actions",
        ),
        *(when + name for when in ("", "past_", "goal_") for name in seen),
    }
    assert np.array_equal(queries["past_frames"], query.past_frames(2, 5, 32))
    assert np.array_equal(queries["goal_frames"], query.goal.frames(32))
    assert np.array_equal(queries["actions"], query.actions)
    assert "exists" in refusal("bank", "export", bank.folder, *options)


def test_a_training_export_has_futures_and_resumes(bank, tmp_path, monkeypatch):
    monkeypatch.setattr(export, "PART_BYTES", 100_000)
    bank.export(tmp_path, size=8, every=25, outcomes=True)
    first, *kept = parts = sorted(tmp_path.glob("*.npz"))
    first.unlink()
    times = [path.stat().st_mtime_ns for path in kept]
    bank.export(tmp_path, size=8, every=25, outcomes=True)
    assert len(kept) > 2
    assert times == [path.stat().st_mtime_ns for path in kept]
    futures = np.concatenate([np.load(path)["future_state"][:, :, -1] for path in parts])
    assert np.array_equal(futures, bank.read()["outcomes"])
    assert np.load(first)["future_frames"].shape[1:] == (16, 1, 8, 8, 3)
    with pytest.raises(RaycascadeError, match="other files than this export"):
        bank.export(tmp_path, size=8)


def test_predictions_in_any_order_and_number_of_files(bank, answers, tmp_path):
    for name, part in {"a": slice(10), "b": slice(10, None)}.items():
        halves = {key: values[part] if values.ndim else values for key, values in answers.items()}
        np.savez_compressed(tmp_path / f"{name}.npz", **halves, latency_ms=3.5)
    model = raycascade.evaluate(bank, [f"far={tmp_path},method=m"], draws=100)["models"]["far"]
    assert (model["regret"], model["latency_ms"], model["method"]) == (0, 3.5, "m")


def test_one_cost_serves_every_task_but_costs_per_task_need_the_same_tasks(bank, answers, tmp_path):
    rows = bank.to_numpy()
    losses = bank.tasks().at(rows).losses(rows["consequences"])[::-1]
    block = answers | {"consequences": None, "costs": losses[:, 0], "true_futures": losses}
    result = brought(bank, tmp_path, block)
    groups = result["models"]["mine"]["groups"]
    assert groups["block"]["estimate"] == result["true_futures"]["mine"]["regret"] == 0
    assert groups["block_pusher"]["estimate"] > 0
    others = [{"name": name, "target": "goal"} for name in ("block", "block_pusher")]
    with pytest.raises(RaycascadeError, match="costs for other tasks"):
        brought(bank, tmp_path, block, tasks=others)
    assert brought(bank, tmp_path, answers, tasks=others)["models"]["mine"]["regret"] == 0


@pytest.mark.parametrize(
    "settings", [{"candidates": "random,scale=0.19"}, {"goals": False}, {"starts": "reset"}]
)
def test_predictions_for_other_queries_on_the_same_seeds_are_refused(answers, tmp_path, settings):
    other = small_bank(tmp_path / "other", "pusht-contact", 24, 2**61, **settings)
    with pytest.raises(RaycascadeError, match="answers other starts, candidates or goals"):
        brought(other, tmp_path, answers)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda a: {"digest": None}, "needs the queries' 'digest'"),
        (lambda a: {"seed": a["seed"].astype(float)}, "own int64 array"),
        (lambda a: {"seed": a["seed"] + 1}, "1 seeds are not in the bank"),
        (lambda a: {"seed": a["seed"][[0, *range(23)]]}, "1 seeds are there twice"),
        (lambda a: {name: a[name][1:] for name in ("seed", "consequences")}, "1 seeds are missing"),
        (lambda a: {"consequences": a["consequences"][..., :3]}, r"= \(24, 16, 5\), not float64"),
        (lambda a: {"consequences": a["consequences"] * np.nan}, f"infinity for seed {2**61 + 23}"),
    ],
)
def test_faulty_predictions(bank, answers, tmp_path, change, message):
    with pytest.raises(RaycascadeError, match=message):
        brought(bank, tmp_path, answers | change(answers))


def baselines_on(bank, folder, **options):
    bank.export(folder / "q.npz", size=0)
    queries = dict(np.load(folder / "q.npz"))
    return brought(bank, folder, queries | {"costs": queries["actions"][:, :, 0, 0]}, **options)


def test_ties_count_as_hits_and_are_reported(tmp_path):
    bank = small_bank(tmp_path / "b", "pusht-contact", 60, starts="reset", goals=False)
    still = (np.ptp(bank.to_numpy()["consequences"], axis=1) == 0).all(axis=1).mean()
    result = baselines_on(bank, tmp_path)
    assert 0.1 < still == result["tied_share"] < result["baselines"]["random"]["top1"]


def test_actions_only_learns_nothing_from_the_state_that_it_predicts(tmp_path):
    def noise(consequences, start, goal):
        return np.sin(1e7 * consequences[..., 0])

    bank = small_bank(tmp_path / "b", examples.Puck, 60, candidates="random,count=2,length=30")
    baselines = baselines_on(bank, tmp_path, tasks=[noise])["baselines"]
    assert baselines["actions_only"]["regret"] > 0.6 * baselines["random"]["regret"]


def test_overlap_with_a_training_bank_is_refused(bank, answers, tmp_path):
    rows = bank.read()
    np.savez(tmp_path / "seeds.npz", seeds=[5, 2**61 + 3])
    np.savez(tmp_path / "starts.npz", starts=rows["state"][4:7].astype(np.float32))
    shared = {
        "2 of the 24": small_bank(tmp_path / "a", "pusht", 5, 2**61 + 22),
        "1 of the 24": small_bank(tmp_path / "b", "pusht", 2, starts=tmp_path / "seeds.npz"),
        "3 of the 24": small_bank(tmp_path / "c", "pusht", 3, starts=tmp_path / "starts.npz"),
    }
    for message, training in shared.items():
        with pytest.raises(RaycascadeError, match=f"{message} states .* also in the training bank"):
            brought(bank, tmp_path, answers, trained_on=training)
    apart = small_bank(tmp_path / "d", "pusht", 5, 2**61 + 24)
    result = brought(bank, tmp_path, answers, trained_on=[apart.folder])
    assert result["trained_on"] == [apart.manifest.outcome_digest]
