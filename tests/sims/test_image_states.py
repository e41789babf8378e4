"""A simulator whose state is a screen of Atari's size."""

import tracemalloc

import numpy as np
import pytest

import raycascade
from tests.examples import small_bank

FEW = "random,count=3,length=2"


class Screen:
    """A bar of 8 of its 160 columns, which an action moves by 4."""

    action_low, action_high, discrete = [-1], [1], True

    def reset(self, seed):
        self.x = np.random.default_rng(seed).integers(20, 130)

    def step(self, action):
        self.x += 4 * int(action[0])

    def state(self):
        image = np.zeros((210, 160, 3), np.uint8)
        image[:, self.x : self.x + 8] = 255
        return image


@pytest.mark.usefixtures("without_ray")
@pytest.mark.slow
def test_a_bank_of_screens_is_small_and_is_exported_and_evaluated_shard_by_shard(tmp_path):
    bank = small_bank(tmp_path / "bank", Screen, 40, shard_size=2, candidates=FEW)
    outcome_bytes = 40 * 3 * 210 * 160 * 3 * 8
    assert sum(file.stat().st_size for file in bank.folder.rglob("*.parquet")) < outcome_bytes / 50
    bank.export(tmp_path / "queries.npz")
    with np.load(tmp_path / "queries.npz") as asked:
        assert asked["state"].reshape(40, 210, 160, 3).sum(axis=(1, 2, 3)).max() == 210 * 24 * 255
        answer = {"digest": asked["digest"], "seed": asked["seed"]}
    rows = bank.read(["actions", "goal_actions"])
    columns_off = 4 * abs((rows["actions"] - rows["goal_actions"][:, None]).sum(axis=(2, 3)))
    losses = 255 * np.sqrt(2 * np.minimum(columns_off, 8) / 160)
    np.savez(tmp_path / "first.npz", costs=np.zeros((40, 3)), **answer)
    tracemalloc.start()
    result = raycascade.evaluate(bank, [tmp_path / "first.npz"], draws=1000)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    expected = (losses[:, 0] - losses.min(axis=1)).mean()
    assert result["models"]["first"]["regret"] == pytest.approx(expected)
    assert peak < outcome_bytes
