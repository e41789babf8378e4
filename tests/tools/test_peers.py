"""A benchmark's ratio means something only if its peer does the same work."""

import numpy as np
import pytest

from raycascade.sims.requests import make_world
from raycascade.sims.scenario import draw
from tools.benchmarks import pymunk_peer


def simulated(name, seeds):
    world, _ = make_world(name, {}, "a test")
    starts, rows = draw(world, simulator := world.simulator(), {"seed": seeds})
    return starts.whole(rows["actions"]), simulator.rollout(starts, rows["actions"])


def test_the_plain_pymunk_loop_gives_our_outcomes():
    _, ours = simulated("pusht", seeds := np.arange(40))
    theirs = np.array([pymunk_peer.outcomes(seed) for seed in seeds])
    assert theirs == pytest.approx(ours, abs=1e-9)


def test_the_plain_pymunk_loop_plays_relative_actions():
    (sequences,), (ours,) = simulated("pusht-contact", np.array([3]))
    start = pymunk_peer.placement(3)
    theirs = [pymunk_peer.Scene(start).play(each, relative=True) for each in sequences.tolist()]
    assert np.array(theirs) == pytest.approx(ours, abs=1e-9)
