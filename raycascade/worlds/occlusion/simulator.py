"""The paddle world under the Simulator contract. It branches from a state alone."""

from collections.abc import Iterator

import numpy as np

from raycascade.arrays import FloatArray, Images, IntArray, as_compiled
from raycascade.errors import RaycascadeError
from raycascade.sims.contract import Simulator, Snapshot, require_action_shape
from raycascade.worlds.occlusion import physics
from raycascade.worlds.occlusion.geometry import (
    HIGH,
    LOW,
    PADDLE,
    PADDLE_VELOCITY,
    SPEED,
    STATE_SIZE,
    VX,
    VY,
    X,
    Y,
)
from raycascade.worlds.occlusion.render import render
from raycascade.worlds.occlusion.world import Occlusion


class OcclusionSimulator(Simulator):
    world: Occlusion

    def checkpoint(self, seeds: IntArray) -> Snapshot:
        states = physics.reset(seeds)
        return Snapshot(states, states)

    def place(self, states: FloatArray) -> Snapshot:
        if states.shape[1] in (PADDLE + 1, STATE_SIZE):
            states = np.pad(states, [(0, 0), (0, STATE_SIZE - states.shape[1])])
            places, speeds = states[:, [X, Y, PADDLE]], np.hypot(states[:, VX], states[:, VY])
            # With room for a file that was saved in float32.
            if (abs(places - 0.5) < HIGH - 0.5 + 1e-6).all() and (
                abs(speeds / SPEED - 1) < 0.01
            ).all():
                return Snapshot(states, states)
        raise RaycascadeError(
            f"A paddle state is the ball's x, y, vx and vy, and the paddle's x. Positions lie from "
            f"{LOW} to {HIGH}, and the ball's speed is {SPEED}."
        )

    def rollout(self, starts: Snapshot, actions: FloatArray) -> FloatArray:
        require_action_shape(starts, actions, 1)
        states = as_compiled(starts.states, np.float64)
        return physics.outcomes(states, as_compiled(actions[..., 0], np.float64))

    def agent(self, starts: Snapshot, actions: FloatArray) -> FloatArray:
        return self.rollout(starts, actions)[..., [PADDLE, PADDLE_VELOCITY], None]

    def frames(self, starts: Snapshot, actions: FloatArray) -> Iterator[Images]:
        for states in self.rollout(starts, actions):
            yield from render(states, self.world.band)

    def observe(self, starts: Snapshot, actions: FloatArray) -> Images:
        is_start_alone = actions.shape[1:3] == (1, 0)
        states = starts.states[:, None] if is_start_alone else self.rollout(starts, actions)
        return render(states, self.world.band)
