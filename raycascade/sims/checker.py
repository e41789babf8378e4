"""The exact-reset check."""

import numpy as np

from raycascade.arrays import Arrays
from raycascade.sims.contract import World


def replay_differences(world: World, rows: Arrays) -> list[str]:
    """Re-execute rows on a fresh simulator, with states and candidates in reverse order.

    `rows` has a bank's `seed`, `state`, `actions` and `outcomes`. Returns one message for each
    seed that does not come out the same in every bit.
    """
    simulator = world.simulator()
    starts = simulator.checkpoint(rows["seed"][::-1])
    actions = simulator.candidates(starts)
    outcomes = simulator.rollout(starts, actions[:, ::-1])[:, ::-1]
    messages: dict[int, str] = {}
    for column, values in {
        "state": starts.states,
        "actions": actions,
        "outcomes": outcomes,
    }.items():
        stored, again = rows[column], values[::-1]
        for row, *place in np.argwhere(stored.view(np.uint64) != again.view(np.uint64)).tolist():
            messages.setdefault(
                row,
                f"seed {rows['seed'][row]}: {column}{place} is {float(stored[row, *place])!r}, "
                f"but {float(again[row, *place])!r} on replay",
            )
    return [messages[row] for row in sorted(messages)]
