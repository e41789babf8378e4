"""The Simulator contract, in every preset and in users' simulators."""

import numpy as np
import pytest

import raycascade
from raycascade import Query
from raycascade.sims.catalogue import PRESETS
from raycascade.sims.requests import make_world
from raycascade.sims.scenario import draw, draw_candidates
from tests.examples import Puck, Restoring

CANDIDATES = 4


@pytest.fixture(params=[*PRESETS, Puck, Restoring])
def world(request):
    return make_world(request.param, {}, "a test")[0]


def walk(world, episodes, decisions):
    """Each snapshot of some episodes, with candidates for it."""
    simulator, seeds = world.simulator(), np.arange(episodes)
    snapshot, _ = draw(world, simulator, {"seed": seeds})
    for decision in range(decisions):
        actions = draw_candidates(world, snapshot.states, seeds + 100 * decision)[:, :CANDIDATES]
        yield simulator, snapshot, actions
        snapshot = simulator.advance(snapshot, actions[:, decision % actions.shape[1]])


@pytest.mark.parametrize("name", PRESETS)
def test_a_preset_passes_the_check(name):
    assert len(raycascade.check(name, states=2)) == 5


@pytest.mark.parametrize("episodes", [1, 6])
def test_a_branch_equals_a_replay_from_the_beginning(world, episodes):
    replaying = world.replaying_simulator()
    for simulator, snapshot, actions in walk(world, episodes, 10):
        expected = replaying.rollout(replaying.beginning(snapshot), snapshot.whole(actions))
        assert simulator.rollout(snapshot, actions).tobytes() == expected.tobytes()
    if world.traits.renders:
        for shown in (actions, actions[:, :1, :0]):
            views = (each.observe(snapshot, shown) for each in (simulator, replaying))
            assert np.array_equal(*views)


def test_an_earlier_snapshot_still_branches_as_it_did(world):
    steps = [(*step, step[0].rollout(*step[1:])) for step in walk(world, 1, 8)]
    for simulator, snapshot, actions, outcomes in reversed(steps):
        assert simulator.rollout(snapshot, actions).tobytes() == outcomes.tobytes()


def test_frames_do_not_depend_on_calls_between_them(world):
    (simulator, earlier, actions), (_, later, _) = list(walk(world, 1, 9))[-2:]
    expected = [frame.copy() for frame in simulator.frames(earlier, actions)]
    for frame, wanted in zip(simulator.frames(earlier, actions), expected, strict=True):
        assert np.array_equal(frame, wanted)
        simulator.rollout(later, actions)


def test_a_query_from_a_snapshot_shows_its_present_and_its_past(world):
    (simulator, before, _), (_, now, actions) = list(walk(world, 3, 3))[1:]
    query, steps = Query.of(world, now, actions), actions.shape[2]
    assert np.array_equal(query.state, now.states)
    assert np.array_equal(query.actions, actions)
    assert np.array_equal(query.past(steps).state, before.states)
    assert not np.array_equal(before.states, now.states)
    if world.traits.renders:
        then = [frame.copy() for frame in simulator.frames(before, actions[:, :1, :0])]
        assert np.array_equal(query.past(steps).frames(), then)
