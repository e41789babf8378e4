"""PushT's closed loop: its episodes, goals and poses."""

import numpy as np
import pytest
from gym_pusht.envs import PushTEnv

from raycascade.episodes.loop import run_episodes
from raycascade.episodes.planner import Planner
from raycascade.episodes.references import Oracle
from raycascade.sims.requests import make_world
from raycascade.sims.scenario import draw
from raycascade.worlds.pusht.loop import has_arrived, pose_errors
from raycascade.worlds.pusht.pose import Paths, poses

WORLD, _ = make_world("pusht-loop", {}, "a test")


def rows_of(seeds):
    return draw(WORLD, WORLD.simulator(), {"seed": np.array(seeds)})


def test_an_episode_is_gym_pusht_s():
    start, row = rows_of([3])
    played = run_episodes(WORLD, start, row, Planner(Oracle(), WORLD.tasks()), 12)
    (states,), (taken,), env = played.states, played.actions, PushTEnv()
    env.reset(seed=3)
    for state, targets in zip(states, [row["history"][0], *taken], strict=True):
        for target in targets.repeat(WORLD.hold, axis=0):
            *_, info = env.step(target)
        assert state.tolist() == [*info["pos_agent"], *info["block_pose"]]


def test_the_success_rule_and_no_goal_is_met_at_the_start():
    goal = np.array([0, 0, 100, 100, 3.1])
    offsets = [(12, 16, 0), (12, 17, 0), (0, 0, 0.34 - 2 * np.pi), (0, 0, 0.36)]
    arrived = has_arrived(goal + np.c_[np.full((4, 2), 99), offsets], goal)
    assert arrived.tolist() == [True, False, True, False]
    _, rows = rows_of(range(100))
    pixels, degrees = pose_errors(rows["state"], rows["goal"])
    assert 60 <= pixels.min() < pixels.max() <= 110
    assert 50 < degrees.max() <= 60


def test_a_pose_model_s_targets_lead_back_to_the_consequences():
    starts, rows = rows_of(range(5))
    true = WORLD.consequences(starts.states, WORLD.simulator().rollout(starts, rows["actions"]))
    known, inputs = poses(starts.states), WORLD.action_inputs(starts.states, rows["actions"])
    back = Paths().consequences(known.astype(np.float32), inputs, Paths().targets(known, true))
    assert back[..., :3] == pytest.approx(true[..., :3], abs=1e-5)
    assert abs(back[..., 3:] - true[..., 3:]).max() < 0.04
