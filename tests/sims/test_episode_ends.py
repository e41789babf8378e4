"""Starts lie in running episodes, and a candidate stops where its episode does."""

import json
import shutil
from pathlib import Path
from types import SimpleNamespace

import gymnasium
import numpy as np
import pytest

import raycascade
from raycascade import RaycascadeError
from raycascade.sims.checker import replay_differences
from raycascade.sims.requests import make_world
from raycascade.sims.scenario import draw
from tests.examples import small_bank
from tests.support import as_new_user, invoke

LAST_STEP = 12
FIXTURE = Path(__file__).parents[1] / "fixtures" / "format-1-own"


class Clock:
    """A state is a place and the number of steps. It goes on after its last, and says nothing."""

    action_low, action_high = [-1], [1]

    def reset(self, seed):
        self.place([np.random.default_rng(seed).uniform(-1, 1), 0])

    def place(self, state):
        self.x, self.steps = state

    def step(self, action):
        self.x, self.steps = self.x + action[0], self.steps + 1
        return self.report(self.steps >= LAST_STEP)

    def report(self, is_over):
        return None

    def state(self):
        return self.x, self.steps


class SetsDone(Clock):
    def report(self, is_over):
        self.done = is_over


class SetsDoneToOne(Clock):
    def report(self, is_over):
        self.done = np.array(int(is_over))


class ReturnsItsState(Clock):
    def report(self, is_over):
        return self.state()

    def state(self):
        return self.x, self.steps, bool(self.steps >= LAST_STEP)


def test_a_truth_value_in_a_returned_state_ends_nothing(tmp_path):
    rows = small_bank(tmp_path, ReturnsItsState, 4, **CROSSING).to_numpy()
    assert (rows["outcomes"][..., 1] == 18).all()


class HasDoneMethod(Clock):
    def done(self):
        return self.steps >= LAST_STEP


class Saving(HasDoneMethod):
    def save(self):
        return self.state()

    def restore(self, saved):
        self.place(saved)


class LikeGymnasium(Clock):
    def report(self, is_over):
        return self.state(), 0.0, False, is_over, {}


class LikeGym(Clock):
    def report(self, is_over):
        return self.state(), 0.0, int(is_over), {}


class LikeATriple(Clock):
    def report(self, is_over):
        return self.state(), 0.0, is_over


class LikeDmEnv(Clock):
    def report(self, is_over):
        return SimpleNamespace(step_type=1 + is_over, last=lambda: is_over)


class RestartsAtOnce(Clock):
    def report(self, is_over):
        if is_over:
            self.reset(0)


class RestartsAndSaysSo(Clock):
    def report(self, is_over):
        if not is_over:
            return self.state(), 0.0, False, False, {}
        final, self.steps = self.state(), 0
        return self.state(), 0.0, False, True, {"final_obs": final}


class ReplaysEveryStep(Clock):
    def reset(self, seed):
        super().reset(seed)
        self.seed, self.taken = seed, []

    def step(self, action):
        taken = [*self.taken, action]
        self.reset(self.seed)
        for each in taken:
            super().step(each)
        self.taken = taken


class Freezes(Clock):
    def step(self, action):
        if abs(self.x) < 2:
            super().step(action)


class RestartingEnv(gymnasium.Env):
    """It truncates, and begins anew at its next step."""

    action_space = gymnasium.spaces.Box(-1, 1, (1,))
    observation_space = gymnasium.spaces.Box(-99, 99, (2,), float)

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.now = np.array([self.np_random.uniform(), 0])
        return self.now, {}

    def step(self, action):
        if self.now[1] == LAST_STEP:
            return self.reset()[0], 0, False, False, {}
        self.now = np.add(self.now, (action[0], 1))
        return self.now, 0, False, self.now[1] == LAST_STEP, {}


gymnasium.register("Restarting-v0", RestartingEnv)
CROSSING = {"starts": "mid-episode,steps=8", "candidates": "random,count=3,length=10"}


@pytest.mark.parametrize(
    "env",
    [
        *(SetsDone, SetsDoneToOne, HasDoneMethod, Saving),
        *(LikeGymnasium, LikeGym, LikeATriple, LikeDmEnv, "gym:Restarting-v0"),
    ],
)
def test_a_candidate_and_a_goal_stop_at_the_last_step(tmp_path, env):
    rows = small_bank(tmp_path, env, 4, **CROSSING).to_numpy()
    moved = rows["actions"][:, :, : LAST_STEP - 8, 0].sum(axis=2)
    assert rows["outcomes"][..., 0] == pytest.approx(rows["state"][:, :1] + moved, abs=1e-6)
    assert (rows["outcomes"][..., 1] == LAST_STEP).all()
    assert (rows["goal"][:, 1] == LAST_STEP).all()


@pytest.mark.parametrize("env", [Clock, ReplaysEveryStep])
def test_an_episode_without_an_end_takes_every_action(tmp_path, env):
    assert (small_bank(tmp_path, env, 4, **CROSSING).to_numpy()["outcomes"][..., 1] == 18).all()


@pytest.mark.parametrize("env", [RestartsAtOnce, RestartsAndSaysSo])
def test_a_step_that_restarts_is_refused_but_shorter_candidates_are_not(tmp_path, env):
    with pytest.raises(RaycascadeError, match="on seed 0, began a new episode within a step"):
        small_bank(tmp_path / "long", env, 4, **CROSSING)
    short = small_bank(tmp_path / "short", env, 4, **CROSSING | {"candidates": "random,length=3"})
    assert (short.to_numpy()["outcomes"][..., 1] == 11).all()
    assert len(raycascade.check(env, candidates="random,length=3")) == 10


@pytest.mark.parametrize(
    ("env", "is_running"),
    [
        ("gym:CartPole-v1", lambda state: (abs(state[:, [0, 2]]) < (2.4, np.radians(12))).all(1)),
        ("gym:FrozenLake-v1", lambda state: ~np.isin(state.argmax(axis=1), (5, 7, 11, 12, 15))),
        (Freezes, lambda state: abs(state[:, 0]) < 2),
    ],
)
def test_a_history_that_ends_its_episode_is_drawn_again(tmp_path, env, is_running):
    settings = {"starts": "mid-episode", "candidates": "random,count=2,length=2"}
    bank = small_bank(tmp_path / "a", env, 30, **settings)
    rows = bank.read()
    assert is_running(rows["state"]).all()
    assert replay_differences(bank.manifest.world, rows) == []
    resharded = small_bank(tmp_path / "b", env, 30, shard_size=7, **settings)
    assert resharded.manifest.outcome_digest == bank.manifest.outcome_digest


@pytest.mark.parametrize("env", [SetsDone, RestartsAtOnce, "gym:Restarting-v0"])
def test_a_history_as_long_as_every_episode_is_refused(tmp_path, env):
    with pytest.raises(RaycascadeError, match=r"over before its start.* Lower `steps`"):
        small_bank(tmp_path, env, 2, starts=f"mid-episode,steps={LAST_STEP}")


@pytest.mark.parametrize(
    ("env", "arrays"),
    [
        (Freezes, {"seeds": [3, 4], "history": np.array([0, 1])[:, None, None] * np.ones((4, 1))}),
        (SetsDone, {"starts": [[0, 0], [0, 10]], "history": np.zeros((2, 2, 1))}),
        (HasDoneMethod, {"starts": [[0, 0], [0, LAST_STEP]]}),
    ],
)
def test_a_finished_start_in_a_file_is_refused(tmp_path, env, arrays):
    np.savez(file := tmp_path / "s.npz", **arrays)
    with pytest.raises(RaycascadeError, match="episode of seed 1 is over before its start"):
        small_bank(tmp_path / "bank", env, 2, starts=file)


def test_the_last_episode_s_done_does_not_end_a_placed_one(tmp_path):
    np.savez(file := tmp_path / "s.npz", starts=[[0, 8], [1, 9]])
    rows = small_bank(tmp_path / "bank", SetsDone, 2, starts=file).to_numpy()
    assert (rows["outcomes"][..., 1] == LAST_STEP).all()


def test_a_world_recorded_without_the_rule_replays_as_it_was_built():
    world, _ = make_world(SetsDone, CROSSING | {"stop_at_episode_end": False}, "a test")
    _, rows = draw(world, world.simulator(), {"seed": np.arange(2)})
    assert "stop_at_episode_end" not in world.model_dump()
    assert (rows["goal"][:, 1] == 18).all()


@pytest.mark.usefixtures("without_ray")
def test_repeating_a_released_build_keeps_its_record(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(FIXTURE, tmp_path / "own"))
    as_new_user(monkeypatch, tmp_path)
    manifest = json.loads(Path("banks/simulator/manifest.json").read_text())
    world = manifest["world"]
    bank = raycascade.build_bank(
        "banks/simulator",
        world["environment"]["target"],
        manifest["states"],
        starts=world.get("starts"),
        candidates=world["candidates"],
    )
    assert bank.manifest.digest == manifest["digest"]
    assert invoke("bank", "verify", bank.folder, "--replay", "all").exit_code == 0
