"""Any seedable Gymnasium environment as a simulator. Its state is its flattened observation."""

import importlib
import json
from contextlib import suppress
from functools import cache
from importlib.metadata import distributions
from typing import Any

from raycascade.arrays import FloatArray
from raycascade.errors import RaycascadeError


def _make(id: str, settings: dict[str, Any]) -> Any:
    import gymnasium

    # No time limit: every candidate of a state is equally long.
    return gymnasium.make(id, max_episode_steps=-1, disable_env_checker=True, **settings)


@cache
def _renders(id: str, settings: str) -> bool:
    return "rgb_array" in _make(id, json.loads(settings)).metadata.get("render_modes", ())


@cache
def _libraries(module: str) -> tuple[str, ...]:
    """Such as gym_pusht, or the mujoco of gymnasium.envs.mujoco."""
    packages = dict.fromkeys(["gymnasium", *module.split(".")])
    return tuple(name for name in packages if any(distributions(name=name)))


class Gymnasium:
    """Starts are reached by replaying from the seed. After termination, the state stays."""

    _seen: Any
    _terminated: bool

    def __init__(self, id: str, restore_option: str | None = None, **settings: Any) -> None:
        """`restore_option` names an option of `reset` that takes an observation."""
        from gymnasium import spaces

        if "/" in id and ":" not in id:  # Such a namespace is usually the package that fills it.
            with suppress(ModuleNotFoundError):
                importlib.import_module(id.partition("/")[0])
        renders = _renders(id, json.dumps(settings))
        render_settings = {"render_mode": "rgb_array"} if renders else {}
        self._env = _make(id, settings | render_settings)
        if renders:
            self.render = self._env.render
        self._flatten = lambda seen: spaces.flatten(self._env.observation_space, seen)
        space = self._space = self._env.action_space
        self.discrete = not isinstance(space, spaces.Box)
        if isinstance(space, spaces.Box):
            self.action_low, self.action_high = space.low, space.high
        elif isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
            counts = space.n if isinstance(space, spaces.Discrete) else space.nvec
            self.action_low, self.action_high = space.start, space.start + counts - 1
        else:
            raise RaycascadeError(f"its actions are {space}, not Box, Discrete or MultiDiscrete.")
        self.libraries = _libraries(type(self._env.unwrapped).__module__)
        if restore_option:
            self.save = lambda: self._seen
            self.place = self.restore = lambda seen: self._reset(0, {restore_option: seen})

    def reset(self, seed: int) -> None:
        self._reset(seed, None)

    def step(self, action: FloatArray) -> tuple[Any, ...] | None:
        if self._terminated:
            return None
        native = action.astype(self._space.dtype).reshape(self._space.shape or ())
        result = self._env.step(native[()])
        self._seen, _, self._terminated, _, _ = result
        return result

    def state(self) -> Any:
        return self._flatten(self._seen)

    def _reset(self, seed: int, options: dict[str, Any] | None) -> None:
        self._seen = self._env.reset(seed=seed, options=options)[0]
        self._terminated = False
