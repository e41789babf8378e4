"""The paddle world beside a plain Python loop."""

import secrets
from functools import partial

import numpy as np

from raycascade.studies.occlusion.controllers.contract import STEPS, Controller, play_all, states_of
from raycascade.worlds.occlusion.geometry import BAND
from raycascade.worlds.occlusion.physics import reset
from tools.benchmarks.harness import seconds, show
from tools.benchmarks.paddle_peer import Paddle


class _Scripted(Controller):
    """Gets every frame, and costs nothing itself."""

    def __init__(self, actions: np.ndarray) -> None:
        self._actions = actions

    def reset(self, episodes: int) -> None:
        self._steps = iter(self._actions[:episodes].T)

    def act(self, _: np.ndarray) -> np.ndarray:
        return next(self._steps)


def plain_loop(seed: int, actions: np.ndarray, *, frames: bool) -> None:
    for index, own in enumerate(actions.tolist()):
        world = Paddle(seed + index)
        for action in own:
            if frames:
                world.render()
            world.step(action)


def paddle() -> None:
    """Steps per second on one core, resets included."""
    seed = secrets.randbits(60)

    def physics(actions: np.ndarray) -> None:
        states_of({"start": reset(seed + np.arange(len(actions))), "actions": actions})

    def with_frames(actions: np.ndarray) -> None:
        play_all(lambda *_: _Scripted(actions), BAND, range(seed, seed + len(actions)))

    for label, ours, frames in ("physics", physics, False), ("with frames", with_frames, True):
        for episodes in (150, 5000):
            actions = (
                np.random.default_rng(seed).integers(3, size=(episodes, STEPS // 8)).repeat(8, 1)
            )
            ours(actions[:2])
            peer = 150 * STEPS / seconds(partial(plain_loop, seed, actions[:150], frames=frames))
            rate = actions.size / seconds(partial(ours, actions))
            show(
                f"{label}, {episodes:,} episodes", f"{rate:,.0f}  ({rate / peer:.0f}× {peer:,.0f})"
            )
