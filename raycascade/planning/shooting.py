"""Random shooting."""

import numpy as np

from raycascade.planning.contract import Cost, Draw, Plan


def shooting(draw: Draw, cost: Cost) -> Plan:
    """The cheapest of one round of candidates. Ties go to the first."""
    candidates = draw(0)
    picks = cost(candidates).argmin(axis=1)
    return Plan(candidates[np.arange(len(candidates)), picks], picks)
