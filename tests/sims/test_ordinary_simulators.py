"""Simulators with narrow seeds, and those that draw from global generators."""

import random

import numpy as np
import pytest

import raycascade
from raycascade.sims.checker import replay_differences
from tests import examples as examples
from tests.examples import small_bank

LARGE_SEED = 2**61 + 2**32 + 2**31 + 5
FEW = "random,count=3,length=2"
# ruff: noqa: NPY002


class OwnRandomState(examples.Puck):
    def reset(self, seed):
        self.place(np.random.RandomState(seed).uniform(-1, 1, 4))


class SeedsNumPy(examples.Puck):
    def reset(self, seed):
        np.random.seed(seed)
        self.place(np.random.uniform(-1, 1, 4))


class Signed(OwnRandomState):
    def reset(self, seed):
        super().reset(np.int32(seed))


@pytest.mark.parametrize(
    ("env", "first"), [(OwnRandomState, 2**31 + 5), (SeedsNumPy, 2**31 + 5), (Signed, 5)]
)
def test_a_simulator_with_narrow_seeds_gets_their_lowest_bits(tmp_path, env, first):
    bank = small_bank(tmp_path / "bank", env, 4, LARGE_SEED, candidates=FEW)
    expected = [np.random.RandomState(first + row).uniform(-1, 1, 4) for row in range(4)]
    assert np.array_equal(bank.read()["state"], expected)
    assert len(raycascade.check(env, states=2, first_seed=LARGE_SEED)) == 10


def test_other_simulators_get_whole_seeds(tmp_path):
    bank = small_bank(tmp_path, examples.Puck, 1, LARGE_SEED)
    expected = np.random.default_rng(LARGE_SEED).uniform(-1, 1, 2)
    assert np.array_equal(bank.read()["state"][0, :2], expected)


def draw_torch():
    import torch

    return torch.rand(()).item()


DRAWS = {"numpy": np.random.random, "random": random.random, "torch": draw_torch}


class Windy(examples.Restoring):
    """It seeds nothing, and draws when it is made, reset and stepped."""

    def __init__(self, library):
        self.draw = DRAWS[library]
        self.gain = self.draw()

    def reset(self, seed):
        self.place(np.array([self.draw(), self.draw(), 0, 0]))

    def step(self, action):
        super().step(self.gain * action + self.draw())


@pytest.mark.parametrize("library", DRAWS)
def test_global_generators_are_seeded_for_each_episode(tmp_path, library):
    env = f"{__name__}:Windy,library={library}"
    bank = small_bank(tmp_path / "a", env, 12, LARGE_SEED, starts="mid-episode,steps=2")
    later = small_bank(tmp_path / "b", env, 5, LARGE_SEED + 7, starts="mid-episode,steps=2")
    rows = bank.read()
    assert len(np.unique(rows["state"][:, 0])) == 12
    assert np.array_equal(rows["outcomes"][7:], later.read()["outcomes"])
    assert replay_differences(bank.manifest.world, rows) == []
    assert len(raycascade.check(env, states=2)) == 10


def test_the_caller_s_generators_are_left_as_they_were(tmp_path):
    np.random.seed(3)
    small_bank(tmp_path, f"{__name__}:Windy,library=numpy", 2)
    assert np.random.random() == np.random.RandomState(3).random()


def test_a_placed_episode_is_seeded_by_its_state(tmp_path):
    np.savez(file := tmp_path / "s.npz", starts=np.eye(4))
    bank = small_bank(tmp_path / "bank", f"{__name__}:Windy,library=numpy", 4, starts=file)
    assert replay_differences(bank.manifest.world, bank.read()) == []


def shared_draws(state, rng):
    return np.random.uniform(-1, 1, (3, 2, 2))


def test_a_candidate_function_may_draw_from_a_global_generator(tmp_path):
    bank = small_bank(tmp_path, examples.Puck, 6, candidates=shared_draws)
    rows = bank.read()
    assert len(np.unique(rows["actions"])) == rows["actions"].size
    assert replay_differences(bank.manifest.world, rows) == []
