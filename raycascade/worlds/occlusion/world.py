"""The paddle world's specification."""

from typing import Annotated, Literal

import numpy as np
from pydantic import AfterValidator

from raycascade.arrays import FloatArray
from raycascade.sims.contract import Simulator, Tasks
from raycascade.sims.shapes import circle
from raycascade.sims.tasks import Task, listed_tasks
from raycascade.sims.world import ActionSpace, Traits, World
from raycascade.worlds.occlusion import geometry
from raycascade.worlds.occlusion.geometry import ACTIONS, BAND, PADDLE, STATE_SIZE, Band, X, Y


def _ordered(band: Band) -> Band:
    if not 0 <= band[0] < band[1] <= 1:
        raise ValueError(f"expected 0 <= LOW < HIGH <= 1, not {band[0]:g} and {band[1]:g}")
    return band


CheckedBand = Annotated[Band, AfterValidator(_ordered)]


class Occlusion(World):
    """A state is the ball's x, y, vx and vy, the paddle's x and velocity, and 1 after a contact."""

    name: Literal["occlusion"] = "occlusion"
    band: CheckedBand = BAND

    @property
    def traits(self) -> Traits:
        return Traits(
            state_size=STATE_SIZE,
            consequence_size=3,
            actions=ActionSpace("left-stay-right", (0,), (ACTIONS - 1,), (1,), discrete=True),
            own_candidates=ACTIONS,
            limit="One frame of the paddle world shows no velocity, and often no ball.",
        )

    def simulator(self) -> Simulator:
        from raycascade.worlds.occlusion.simulator import OcclusionSimulator

        return OcclusionSimulator(self)

    def tasks(self) -> Tasks:
        if self.goals:
            return listed_tasks(self, [Task(name="goal", target="goal")])
        return listed_tasks(self, [Task(name="under-ball", target=(0, 0, 0), weights=(0, 0, 1))])

    def own_candidates(self, states: FloatArray) -> FloatArray:
        return np.tile(np.arange(ACTIONS, dtype=np.float64)[:, None, None], (len(states), 1, 1, 1))

    def consequences(self, states: FloatArray, outcomes: FloatArray) -> FloatArray:
        """The ball's final x and y, and the paddle's x minus the ball's."""
        return np.dstack([outcomes[..., [X, Y]], outcomes[..., PADDLE] - outcomes[..., X]])

    def sketch(self, state: FloatArray, consequence: FloatArray) -> list[FloatArray]:
        x, y, gap = consequence
        corners = np.array([(1, 1), (-1, 1), (-1, 0), (1, 0)])
        paddle = (x + gap, 1) + corners * (geometry.HALF_PADDLE, -geometry.PADDLE_HEIGHT)
        return [circle(np.array([x, 1 - y]), geometry.RADIUS), paddle]
