"""The same work as a bullet bank's build, written the plain way: pybullet, Pillow and timm."""

import time

import numpy as np

from raycascade.worlds.bullet.library import pybullet as p
from tools.benchmarks import peers

DIRECTIONS = [(1, 0), (-1, 0), (0, 1), (0, -1)]


class World:
    """It too keeps one world and moves the bodies, which is over twice as fast as rebuilding."""

    def __init__(self) -> None:
        p.connect(p.DIRECT)
        p.setGravity(0, 0, -9.81)
        p.setPhysicsEngineParameter(fixedTimeStep=1 / 60, deterministicOverlappingPairs=1)
        floor = p.createVisualShape(p.GEOM_BOX, halfExtents=(3, 3, 0.001), rgbaColor=(0.7,) * 4)
        plane = p.createMultiBody(0, p.createCollisionShape(p.GEOM_PLANE), floor)
        p.changeDynamics(plane, -1, lateralFriction=1)
        self.ball = p.createMultiBody(1, p.createCollisionShape(p.GEOM_SPHERE, radius=0.08))
        damping = {"linearDamping": 0.04, "angularDamping": 0.04}
        p.changeDynamics(self.ball, -1, lateralFriction=0.95, restitution=0.05, **damping)
        sizes = [(0.04, 0.18, 0.08) if x else (0.18, 0.04, 0.08) for x, _ in DIRECTIONS]
        boxes = [p.createCollisionShape(p.GEOM_BOX, halfExtents=size) for size in sizes]
        self.walls = [p.createMultiBody(0, box) for box in boxes]
        self.view = p.computeViewMatrix((0, -0.2, 2.35), (0, 0, 0), (0, 1, 0))
        self.projection = p.computeProjectionMatrixFOV(58, 1, 0.1, 10)

    def reset(self, seed: int) -> None:
        rng = np.random.default_rng(seed)
        (x, y), present = rng.uniform(-0.42, 0.42, 2), rng.permutation(4) < 2
        p.resetBasePositionAndOrientation(self.ball, (x, y, 0.08), (0, 0, 0, 1))
        for wall, (dx, dy), here in zip(self.walls, DIRECTIONS, present, strict=True):
            position = x + 0.3 * dx, y + 0.3 * dy, 0.08 if here else 50
            p.resetBasePositionAndOrientation(wall, position, (0, 0, 0, 1))
        for _ in range(8):
            p.stepSimulation()

    def outcomes(self) -> list[tuple[float, ...]]:
        saved, finals = p.saveState(), []
        for dx, dy in [(0, 0), *DIRECTIONS]:
            p.restoreState(saved)
            p.resetBaseVelocity(self.ball, (1.2 * dx, 1.2 * dy, 0), (0, 0, 0))
            for _ in range(36):
                p.stepSimulation()
            finals.append(p.getBasePositionAndOrientation(self.ball)[0])
        p.removeState(saved)
        return finals

    def sample(self, seed: int) -> tuple[np.ndarray, list]:
        self.reset(seed)
        flags = p.ER_NO_SEGMENTATION_MASK
        rgba = p.getCameraImage(96, 96, self.view, self.projection, flags=flags)[2]
        image = np.array(rgba, np.uint8).reshape(96, 96, 4)[..., :3].copy()
        image[::12] = image[:, ::12] = 40
        return image, self.outcomes()


def physics_rate(first_seed: int, states: int) -> float:
    world, started = World(), time.perf_counter()
    for seed in range(first_seed, first_seed + states):
        world.reset(seed)
        world.outcomes()
    return states / (time.perf_counter() - started)


def encoded_rate(first_seed: int, states: int, precision: str, threads: int) -> float:
    return peers.script_rate(World().sample, first_seed, states, precision, threads)
