"""PushT under the Simulator contract."""

from collections import OrderedDict
from collections.abc import Iterator
from functools import cached_property, partial

import numpy as np

from raycascade.arrays import FloatArray, Images, IntArray, as_compiled
from raycascade.errors import RaycascadeError
from raycascade.sims.contract import Position, Simulator, Snapshot, require_action_shape
from raycascade.sims.scenario import HISTORY, generators
from raycascade.worlds.pusht import chipmunk, physics
from raycascade.worlds.pusht.approach import approach_moves
from raycascade.worlds.pusht.branching import SavedScene
from raycascade.worlds.pusht.geometry import FRAME_SIZE, centres_of_gravity
from raycascade.worlds.pusht.render import Painter
from raycascade.worlds.pusht.view import crop
from raycascade.worlds.pusht.world import FOLLOWING, REACH, TARGET_RANGE, PushT

WANDER_PX = 60
# Replaying fewer physics steps is quicker than saving a scene.
STEPS_WORTH_SAVING = 600
# Each takes half a megabyte.
KEPT_EPISODES = 256
_compiled_layout = partial(as_compiled, dtype=np.float64)


def _position(starts: Snapshot, row: int) -> Position:
    checkpoint, history = starts.checkpoints[row], starts.history_of(row, 2)
    return Position(_compiled_layout(checkpoint), _compiled_layout(history))


class PushTSimulator(Simulator):
    libraries = ("pymunk", "pygame")

    def __init__(self, world: PushT, *, has_short_cuts: bool) -> None:
        """Without short cuts, it uses pymunk's own solver and pygame, and replays every history."""
        super().__init__(world)
        reach = REACH if world.control == "relative" else 0.0
        self._control = world.hold, reach, has_short_cuts and physics.quick_is_exact()
        self._has_short_cuts = has_short_cuts
        self._kept: OrderedDict[bytes, SavedScene] = OrderedDict()

    @cached_property
    def _painter(self) -> Painter:
        return Painter(has_short_cuts=self._has_short_cuts)

    def checkpoint(self, seeds: IntArray) -> Snapshot:
        return self._starts(np.array([physics.draw_placement(seed) for seed in seeds.tolist()]))

    def place(self, states: FloatArray) -> Snapshot:
        if states.shape[1] not in (5, 7) or (abs(states[:, :4] - 256) > FRAME_SIZE).any():
            raise RaycascadeError(
                "A PushT state is the pusher's x and y, the block's x, y and angle, and optionally "
                "the pusher's velocity, in pixels of a 512-pixel frame."
            )
        return self._starts(physics.placements_at(states))

    def approach(self, starts: Snapshot, seeds: IntArray, steps: int) -> FloatArray:
        each = zip(starts.states, generators(seeds, HISTORY), strict=True)
        moves = np.stack([approach_moves(state, rng, steps) for state, rng in each])
        if self.world.control == "relative":
            return np.clip(moves / (FOLLOWING * REACH * self.world.hold), -1, 1)
        return np.clip(starts.states[:, None, :2] + moves.cumsum(axis=1), *TARGET_RANGE)

    def rollout(self, starts: Snapshot, actions: FloatArray) -> FloatArray:
        return self._finals(starts, actions)[..., :5].copy()

    def beginning(self, starts: Snapshot) -> Snapshot:
        """The states stay the present ones, on which the encoder's view is centred."""
        return Snapshot(starts.states, starts.checkpoints)

    def agent(self, starts: Snapshot, actions: FloatArray) -> FloatArray:
        return self._finals(starts, actions)[..., [[0, 1], [5, 6]]]

    def frames(self, starts: Snapshot, actions: FloatArray) -> Iterator[Images]:
        for row, sequences in enumerate(_compiled_layout(actions)):
            if self._is_worth_saving(starts, len(sequences)):
                saved, position = self._saved_scene(starts, row), _position(starts, row)
                for sequence in sequences:
                    saved.move_to(position)  # A call between two frames may have moved it.
                    yield self._painted(saved.after(sequence))
            else:
                history = starts.history_of(row, 2)
                for sequence in sequences:
                    yield self.frame(starts.checkpoints[row], np.concatenate([history, sequence]))

    def views(self, starts: Snapshot, actions: FloatArray) -> Iterator[Images]:
        view = np.empty((self.world.crop, self.world.crop, 3), np.uint8)
        centres = starts.states[:, 2:4].repeat(actions.shape[1], axis=0)
        for centre, frame in zip(centres, self.frames(starts, actions), strict=True):
            crop(frame, centre, view)
            yield view

    def frame(self, checkpoint: FloatArray, actions: FloatArray) -> Images:
        """The whole 512-pixel frame after `actions` (length, 2). The next call overwrites it."""
        hold, reach, quick = self._control
        scene = physics.arena(quick)
        physics.enter(scene, _compiled_layout(checkpoint))
        try:
            physics.play(scene, _compiled_layout(actions), hold, reach)
            return self._painted(scene)
        finally:
            physics.leave(scene)
            physics.free(scene)

    def _painted(self, scene: IntArray) -> Images:
        space = int(scene[physics.SPACE])
        contacts = chipmunk.contact_marks(space) if physics.has_contacts(scene) else []
        return self._painter.paint(physics.read_state(scene), contacts)

    def _starts(self, placements: FloatArray) -> Snapshot:
        no_actions = np.empty((len(placements), 1, 0, 2))
        states = physics.final_states(placements, no_actions, *self._control)
        return Snapshot(states[:, 0, :5].copy(), placements)

    def _finals(self, starts: Snapshot, actions: FloatArray) -> FloatArray:
        require_action_shape(starts, actions, 2)
        if self._is_worth_saving(starts, actions.shape[1]):
            each = enumerate(_compiled_layout(actions))
            return np.stack([self._saved_scene(starts, row).finals(own) for row, own in each])
        inputs = map(_compiled_layout, (starts.checkpoints, starts.whole(actions)))
        return physics.final_states(*inputs, *self._control)

    def _is_worth_saving(self, starts: Snapshot, candidates: int) -> bool:
        if not self._has_short_cuts or starts.history is None or not len(starts.states):
            return False
        steps = starts.history.shape[1] * self.world.hold * physics.STEPS_PER_ACTION
        return steps * candidates >= STEPS_WORTH_SAVING

    def _saved_scene(self, starts: Snapshot, row: int) -> SavedScene:
        position = _position(starts, row)
        episode = position.checkpoint.tobytes()
        if scene := self._kept.pop(episode, None):
            scene.move_to(position)
        else:
            scene = SavedScene(position, *self._control)
        if self._is_worth_saving(starts, candidates=1):
            self._kept[episode] = scene
        if len(self._kept) > KEPT_EPISODES:
            self._kept.popitem(last=False)
        return scene


class LoopSimulator(PushTSimulator):
    def approach(self, starts: Snapshot, seeds: IntArray, steps: int) -> FloatArray:
        """Targets all around the block, as a policy would leave the pusher anywhere near it."""
        draws = np.array(
            [rng.normal(0, WANDER_PX, (steps, 2)) for rng in generators(seeds, HISTORY)]
        )
        return np.clip(centres_of_gravity(starts.states[:, 2:])[:, None] + draws, *TARGET_RANGE)

    def views(self, starts: Snapshot, actions: FloatArray) -> Iterator[Images]:
        return self.frames(starts, actions)
