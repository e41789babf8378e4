"""The PushT specification, and how its states become a predictor's inputs and targets."""

from typing import Literal

import numpy as np
from pydantic import Field

from raycascade.arrays import FloatArray
from raycascade.records import Record
from raycascade.sims.contract import Simulator, Tasks
from raycascade.sims.pusht.tasks import paper_tasks

FRAME_SIZE = 512
PAPER_OFFSETS = ((0.0, 0.0), (80.0, 0.0), (-80.0, 0.0), (0.0, 80.0), (0.0, -80.0))


class PushT(Record):
    name: Literal["pusht"] = "pusht"
    version: Literal[1] = 1
    offsets: tuple[tuple[float, float], ...] = Field(PAPER_OFFSETS, min_length=2, max_length=64)
    """Each candidate's target, in pixels from the block's position."""
    hold: int = Field(30, ge=1, le=1000)
    """Environment steps for which the pusher tracks each target."""
    crop: int = Field(320, ge=16, le=FRAME_SIZE)
    """Side of the encoder's view, which is centred on the block's starting position."""

    @property
    def candidate_count(self) -> int:
        return len(self.offsets)

    def simulator(self) -> Simulator:
        # Reading a bank needs no physics or graphics library.
        from raycascade.sims.pusht.simulator import PushTSimulator

        return PushTSimulator(self)

    def tasks(self) -> Tasks:
        return paper_tasks()

    def consequences(self, states: FloatArray, outcomes: FloatArray) -> FloatArray:
        """The block's (Δx / 512, Δy / 512, Δangle / π), with the angle wrapped to [−π, π)."""
        change = outcomes[..., 2:] - states[:, None, 2:]
        change[..., 2] = (change[..., 2] + np.pi) % (2 * np.pi) - np.pi
        return change / (FRAME_SIZE, FRAME_SIZE, np.pi)

    def action_inputs(self, states: FloatArray, actions: FloatArray) -> FloatArray:
        """(target − pusher position) / 512, for each target of the sequence."""
        relative = (actions - states[:, None, None, :2]) / FRAME_SIZE
        return relative.reshape(*actions.shape[:2], -1)
