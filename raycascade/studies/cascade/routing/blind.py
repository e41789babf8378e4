"""A control that sees the candidates and the task, and no image.

It predicts losses. Without the state, a typical consequence is a much worse guide.
"""

import numpy as np

from raycascade.arrays import Arrays, FloatArray
from raycascade.evaluation.baselines import in_context
from raycascade.sims.contract import Tasks
from raycascade.training.dense import Dense


def blind_inputs(tasks: Tasks, rows: Arrays) -> FloatArray:
    inputs = in_context(rows["action_inputs"])
    if "goal" not in rows:
        return inputs
    goals = tasks.at(rows).parameters.reshape(len(inputs), 1, -1)
    return np.dstack([inputs, goals.repeat(inputs.shape[1], axis=1)])


def blind_losses(network: Dense, tasks: Tasks, rows: Arrays) -> FloatArray:
    return np.ascontiguousarray(network(blind_inputs(tasks, rows)).swapaxes(1, 2))
