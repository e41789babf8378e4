"""The reused world against one that plain pybullet builds anew for every candidate."""

import subprocess
import sys

import numpy as np
import psutil
import pybullet as p
import pytest

from raycascade.sims.checker import replay_differences
from raycascade.worlds.bullet.simulator import draw_placement
from raycascade.worlds.bullet.world import DIRECTIONS, Bullet

TASKS = Bullet().tasks()


def fresh_outcome(client, world, seed, velocity):
    own = {"physicsClientId": client}
    x, y, *flags = draw_placement(seed, world.walls)
    p.resetSimulation(**own)
    p.setGravity(0, 0, -9.81, **own)
    p.setPhysicsEngineParameter(fixedTimeStep=1 / 60, deterministicOverlappingPairs=1, **own)

    def body(mass, position, shape, **size):
        solid = p.createCollisionShape(shape, **size, **own)
        return p.createMultiBody(mass, solid, basePosition=position, **own)

    p.changeDynamics(body(0, (0, 0, 0), p.GEOM_PLANE, radius=1), -1, lateralFriction=1, **own)
    ball = body(1, (x, y, 0.08), p.GEOM_SPHERE, radius=0.08)
    damping = {"linearDamping": 0.04, "angularDamping": 0.04}
    p.changeDynamics(ball, -1, lateralFriction=0.95, restitution=0.05, **damping, **own)
    for dx, dy in DIRECTIONS[np.flatnonzero(flags)]:
        half = (0.04, 0.18, 0.08) if dx else (0.18, 0.04, 0.08)
        body(0, (x + 0.3 * dx, y + 0.3 * dy, 0.08), p.GEOM_BOX, halfExtents=half)
    for step in range(8 + world.horizon):
        if step == 8:
            p.resetBaseVelocity(ball, (*velocity, 0), (0, 0, 0), **own)
        p.stepSimulation(**own)
    return [*p.getBasePositionAndOrientation(ball, **own)[0], *flags]


def simulate(world, seeds):
    simulator = world.simulator()
    starts = simulator.checkpoint(np.array(seeds))
    actions = simulator.world.own_candidates(starts.states)
    rows = {"seed": np.array(seeds), "state": starts.states, "actions": actions}
    return rows | {"outcomes": simulator.rollout(starts, actions)}


@pytest.mark.parametrize(
    ("horizon", "speed", "walls"),
    [(36, 1.2, 2), (96, 1.2, 3), (36, 2.1, 2), (61, 5, 4), (1, 0.01, 0), (200, 0.3, 1)],
)
@pytest.mark.slow
def test_outcomes_equal_a_fresh_world_s_in_any_order(horizon, speed, walls):
    world = Bullet(horizon=horizon, speed=speed, walls=walls)
    # A repeated seed starts where cached contacts are most likely to survive.
    rows, client = simulate(world, [*range(25), 24, 24, 2**62]), p.connect(p.DIRECT)
    expected = [
        [fresh_outcome(client, world, seed, velocity) for (velocity,) in actions]
        for seed, actions in zip(rows["seed"].tolist(), rows["actions"], strict=True)
    ]
    p.disconnect(client)
    assert np.array_equal(rows["outcomes"], expected)
    assert replay_differences(world, rows) == []
    assert (rows["state"][:, 3:].sum(axis=1) == walls).all()


@pytest.mark.parametrize("speed", [1.2, 5])
def test_walls_stop_the_sphere_and_open_sides_do_not(speed):
    rows = simulate(Bullet(speed=speed), range(200))
    moved = rows["outcomes"][..., :2] - rows["state"][:, None, :2]
    along, walled = (moved[:, 1:] * DIRECTIONS).sum(axis=-1), rows["state"][:, 3:] == 1
    assert abs(moved[:, 0]).max() < 1e-9
    assert along[walled].max() < 0.19 < 0.45 < along[~walled].min()
    assert 0.4 < abs(rows["state"][:, :2]).max() <= 0.42
    assert walled.mean(axis=0) == pytest.approx(0.5, abs=0.12)


def test_the_camera_follows_the_sphere_whatever_came_before():
    simulator = Bullet(walls=1).simulator()
    starts = simulator.checkpoint(np.arange(6))
    actions = simulator.world.own_candidates(starts.states)
    views, outcomes = simulator.observe(starts, actions), simulator.rollout(starts, actions)
    assert (views.shape, views.dtype) == ((6, 5, 96, 96, 3), np.uint8)
    assert np.array_equal(
        Bullet(walls=1).simulator().observe(starts, actions[:, ::-1]), views[:, ::-1]
    )
    assert (views[..., ::12, :, :] == 40).all()
    for view, (x, y, *_) in zip(views.reshape(-1, 96, 96, 3), outcomes.reshape(-1, 7), strict=True):
        rows, columns = np.nonzero((view[..., 0] > 100) & (view[..., 1] < 30))
        assert (columns.mean(), rows.mean()) == pytest.approx((48 + 38 * x, 47.5 - 38 * y), abs=2.5)
        assert 20 < (view.max(axis=-1) < 10).sum() < 110  # One wall, and none of the spares.


@pytest.mark.slow
def test_states_and_simulators_leave_no_memory_behind():
    simulator = Bullet(horizon=1).simulator()
    starts, sizes = simulator.checkpoint(np.arange(1500)), []
    for _ in range(3):
        simulator.rollout(starts, simulator.world.own_candidates(starts.states)[:, :1])
        for _ in range(5):
            Bullet().simulator()
        sizes.append(psutil.Process().memory_info().rss)
    assert sizes[2] - sizes[1] < 5e6


def test_the_c_library_says_nothing():
    script = (
        "import numpy; from raycascade.worlds import bullet; s = bullet.Bullet().simulator(); "
        "starts = s.checkpoint(numpy.arange(2))\n"
        "s.observe(starts, s.world.own_candidates(starts.states))"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, check=True)
    assert done.stdout + done.stderr == b""


def test_the_81_tasks():
    assert TASKS.features.shape == (81, 23)
    assert len(np.unique(TASKS.features, axis=0)) == 81
    losses = TASKS.losses(np.tile([0.8, 0.4], (1, 5, 1)))[0]
    for family, expected in {
        "euclidean": 0.5,
        "manhattan": 0.75 * 0.7,
        "strict-x": (2 * 0.09 + 0.5 * 0.16) ** 0.5,
        "strict-y": (0.5 * 0.09 + 2 * 0.16) ** 0.5,
        "diagonal": (1.25 * 0.25 + 1.5 * 0.12) ** 0.5,
        "antidiagonal": (1.25 * 0.25 - 1.5 * 0.12) ** 0.5,
        "lazy": [0.5, 0.6, 0.6, 0.6, 0.6],
        "unsafe-right": 0.5 + 2 * 0.55,
        "unsafe-top": 0.5 + 2 * 0.15,
    }.items():
        task = TASKS.names.index(f"(0.5, 0.0) {family}")
        assert losses[task] == pytest.approx(expected)
        assert np.array_equal(
            TASKS.only(task).losses(np.tile([0.8, 0.4], (1, 5, 1)))[0, 0], losses[task]
        )
