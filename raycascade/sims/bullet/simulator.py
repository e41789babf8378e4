"""The PyBullet world under the Simulator contract."""

from collections.abc import Iterator

import numpy as np

from raycascade.arrays import FloatArray, Images, IntArray
from raycascade.sims.bullet.scene import Scene
from raycascade.sims.bullet.world import DIRECTIONS, START_RANGE, Bullet
from raycascade.sims.contract import Simulator, Snapshot, require_action_shape


def draw_placement(seed: int, walls: int) -> list[float]:
    """The sphere's x and y, and a flag for each direction's wall."""
    rng = np.random.default_rng(seed)
    return [*rng.uniform(-START_RANGE, START_RANGE, 2), *(rng.permutation(len(DIRECTIONS)) < walls)]


class BulletSimulator(Simulator):
    libraries = ("pybullet",)

    def __init__(self, world: Bullet) -> None:
        self._world, self._scene = world, Scene()

    def checkpoint(self, seeds: IntArray) -> Snapshot:
        drawn = [draw_placement(seed, self._world.walls) for seed in seeds.tolist()]
        placements, positions = np.array(drawn, np.float64), []
        for placement in placements.tolist():
            self._scene.arrange(placement)
            positions.append(self._scene.position())
        return Snapshot(np.hstack([positions, placements[:, 2:]]), placements)

    def candidates(self, starts: Snapshot) -> FloatArray:
        return self._world.own_candidates(starts.states)

    def rollout(self, starts: Snapshot, actions: FloatArray) -> FloatArray:
        positions = [scene.position() for scene in self._after_each(starts, actions)]
        outcomes = np.repeat(starts.states[:, None], actions.shape[1], axis=1)
        outcomes[..., :3] = np.reshape(positions, (*actions.shape[:2], 3))
        return outcomes

    def agent(self, starts: Snapshot, actions: FloatArray) -> FloatArray:
        each = [(s.position()[:2], s.velocity()[:2]) for s in self._after_each(starts, actions)]
        return np.reshape(each, (*actions.shape[:2], 2, 2))

    def frames(self, starts: Snapshot, actions: FloatArray) -> Iterator[Images]:
        return (scene.picture() for scene in self._after_each(starts, actions))

    def _after_each(self, starts: Snapshot, actions: FloatArray) -> Iterator[Scene]:
        require_action_shape(starts, actions, 2)
        scene = self._scene
        for placement, sequences in zip(starts.checkpoints.tolist(), actions.tolist(), strict=True):
            scene.arrange(placement)
            saved = scene.save()
            try:
                for velocities in sequences:
                    scene.restore(saved)
                    scene.push(velocities, self._world.horizon)
                    yield scene
            finally:
                scene.forget(saved)  # Each saved state holds its memory until then.
