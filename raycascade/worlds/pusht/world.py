"""The PushT specification, and how its states become a predictor's inputs and targets."""

from functools import cache
from typing import Literal

import numpy as np
from pydantic import Field

from raycascade.arrays import FloatArray, Images, as_compiled
from raycascade.errors import RaycascadeError
from raycascade.lazy import lazy_kernel
from raycascade.records import unless_set
from raycascade.sims.contract import Simulator, Tasks
from raycascade.sims.shapes import circle
from raycascade.sims.tasks import listed_tasks
from raycascade.sims.world import ActionSpace, Traits, World
from raycascade.worlds.pusht.geometry import FRAME_SIZE, PUSHER_RADIUS, block_outlines, wrapped
from raycascade.worlds.pusht.tasks import GOAL_TASKS, paper_tasks

CONSEQUENCE_UNITS = (FRAME_SIZE, FRAME_SIZE, np.pi)
PAPER_OFFSETS = ((0.0, 0.0), (80.0, 0.0), (-80.0, 0.0), (0.0, 80.0), (0.0, -80.0))
REACH = 100.0
TARGET_RANGE = (5.0, 507.0)
# The share of the way to its target that a pusher at full speed covers in one step.
FOLLOWING = 0.39
# Lowest, highest and typical. Relative actions are as in DINO-WM's and stable-worldmodel's data.
ACTION_RANGES = {"absolute": (0.0, 512.0, 80.0), "relative": (-1.0, 1.0, 0.2)}


@lazy_kernel
def _around_block(states: FloatArray, offsets: FloatArray) -> FloatArray:
    targets = np.empty((len(states), len(offsets), 1, 2))
    for i, k, _, axis in np.ndindex(targets.shape):
        target = states[i, 2 + axis] + offsets[k, axis]
        targets[i, k, 0, axis] = min(max(target, TARGET_RANGE[0]), TARGET_RANGE[1])
    return targets


@lazy_kernel
def _from_pusher(states: FloatArray, targets: FloatArray) -> FloatArray:
    inputs = np.empty((len(states), targets.shape[1], 2 * targets.shape[2]))
    for i, k, step, axis in np.ndindex(targets.shape):
        inputs[i, k, 2 * step + axis] = (targets[i, k, step, axis] - states[i, axis]) / FRAME_SIZE
    return inputs


_offset_array = cache(np.array)


class PushT(World):
    own_candidate_fields = ("offsets",)

    name: Literal["pusht"] = "pusht"
    offsets: tuple[tuple[float, float], ...] = Field(
        default=PAPER_OFFSETS, min_length=2, max_length=64
    )
    """The targets of its own candidates, in pixels from the block's position."""
    hold: int = Field(default=30, ge=1, le=1000)
    """Environment steps for which each action is held."""
    crop: int = Field(default=320, ge=16, le=FRAME_SIZE)
    """Side of the encoder's view, which is centred on the block's starting position."""
    control: Literal["absolute", "relative"] = unless_set("absolute")
    """An action is the pusher's target, or that minus the pusher's position, in 100 pixels."""

    @property
    def traits(self) -> Traits:
        low, high, typical = ((value, value) for value in ACTION_RANGES[self.control])
        limit = "The PushT crop is centred on the true block position"
        is_absolute = self.control == "absolute"
        pusher = (0, 1) if is_absolute else ()
        if is_absolute:
            centre = "the candidates lie around" if self.candidates else "the first candidate is"
            limit += f", and {centre} that position"
        return Traits(
            libraries=("pymunk",),
            renderers=("pygame",),
            state_size=5,
            consequence_size=5 if self.goals else 3,
            actions=ActionSpace(self.control, low, high, typical, self.hold, origin=pusher),
            own_candidates=len(self.offsets) if is_absolute else 0,
            limit=f"{limit}: the models get that much simulator state through their inputs.",
            angles=(2,),
            state_angles=(4,),
            known_points={"centre": slice(2, 4), "pusher": slice(0, 2)},
        )

    @property
    def work(self) -> float:
        return super().work * self.hold / 30

    def simulator(self) -> Simulator:
        return self._simulator(has_short_cuts=True)

    def replaying_simulator(self) -> Simulator:
        return self._simulator(has_short_cuts=False)

    def _simulator(self, *, has_short_cuts: bool) -> Simulator:
        # Reading a bank needs no physics or graphics library.
        from raycascade.worlds.pusht.simulator import PushTSimulator

        return PushTSimulator(self, has_short_cuts=has_short_cuts)

    def tasks(self) -> Tasks:
        return listed_tasks(self, GOAL_TASKS) if self.goals else paper_tasks()

    def own_candidates(self, states: FloatArray) -> FloatArray:
        return _around_block(as_compiled(states, np.float64), _offset_array(self.offsets))

    def require_whole(self, frames: Images) -> None:
        if frames.shape[1:3] != (FRAME_SIZE, FRAME_SIZE):
            raise RaycascadeError(
                f"A PushT frame has {FRAME_SIZE} pixels a side, not {frames.shape[1:3]}."
            )

    def views_of(self, frames: Images, states: FloatArray) -> Images:
        from raycascade.worlds.pusht.view import crop  # It imports numba.

        self.require_whole(frames)
        views = np.empty((len(frames), self.crop, self.crop, 3), np.uint8)
        for frame, state, view in zip(frames, states, views, strict=True):
            crop(np.ascontiguousarray(frame), state[2:4], view)
        return views

    def anchor(self, states: FloatArray) -> FloatArray:
        return states[:, 2:4] if self.control == "absolute" else super().anchor(states)

    def confined(self, states: FloatArray, actions: FloatArray, repeat: int) -> FloatArray:
        """No wall stops the pusher, so a move that would take it out of view is reversed."""
        if self.control == "absolute":
            return actions
        gain = FOLLOWING * REACH * self.hold * repeat
        actions = actions.copy()
        place = states[:, None, :2] - FRAME_SIZE / 2
        for action in np.moveaxis(actions, 2, 0):
            beyond = abs(place + gain * action) > FRAME_SIZE / 2 - PUSHER_RADIUS
            outward = action * place > 0
            action[beyond & outward] *= -1
            place = place + gain * action
        return actions

    def consequences(self, states: FloatArray, outcomes: FloatArray) -> FloatArray:
        """The block's (Δx / 512, Δy / 512, Δangle / π), with the angle wrapped to [−π, π).

        With goals, the pusher's (Δx / 512, Δy / 512) follow.
        """
        change = outcomes - states[:, None]
        change[..., 4] = wrapped(change[..., 4])
        block = change[..., 2:] / CONSEQUENCE_UNITS
        return np.dstack([block, change[..., :2] / FRAME_SIZE]) if self.goals else block

    def action_inputs(self, states: FloatArray, actions: FloatArray) -> FloatArray:
        """(target − pusher position) / 512 for each target, or relative actions as they are."""
        if self.control == "relative":
            return super().action_inputs(states, actions)
        return _from_pusher(as_compiled(states, np.float64), as_compiled(actions, np.float64))

    def sketch(self, state: FloatArray, consequence: FloatArray) -> list[FloatArray]:
        pose = state[2:] + consequence[:3] * CONSEQUENCE_UNITS
        bar, stem = np.array(block_outlines(*pose)) / FRAME_SIZE
        return [np.array([*bar[:3], stem[1], stem[2], stem[3], stem[0], bar[3]])]

    def sketch_rest(self, start: FloatArray, state: FloatArray) -> list[FloatArray]:
        return [circle(state[:2], PUSHER_RADIUS) / FRAME_SIZE]
