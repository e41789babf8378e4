"""What a controller provides, and playing one."""

from collections.abc import Callable
from typing import Any

import numpy as np

from raycascade.arrays import Arrays, FloatArray, IntArray, as_compiled, concatenate
from raycascade.episodes.loop import run_episodes
from raycascade.models.observations import NOW, Observations, Reading
from raycascade.seeds import as_array
from raycascade.sims.world import simulator_of
from raycascade.worlds.occlusion.geometry import Band
from raycascade.worlds.occlusion.physics import trajectories
from raycascade.worlds.occlusion.world import Occlusion

STEPS = 200
EPISODES_AT_ONCE = 256
"""Few enough that their frames stay in the cache."""


class Controller:
    """Plays a batch of episodes in step."""

    privileged = False
    """If so, `act` gets true states of shape (episodes, 7) in place of frames."""

    def reset(self, episodes: int) -> None:
        """Forget everything: so many new episodes begin."""

    def act(self, frames: Any) -> Any:
        """From uint8 (episodes, 64, 64, 3): each episode's 0 (left), 1 (stay) or 2 (right)."""
        raise NotImplementedError


MakeController = Callable[[Band, IntArray], Controller]
"""From the band and the episodes' seeds."""


def play_all(make: MakeController, band: Band, seeds: range) -> Arrays:
    batches = np.split(as_array(seeds), range(EPISODES_AT_ONCE, len(seeds), EPISODES_AT_ONCE))
    return concatenate(play(make(band, batch), band, batch) for batch in batches)


class _ControllerPolicy:
    def __init__(self, controller: Controller) -> None:
        self._controller = controller
        self._reading = Reading(NOW, "state" if controller.privileged else "views")

    def reset(self, episodes: int) -> None:
        self._controller.reset(episodes)

    def act(self, observations: Observations) -> FloatArray:
        seen = observations.view(self._reading)
        if self._controller.privileged:
            seen = seen.copy()  # The world goes on from these.
        return np.asarray(self._controller.act(seen), np.float64)[:, None, None]


def play(controller: Controller, band: Band, seeds: IntArray, steps: int = STEPS) -> Arrays:
    """Each episode's `start` and `actions`, from which `states_of` gives the rest."""
    world = Occlusion(band=band)
    start = simulator_of(world).checkpoint(seeds)
    played = run_episodes(world, start, {"seed": seeds}, _ControllerPolicy(controller), steps)
    return {"start": start.states, "actions": played.actions[:, :, 0, 0].astype(np.int8)}


def states_of(episodes: Arrays) -> FloatArray:
    """(episodes, steps + 1, 7)."""
    return trajectories(*(as_compiled(episodes[name], np.float64) for name in ("start", "actions")))
