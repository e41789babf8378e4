"""The PyBullet world under the Simulator contract."""

from collections.abc import Iterator

import numpy as np

from raycascade.arrays import FloatArray, Images, IntArray
from raycascade.sims.contract import Position, Simulator, Snapshot, require_action_shape
from raycascade.worlds.bullet.scene import Scene
from raycascade.worlds.bullet.world import DIRECTIONS, START_RANGE, Bullet


def draw_placement(seed: int, walls: int) -> list[float]:
    """The sphere's x and y, and a flag for each direction's wall."""
    rng = np.random.default_rng(seed)
    return [*rng.uniform(-START_RANGE, START_RANGE, 2), *(rng.permutation(len(DIRECTIONS)) < walls)]


class BulletSimulator(Simulator):
    libraries = ("pybullet",)

    def __init__(self, world: Bullet, *, keeps_start: bool) -> None:
        """If it `keeps_start`, an episode goes on from its last start, and not from its first."""
        super().__init__(world)
        self._scene, self._keeps_start = Scene(), keeps_start
        self._kept: tuple[Position, int] | None = None

    def checkpoint(self, seeds: IntArray) -> Snapshot:
        drawn = [draw_placement(seed, self.world.walls) for seed in seeds.tolist()]
        placements, positions = np.array(drawn, np.float64), []
        for placement in placements.tolist():
            self._scene.arrange(placement)
            positions.append(self._scene.position())
        return Snapshot(np.hstack([positions, placements[:, 2:]]), placements)

    def rollout(self, starts: Snapshot, actions: FloatArray) -> FloatArray:
        positions = [scene.position() for scene in self._after_each(starts, actions)]
        outcomes = np.repeat(starts.states[:, None], actions.shape[1], axis=1)
        outcomes[..., :3] = np.reshape(positions, (*actions.shape[:2], 3))
        return outcomes

    def beginning(self, starts: Snapshot) -> Snapshot:
        """Only the walls are read of the states, and those never move."""
        return Snapshot(starts.states, starts.checkpoints)

    def agent(self, starts: Snapshot, actions: FloatArray) -> FloatArray:
        each = [(s.position()[:2], s.velocity()[:2]) for s in self._after_each(starts, actions)]
        return np.reshape(each, (*actions.shape[:2], 2, 2))

    def frames(self, starts: Snapshot, actions: FloatArray) -> Iterator[Images]:
        return (scene.picture() for scene in self._after_each(starts, actions))

    def _after_each(self, starts: Snapshot, actions: FloatArray) -> Iterator[Scene]:
        require_action_shape(starts, actions, 2)
        for row, sequences in enumerate(actions.tolist()):
            position = Position(starts.checkpoints[row], starts.history_of(row, 2))
            saved, kept = self._saved_at(position), self._kept
            for velocities in sequences:
                if self._kept is not kept:  # A call between two frames has saved another start.
                    saved, kept = self._saved_at(position), self._kept
                self._scene.restore(saved)
                self._scene.push(velocities, self.world.horizon)
                yield self._scene

    def _saved_at(self, position: Position) -> int:
        scene, remaining = self._scene, None
        if self._kept:
            earlier, saved = self._kept
            remaining = earlier.actions_to(position) if self._keeps_start else None
            if remaining is not None:
                scene.restore(saved)
            scene.forget(saved)  # Each saved state holds its memory until then.
            self._kept = None
        if remaining is None:
            scene.arrange(position.checkpoint.tolist())
            remaining = position.history
        scene.push(remaining.tolist(), self.world.horizon)
        self._kept = position.copy(), scene.save()
        return self._kept[1]
