"""PushT under the Simulator contract."""

from collections.abc import Iterator
from functools import cached_property, partial

import numpy as np

from raycascade.arrays import FloatArray, Images, IntArray, as_compiled
from raycascade.errors import RaycascadeError
from raycascade.sims.contract import Simulator, Snapshot, require_action_shape
from raycascade.sims.pusht import chipmunk, physics
from raycascade.sims.pusht.approach import approach_moves
from raycascade.sims.pusht.geometry import FRAME_SIZE, centres_of_gravity
from raycascade.sims.pusht.render import Painter
from raycascade.sims.pusht.view import crop
from raycascade.sims.pusht.world import FOLLOWING, REACH, TARGET_RANGE, PushT
from raycascade.sims.scenario import HISTORY, generators

WANDER_PX = 60
_compiled_layout = partial(as_compiled, dtype=np.float64)


class PushTSimulator(Simulator):
    libraries = ("pymunk", "pygame")

    def __init__(self, world: PushT) -> None:
        self._world, reach = world, REACH if world.control == "relative" else 0.0
        self._control = world.hold, reach, physics.quick_is_exact()

    @cached_property
    def _painter(self) -> Painter:
        return Painter()

    def use_pymunk_solver(self) -> None:
        self._control = *self._control[:2], False

    def checkpoint(self, seeds: IntArray) -> Snapshot:
        return self._starts(np.array([physics.draw_placement(seed) for seed in seeds.tolist()]))

    def place(self, states: FloatArray) -> Snapshot:
        if states.shape[1] not in (5, 7) or (abs(states[:, :4] - 256) > FRAME_SIZE).any():
            raise RaycascadeError(
                "A PushT state is the pusher's x and y, the block's x, y and angle, and optionally "
                "the pusher's velocity, in pixels of a 512-pixel frame."
            )
        return self._starts(physics.placements_at(states))

    def candidates(self, starts: Snapshot) -> FloatArray:
        return self._world.own_candidates(starts.states)

    def approach(self, starts: Snapshot, seeds: IntArray, steps: int) -> FloatArray:
        each = zip(starts.states, generators(seeds, HISTORY), strict=True)
        moves = np.stack([approach_moves(state, rng, steps) for state, rng in each])
        if self._world.control == "relative":
            return np.clip(moves / (FOLLOWING * REACH * self._world.hold), -1, 1)
        return np.clip(starts.states[:, None, :2] + moves.cumsum(axis=1), *TARGET_RANGE)

    def rollout(self, starts: Snapshot, actions: FloatArray) -> FloatArray:
        return self._finals(starts, actions)[..., :5].copy()

    def agent(self, starts: Snapshot, actions: FloatArray) -> FloatArray:
        return self._finals(starts, actions)[..., [[0, 1], [5, 6]]]

    def frames(self, starts: Snapshot, actions: FloatArray) -> Iterator[Images]:
        for checkpoint, sequences in zip(starts.checkpoints, starts.whole(actions), strict=True):
            yield from (self.frame(checkpoint, sequence) for sequence in sequences)

    def observe(self, starts: Snapshot, actions: FloatArray) -> Images:
        side = self._world.crop
        views = np.empty((*actions.shape[:2], side, side, 3), np.uint8)
        for place, frame in zip(
            np.ndindex(actions.shape[:2]), self.frames(starts, actions), strict=True
        ):
            crop(frame, starts.states[place[0], 2:4], views[place])
        return views

    def frame(self, checkpoint: FloatArray, actions: FloatArray) -> Images:
        """The whole 512-pixel frame after `actions` (length, 2). The next call overwrites it."""
        hold, reach, quick = self._control
        physics.enter(scene := physics.arena(quick), _compiled_layout(checkpoint))
        try:
            physics.play(scene, _compiled_layout(actions), hold, reach)
            space = int(scene[physics.SPACE])
            contacts = chipmunk.contact_marks(space) if physics.has_contacts(scene) else []
            return self._painter.paint(physics.read_state(scene), contacts)
        finally:
            physics.leave(scene)
            physics.free(scene)

    def _starts(self, placements: FloatArray) -> Snapshot:
        no_actions = np.empty((len(placements), 1, 0, 2))
        states = physics.final_states(placements, no_actions, *self._control)
        return Snapshot(states[:, 0, :5].copy(), placements)

    def _finals(self, starts: Snapshot, actions: FloatArray) -> FloatArray:
        require_action_shape(starts, actions, 2)
        inputs = map(_compiled_layout, (starts.checkpoints, starts.whole(actions)))
        return physics.final_states(*inputs, *self._control)


class LoopSimulator(PushTSimulator):
    def approach(self, starts: Snapshot, seeds: IntArray, steps: int) -> FloatArray:
        """Targets all around the block, as a policy would leave the pusher anywhere near it."""
        draws = np.array(
            [rng.normal(0, WANDER_PX, (steps, 2)) for rng in generators(seeds, HISTORY)]
        )
        return np.clip(centres_of_gravity(starts.states[:, 2:])[:, None] + draws, *TARGET_RANGE)

    def observe(self, starts: Snapshot, actions: FloatArray) -> Images:
        return Simulator.observe(self, starts, actions)
