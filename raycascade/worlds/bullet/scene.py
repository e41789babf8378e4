"""One pybullet world, which is rearranged for each state instead of being built again."""

import weakref
from collections.abc import Sequence

import numpy as np

from raycascade.arrays import FloatArray, Images
from raycascade.worlds.bullet.library import pybullet as p
from raycascade.worlds.bullet.world import DIRECTIONS, RADIUS, WALL_DISTANCE, WALL_HALF_EXTENTS

STEP_S = 1 / 60
SETTLING_STEPS = 8
IMAGE_SIZE, GRID_CELLS, GRID_SHADE = 96, 8, 40
_UPRIGHT, _STILL = (0, 0, 0, 1), (0, 0, 0)
_ABOVE_THE_CAMERA = 50
_VIEW = p.computeViewMatrix((0, -0.2, 2.35), (0, 0, 0), (0, 1, 0))
_PROJECTION = p.computeProjectionMatrixFOV(58, 1, 0.1, 10)


class Scene:
    def __init__(self) -> None:
        client = self._client = p.connect(p.DIRECT)
        weakref.finalize(self, p.disconnect, client)
        own = {"physicsClientId": client}
        p.setGravity(0, 0, -9.81, **own)
        # Otherwise the order of contacts, and so the result's bits, depends on the past.
        p.setPhysicsEngineParameter(deterministicOverlappingPairs=1, **own)

        def body(mass: float, shape: int, colour: Sequence[float], **size: object) -> int:
            solid = p.createCollisionShape(shape, **size, **own)
            if shape == p.GEOM_PLANE:  # It has no visual shape of its own.
                shape, size = p.GEOM_BOX, {"halfExtents": (3, 3, 0.001)}
            look = p.createVisualShape(shape, rgbaColor=(*colour, 1), **size, **own)
            return p.createMultiBody(mass, solid, look, **own)

        p.changeDynamics(body(0, p.GEOM_PLANE, (0.7, 0.7, 0.7)), -1, lateralFriction=1, **own)
        self._sphere = body(1, p.GEOM_SPHERE, (1, 0, 0), radius=RADIUS)
        damping = {"linearDamping": 0.04, "angularDamping": 0.04}
        p.changeDynamics(self._sphere, -1, lateralFriction=0.95, restitution=0.05, **damping, **own)
        self._walls = [body(0, p.GEOM_BOX, (0, 0, 0), halfExtents=h) for h in WALL_HALF_EXTENTS]
        self._offsets = (WALL_DISTANCE * DIRECTIONS).tolist()
        self._untouched = self.save()

    def arrange(self, placement: Sequence[float]) -> None:
        """Put the sphere at x, y with the walls that are flagged, and let it settle."""
        x, y, *flags = placement
        self.restore(self._untouched)  # So that no cached contact can outlive the move.
        move = p.resetBasePositionAndOrientation
        move(self._sphere, (x, y, RADIUS), _UPRIGHT, self._client)
        for wall, (dx, dy), flag in zip(self._walls, self._offsets, flags, strict=True):
            height = RADIUS if flag else _ABOVE_THE_CAMERA
            move(wall, (x + dx, y + dy, height), _UPRIGHT, self._client)
        self._step(SETTLING_STEPS)

    def save(self) -> int:
        return p.saveState(self._client)

    def restore(self, saved: int) -> None:
        p.restoreState(saved, physicsClientId=self._client)

    def forget(self, saved: int) -> None:
        p.removeState(saved, self._client)

    def push(self, velocities: Sequence[Sequence[float]], steps: int) -> None:
        for x, y in velocities:
            p.resetBaseVelocity(self._sphere, (x, y, 0), _STILL, self._client)
            self._step(steps)

    def position(self) -> FloatArray:
        return p.getBasePositionAndOrientation(self._sphere, self._client)[0]

    def velocity(self) -> FloatArray:
        return p.getBaseVelocity(self._sphere, self._client)[0]

    def picture(self) -> Images:
        rgba = p.getCameraImage(
            IMAGE_SIZE,
            IMAGE_SIZE,
            _VIEW,
            _PROJECTION,
            renderer=p.ER_TINY_RENDERER,
            flags=p.ER_NO_SEGMENTATION_MASK,
            physicsClientId=self._client,
        )[2]
        # A pybullet that was built without NumPy returns a flat tuple.
        image = np.array(rgba, np.uint8).reshape(IMAGE_SIZE, IMAGE_SIZE, 4)[..., :3]
        cell = IMAGE_SIZE // GRID_CELLS
        image[::cell] = image[:, ::cell] = GRID_SHADE
        return image

    def _step(self, steps: int) -> None:
        """Many steps to a call. Only a power of two divides a time without rounding it."""
        while steps:
            chunk = 1 << steps.bit_length() - 1
            p.setPhysicsEngineParameter(
                chunk * STEP_S, numSubSteps=chunk, physicsClientId=self._client
            )
            p.stepSimulation(self._client)
            steps -= chunk
