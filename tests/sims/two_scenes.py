"""Renders MuJoCo scenes in turn, and prints each frame's hash under its scene's name."""

import gc
import json
import sys
from collections import defaultdict

import gymnasium
import mujoco
import numpy as np

from raycascade.records import sha256
from raycascade.sims.requests import make_world

SIZE = {"width": 64, "height": 64}
BALL = """<mujoco><worldbody><light pos="0 0 2"/>
<body><freejoint/><geom size="0.2" rgba="1 0 0 1"/></body></worldbody></mujoco>"""


class Ball:
    """It draws through MuJoCo's own renderer."""

    action_low, action_high = [0], [1]

    def __init__(self):
        self.model = mujoco.MjModel.from_xml_string(BALL)
        self.data, self.renderer = mujoco.MjData(self.model), mujoco.Renderer(self.model, **SIZE)

    def reset(self, seed):
        mujoco.mj_resetData(self.model, self.data)
        mujoco.mj_forward(self.model, self.data)

    def step(self, action):
        mujoco.mj_step(self.model, self.data)

    def state(self):
        return self.data.qpos

    def render(self):
        self.renderer.update_scene(self.data)
        return self.renderer.render()


def simulator(name):
    env = Ball if name == "Ball" else f"gym:{name}-v5,width=64,height=64"
    world, _ = make_world(env, {}, "a test")
    return world.simulator(), np.zeros((1, 1, 0, world.traits.action_size))


def main():
    seen = defaultdict(list)

    def note(name, frame):
        seen[name].append(sha256(frame.tobytes()) if frame.any() else "black")

    def frame(scene, seed):
        made, no_actions = scene
        return next(made.frames(made.checkpoint(np.array([seed])), no_actions))

    def look():
        for name, scene in scenes.items():
            note(name, frame(scene, 3))

    scenes = {name: simulator(name) for name in ("Reacher", "InvertedPendulum", "Ball")}
    look()
    look()
    own = gymnasium.make("Hopper-v5", render_mode="rgb_array", **SIZE)
    own.reset(seed=0)
    note("own", own.render())
    look()
    note("own", own.render())
    another = simulator("Reacher")
    frame(another, 8)  # The first state that is drawn must not aim the camera.
    note("Reacher", frame(another, 3))
    del another
    gc.collect()
    note("own", own.render())
    look()
    own.close()
    look()
    del own
    gc.collect()
    look()
    json.dump(seen, sys.stdout)


if __name__ == "__main__":
    main()
