"""Parity with the installed gym-pusht."""

import platform

import numpy as np
import psutil
import pytest
from gym_pusht.envs import PushTEnv

from raycascade.sims.requests import make_world
from raycascade.sims.scenario import draw
from raycascade.worlds.pusht import physics
from raycascade.worlds.pusht.view import crop as crop_into
from raycascade.worlds.pusht.world import PushT

WORLD = PushT()
NO_TARGETS = np.empty((0, 2))


class Unrewarded(PushTEnv):
    """gym-pusht spends much of a step on its reward, which no state or frame depends on."""

    def _get_coverage(self):
        return 0.0


def crop(frame, centre, side):
    view = np.empty((side, side, 3), np.uint8)
    crop_into(frame, np.array(centre, float), view)
    return view


def gym_state(env):
    return np.array([*env.agent.position, *env.block.position, env.block.angle])


def touching(env):
    """The kinds of shape in contact with the block: 'Circle' (the pusher) or 'Segment' (a wall)."""
    kinds = set()
    env.block.each_arbiter(lambda arbiter: kinds.add(type(arbiter.shapes[1]).__name__))
    return kinds


@pytest.mark.slow
def test_states_and_outcomes_equal_gym_pusht_bit_for_bit():
    seeds = np.r_[np.arange(800), 2**62 - 100 + np.arange(200)]
    simulator, env = WORLD.simulator(), Unrewarded()
    starts = simulator.checkpoint(seeds)
    actions = simulator.world.own_candidates(starts.states)
    outcomes = simulator.rollout(starts, actions)
    overlapping, at_wall = set(), set()
    for i, seed in enumerate(seeds.tolist()):
        for candidate, offset in enumerate([(0, 0), (80, 0), (-80, 0), (0, 80), (0, -80)]):
            env.reset(seed=seed)
            assert gym_state(env).tobytes() == starts.states[i].tobytes(), seed
            if "Circle" in touching(env):
                overlapping.add(seed)
            target = np.clip(gym_state(env)[2:4] + offset, 5, 507)
            assert target.tobytes() == actions[i, candidate].tobytes()
            for _ in range(30):
                env.step(target)
                if "Segment" in touching(env):
                    at_wall.add(seed)
            assert gym_state(env).tobytes() == outcomes[i, candidate].tobytes(), (seed, candidate)
    assert len(overlapping) >= 30
    assert len(at_wall) >= 100


def test_changing_targets_equal_gym_pusht():
    simulator, env = PushT(hold=3).simulator(), Unrewarded()
    starts = simulator.checkpoint(np.arange(150))
    actions = np.random.default_rng(0).uniform(0, 512, (150, 1, 8, 2))
    outcomes = simulator.rollout(starts, actions)
    for seed in range(150):
        env.reset(seed=seed)
        for target in np.repeat(actions[seed, 0], 3, axis=0):
            env.step(target)
        assert gym_state(env).tobytes() == outcomes[seed, 0].tobytes(), seed


@pytest.mark.slow
def test_frames_equal_gym_pusht_pixel_for_pixel():
    simulator = WORLD.simulator()
    starts = simulator.checkpoint(np.arange(200))
    actions = simulator.world.own_candidates(starts.states)
    env = Unrewarded(obs_type="pixels", observation_width=512, observation_height=512)
    contacts = []
    for seed, checkpoint in enumerate(starts.checkpoints):
        for targets in (NO_TARGETS, *actions[seed]):
            env.obs_type = "state"
            env.reset(seed=seed)
            for target in np.repeat(targets, 30, axis=0):
                env.step(target)
            env.obs_type = "pixels"
            assert np.array_equal(simulator.frame(checkpoint, targets), env.get_obs()), seed
            contacts.extend(touching(env))
    assert contacts.count("Circle") > 100
    assert contacts.count("Segment") > 20


@pytest.mark.parametrize("centre", [(256, 256), (20.4, 499.6), (470, 100), (-8, 530)])
def test_crop_repeats_the_edge(centre):
    frame = np.random.default_rng(0).integers(0, 256, (512, 512, 3), np.uint8)
    padded = np.pad(frame, ((200, 200), (200, 200), (0, 0)), mode="edge")
    x, y = (round(value) + 40 for value in centre)
    assert np.array_equal(crop(frame, centre, 320), padded[y : y + 320, x : x + 320])


def test_future_views_are_centred_on_the_starting_block():
    simulator = WORLD.simulator()
    starts = simulator.checkpoint(np.array([3]))
    actions = simulator.world.own_candidates(starts.states)
    assert np.abs(simulator.rollout(starts, actions)[0, 0, 2:4] - starts.states[0, 2:4]).max() > 5
    view = simulator.observe(starts, actions)[0, 0]
    frame = simulator.frame(starts.checkpoints[0], actions[0, 0])
    assert np.array_equal(view, crop(frame, starts.states[0, 2:4], 320))


def test_resets_leak_no_memory():
    simulator = WORLD.simulator()
    starts = simulator.checkpoint(np.arange(1000))
    no_actions = np.empty((1000, 100, 0, 2))
    simulator.rollout(starts, no_actions)
    before = psutil.Process().memory_info().rss
    simulator.rollout(starts, no_actions)
    assert psutil.Process().memory_info().rss - before < 10e6  # One leaked body a reset: 22 MB.


def test_misshapen_actions_are_refused():
    simulator = WORLD.simulator()
    with pytest.raises(ValueError, match=r"\(2, candidates, length, 2\), got \(3, 5, 1, 2\)"):
        simulator.rollout(simulator.checkpoint(np.arange(2)), np.zeros((3, 5, 1, 2)))


def test_consequences_wrap_the_angle():
    states = np.array([[0, 0, 100, 200, 3.0]])
    outcomes = np.array([[[9, 9, 228, 136, 3.0 + 1.5 * np.pi]]])
    assert WORLD.consequences(states, outcomes)[0, 0] == pytest.approx([0.25, -0.125, -0.5])


def test_action_inputs_are_relative_to_the_pusher():
    inputs = WORLD.action_inputs(np.array([[100.0, 200, 0, 0, 0]]), np.array([[[[356.0, 72]]]]))
    assert inputs.tolist() == [[[0.5, -0.25]]]


def test_the_39_tasks():
    tasks = WORLD.tasks()
    assert tasks.features.shape == (39, 22)
    assert len(np.unique(tasks.features, axis=0)) == 39
    task = tasks.names.index("(0.08, 0, 0.15) orientation")
    consequence = np.array([[[0.18, 0.2, 0.05]]])
    expected = np.sqrt((0.25 * 0.01 + 0.25 * 0.04 + 2 * 0.01) / 2.5)
    assert tasks.losses(consequence)[0, task, 0] == pytest.approx(expected)
    assert tasks.only(task).losses(consequence) == tasks.losses(consequence)[0, task]
    assert tasks.groups[task] == "orientation"


@pytest.mark.parametrize("env", ["pusht", "pusht-contact", "pusht-loop"])
def test_the_quick_solver_gives_pymunk_s_bits(env):
    if not physics.quick_is_exact():
        assert platform.machine() != "x86_64"
        pytest.skip("pymunk was built with fused multiply-adds")
    world, _ = make_world(env, {}, "test")
    quick, own = world.simulator(), world.replaying_simulator()
    assert quick._control != own._control
    starts, rows = draw(world, own, {"seed": np.arange(5000 // world.candidate_count)})
    outcomes = own.rollout(starts, rows["actions"])
    assert (outcomes[..., 2:] != starts.states[:, None, 2:]).any(axis=2).mean() > 0.3
    assert quick.rollout(starts, rows["actions"]).tobytes() == outcomes.tobytes()
