"""Closed loops in any world: a policy looks, acts, and looks again."""

from collections.abc import Callable

import numpy as np

from raycascade.arrays import FloatArray
from raycascade.sims.contract import Simulator, Snapshot

Policy = Callable[[Snapshot, int], FloatArray | None]
"""From where the episodes stand, and the step: (episodes, length, action_dim), or None to end."""


def run_episodes(simulator: Simulator, starts: Snapshot, policy: Policy, steps: int) -> FloatArray:
    """The states before and after each decision: (episodes, steps + 1, state_dim).

    After an early end, the last state is repeated.
    """
    states = [starts.states]
    for step in range(steps):
        if (actions := policy(starts, step)) is None:
            break
        starts = simulator.advance(starts, actions)
        states.append(starts.states)
    return np.stack(states + states[-1:] * (steps + 1 - len(states)), axis=1)
