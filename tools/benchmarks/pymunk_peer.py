"""PushT as a competent user would write it in plain pymunk, with gym-pusht's outcomes.

It computes no coverage, observation or contact count, and steers the pusher in Python floats.
"""

import time

import numpy as np
import pymunk

OFFSETS = np.array([(0, 0), (80, 0), (-80, 0), (0, 80), (0, -80)])
HOLD, SUBSTEPS, DT, STIFFNESS, DAMPING = 30, 10, 0.01, 100, 20
WALLS = [((5, 506), (5, 5)), ((5, 5), (506, 5)), ((506, 5), (506, 506)), ((5, 506), (506, 506))]
BAR = [(-60, 30), (60, 30), (60, 0), (-60, 0)]
STEM = [(-15, 30), (-15, 120), (15, 120), (15, 30)]
MOMENT = 2 * pymunk.moment_for_poly(1, BAR)


def placement(seed: int) -> list[float]:
    rng = np.random.default_rng(seed)
    places = [rng.integers(*limits) for limits in [(50, 450)] * 2 + [(100, 400)] * 2]
    return [*map(float, places), rng.uniform(-np.pi, np.pi)]


class Scene:
    """Each candidate needs a new one, since a space remembers its contacts."""

    def __init__(self, start: list[float]) -> None:
        space = self.space = pymunk.Space()
        space.damping = 0
        space.add(*(pymunk.Segment(space.static_body, *ends, 2) for ends in WALLS))
        pusher = self.pusher = pymunk.Body(body_type=pymunk.Body.KINEMATIC)
        pusher.position = 256, 400
        space.add(pusher, pymunk.Circle(pusher, 15))
        block = self.block = pymunk.Body(1, MOMENT)
        bar, stem = pymunk.Poly(block, BAR), pymunk.Poly(block, STEM)
        block.center_of_gravity = (bar.center_of_gravity + stem.center_of_gravity) / 2
        block.position = 256, 300
        space.add(block, bar, stem)
        pusher.position, block.position, block.angle = start[:2], start[2:4], start[4]
        space.step(DT)

    def play(self, actions: list[list[float]], *, relative: bool = False) -> list[float]:
        """The final state. Relative actions last one step, and absolute targets `HOLD`."""
        pusher, step = self.pusher, self.space.step
        (x, y), (vx, vy) = pusher.position, pusher.velocity
        for to_x, to_y in actions:
            if relative:
                to_x, to_y = x + 100 * to_x, y + 100 * to_y
            for _ in range(SUBSTEPS if relative else SUBSTEPS * HOLD):
                vx += (STIFFNESS * (to_x - x) - DAMPING * vx) * DT
                vy += (STIFFNESS * (to_y - y) - DAMPING * vy) * DT
                pusher.velocity = vx, vy
                step(DT)
                x, y = x + vx * DT, y + vy * DT
        return [x, y, *self.block.position, self.block.angle]


def outcomes(seed: int) -> list[list[float]]:
    start = placement(seed)
    scenes = [Scene(start) for _ in OFFSETS]
    targets = np.clip(OFFSETS + tuple(scenes[0].block.position), 5, 507).tolist()
    return [scene.play([target]) for scene, target in zip(scenes, targets, strict=True)]


def physics_rate(first_seed: int, states: int) -> float:
    started = time.perf_counter()
    for seed in range(first_seed, first_seed + states):
        outcomes(seed)
    return states / (time.perf_counter() - started)
