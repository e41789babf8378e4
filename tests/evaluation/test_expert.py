"""The expert's candidate looks like the others, and a bank in which it does not says so."""

import numpy as np
import pytest

import raycascade
from raycascade import RaycascadeError
from raycascade.evaluation.expert_form import distinguishing_measure, expert_warnings
from raycascade.sims.checker import replay_differences
from tests import examples as examples
from tests.examples import small_bank

ROWS = 120


def smooth(rng):
    drift = rng.normal(0, 0.02, (ROWS, 10, 2)).cumsum(axis=1)
    return (rng.normal(0, 0.1, (ROWS, 1, 2)) + drift).clip(-1, 1)


EXPERTS = {
    "smooth": smooth,
    "saturated": lambda rng: rng.choice([-1.0, 1.0], (ROWS, 10, 2)),
    "one-sided": lambda rng: rng.uniform(0, 0.5, (ROWS, 10, 2)),
    "single": lambda rng: rng.normal(0, 0.01, (ROWS, 1, 2)),
}


def bank_with(folder, experts, env=examples.Restoring, arrays=None, **settings):
    arrays = arrays or {"seeds": np.arange(len(experts))}
    np.savez(folder / "s.npz", expert_actions=experts, **arrays)
    starts = folder / "s.npz"
    return small_bank(folder / "bank", env, len(experts), shard_size=50, starts=starts, **settings)


def is_expert(rows):
    return (rows["actions"] == rows["expert_actions"][:, None]).all(axis=(2, 3))


@pytest.mark.parametrize("form", EXPERTS)
def test_by_default_the_others_are_other_rows_experts(tmp_path, form):
    experts = EXPERTS[form](np.random.default_rng(0))
    bank = bank_with(tmp_path, experts)
    rows = bank.read()
    assert rows["actions"].shape[1] == 17
    assert {each.tobytes() for own in rows["actions"] for each in own} == set(map(bytes, experts))
    assert (is_expert(rows).sum(axis=1) == 1).all()
    assert is_expert(rows).mean(axis=0).max() < 0.15
    assert expert_warnings(bank) == []
    assert replay_differences(bank.manifest.world, rows) == []


@pytest.mark.parametrize("form", EXPERTS)
def test_among_random_candidates_every_evaluation_says_that_it_stands_out(tmp_path, form):
    bank = bank_with(tmp_path, EXPERTS[form](np.random.default_rng(0)), candidates="random,count=4")
    bank.export(tmp_path / "queries.npz", size=0)
    with np.load(tmp_path / "queries.npz") as asked:
        answer = {"digest": asked["digest"], "seed": asked["seed"], "costs": np.zeros((ROWS, 5))}
    np.savez(tmp_path / "first.npz", **answer)
    result = raycascade.evaluate(bank, [tmp_path / "first.npz"], draws=1000)
    assert result["limits"][0].startswith("The expert's actions stand out")


def test_whole_pixel_targets_move_with_the_pusher_and_stay_whole(tmp_path):
    rng = np.random.default_rng(0)
    starts = rng.uniform((100, 100, 100, 100, 0), (400, 400, 400, 400, 6), (ROWS, 5))
    experts = (starts[:, None, :2] + rng.normal(0, 5, (ROWS, 3, 2))).round()
    bank = bank_with(tmp_path, experts, "pusht", {"starts": starts})
    rows = bank.read()
    assert np.array_equal(rows["actions"], rows["actions"].round())
    assert abs(rows["actions"] - rows["state"][:, None, None, :2]).max() < 25
    assert is_expert(rows).any(axis=1).all()
    assert expert_warnings(bank) == []


def test_the_others_go_on_from_similar_histories_and_what_is_left_is_told(tmp_path):
    rng = np.random.default_rng(0)
    actions = rng.uniform(-0.8, 0.8, (600, 1, 2)) + rng.normal(0, 0.05, (600, 2, 2))
    arrays = {"seeds": np.arange(600), "history": actions[:, :1]}
    bank = bank_with(tmp_path, actions[:, 1:], arrays=arrays, candidates="recorded,count=3")
    rows = bank.read()
    jumps = np.linalg.norm(rows["actions"][:, :, 0] - rows["history"], axis=2)
    assert jumps.mean() < 0.15  # Two rows at random lie 0.8 apart.
    assert "their jump from the history's last action" in expert_warnings(bank)[0]


def test_few_rows_give_fewer_candidates_and_one_expert_for_all_is_refused(tmp_path):
    experts = smooth(np.random.default_rng(0))[:5]
    with pytest.raises(RaycascadeError, match=r"file of starts has 4\. Lower `count`"):
        bank_with(tmp_path, experts, candidates="recorded,count=5")
    with pytest.raises(RaycascadeError, match="same expert actions"):
        bank_with(tmp_path, experts[[0] * 5])
    assert bank_with(tmp_path, experts).manifest.world.candidate_count == 5


def test_candidates_of_one_kind_raise_no_alarm():
    alike = np.random.default_rng(0).normal(size=(20, 30, 5, 4, 2))
    assert [distinguishing_measure(actions) for actions in alike] == [None] * 20
