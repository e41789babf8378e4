"""What a controller provides, and playing one."""

from collections.abc import Callable
from typing import Any

import numpy as np

from raycascade.arrays import Arrays, FloatArray, IntArray, as_compiled, concatenate
from raycascade.seeds import as_array
from raycascade.sims.contract import Snapshot
from raycascade.sims.episodes import run_episodes
from raycascade.sims.occlusion.geometry import Band
from raycascade.sims.occlusion.physics import trajectories
from raycascade.sims.occlusion.render import render
from raycascade.sims.occlusion.world import Occlusion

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


def play(controller: Controller, band: Band, seeds: IntArray, steps: int = STEPS) -> Arrays:
    """Each episode's `start` and `actions`, from which `states_of` gives the rest."""
    simulator = Occlusion(band=band).simulator()
    starts, actions = simulator.checkpoint(seeds), np.empty((len(seeds), steps), np.int8)
    controller.reset(len(seeds))

    def policy(now: Snapshot, step: int) -> FloatArray:
        seen = now.states.copy() if controller.privileged else render(now.states, band)
        actions[:, step] = controller.act(seen)
        return actions[:, step, None, None].astype(np.float64)

    run_episodes(simulator, starts, policy, steps)
    return {"start": starts.states, "actions": actions}


def states_of(episodes: Arrays) -> FloatArray:
    """(episodes, steps + 1, 7)."""
    return trajectories(*(as_compiled(episodes[name], np.float64) for name in ("start", "actions")))
