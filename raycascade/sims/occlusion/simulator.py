"""The paddle world under the Simulator contract. A state is its own checkpoint."""

from collections.abc import Iterator

import numpy as np

from raycascade.arrays import FloatArray, Images, IntArray, as_compiled
from raycascade.sims.contract import Simulator, Starts, require_action_shape
from raycascade.sims.occlusion import physics
from raycascade.sims.occlusion.geometry import PADDLE, PADDLE_VELOCITY
from raycascade.sims.occlusion.render import render
from raycascade.sims.occlusion.world import Occlusion


class OcclusionSimulator(Simulator):
    def __init__(self, world: Occlusion) -> None:
        self._world = world

    def checkpoint(self, seeds: IntArray) -> Starts:
        return self.place(physics.reset(seeds))

    def place(self, states: FloatArray) -> Starts:
        return Starts(states, states)

    def candidates(self, starts: Starts) -> FloatArray:
        return self._world.own_candidates(starts.states)

    def rollout(self, starts: Starts, actions: FloatArray) -> FloatArray:
        require_action_shape(starts, actions, 1)
        states, moves = (as_compiled(each, np.float64) for each in (starts.states, actions[..., 0]))
        return physics.outcomes(states, moves)

    def advance(self, starts: Starts, actions: FloatArray) -> Starts:
        return self.place(self.rollout(starts, actions[:, None])[:, 0])

    def agent(self, starts: Starts, actions: FloatArray) -> FloatArray:
        return self.rollout(starts, actions)[..., [PADDLE, PADDLE_VELOCITY], None]

    def frames(self, starts: Starts, actions: FloatArray) -> Iterator[Images]:
        for states in self.rollout(starts, actions):
            yield from render(states, self._world.band)

    def observe(self, starts: Starts, actions: FloatArray) -> Images:
        return render(self.rollout(starts, actions), self._world.band)
