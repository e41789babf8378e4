"""What routers are told of Medium's predictions. Compiled, since a served query waits for it.

Losses are (states, tasks, candidates), consequences (states, candidates, dim), and results
(states, tasks, n) in float32.
"""

import numpy as np
from numba import njit

from raycascade.arrays import FloatArray


@njit(cache=True, inline="always")
def _two_best(losses: FloatArray) -> tuple[int, int]:
    """The first of equals comes first."""
    best, second = (1, 0) if losses[1] < losses[0] else (0, 1)
    for k in range(2, len(losses)):
        if losses[k] < losses[best]:
            best, second = k, best
        elif losses[k] < losses[second]:
            second = k
    return best, second


@njit(cache=True, nogil=True)
def paper_features(losses: FloatArray, consequences: FloatArray) -> FloatArray:
    """Consequences, losses, the one-hot pick, its loss and margin, the losses' deviation, and the
    consequences minus the first candidate's."""
    states, tasks, count = losses.shape
    size = consequences.shape[2]
    flat = count * size
    features = np.zeros((states, tasks, 2 * flat + 2 * count + 3), np.float32)
    for i, task in np.ndindex(states, tasks):
        row, own = features[i, task], losses[i, task]
        best, second = _two_best(own)
        after = flat + 2 * count
        for k in range(count):
            row[flat + k] = own[k]
            for d in range(size):
                row[k * size + d] = value = consequences[i, k, d]
                row[after + 3 + k * size + d] = value - consequences[i, 0, d]
        row[flat + count + best] = 1
        row[after], row[after + 1], row[after + 2] = own[best], own[second] - own[best], own.std()
    return features


@njit(cache=True, nogil=True)
def general_features(losses: FloatArray, consequences: FloatArray) -> FloatArray:
    """For any number and order of candidates, and for consequences of any size, zero included.

    The lowest loss; the gaps to the second, third, middle and highest; the first three as shares of
    the last; the mean and deviation. Then the pick's consequence, the runner-up's minus that, and
    the consequences' deviation.
    """
    states, tasks, count = losses.shape
    size = consequences.shape[2]
    features = np.zeros((states, tasks, 10 + 3 * size), np.float32)
    for i, task in np.ndindex(states, tasks):
        row, ranked = features[i, task], np.sort(losses[i, task])
        widest = ranked[-1] - ranked[0]
        row[0], row[4], row[8], row[9] = ranked[0], widest, ranked.mean(), ranked.std()
        for slot, place in enumerate((1, min(2, count - 1), count // 2)):
            row[1 + slot] = gap = ranked[place] - ranked[0]
            row[5 + slot] = gap / widest if widest else 0
        best, second = _two_best(losses[i, task])
        for d in range(size):
            each = consequences[i, :, d]
            row[10 + d], row[10 + size + d] = each[best], each[second] - each[best]
            row[10 + 2 * size + d] = each.std()
    return features


@njit(cache=True, inline="always")
def _copy(source: FloatArray, target: FloatArray) -> None:
    for j in range(len(source)):
        target[j] = source[j]


@njit(cache=True, nogil=True)
def side_by_side(tasks: FloatArray, seen: FloatArray, regime: FloatArray) -> FloatArray:
    """(states or 1, tasks, a), (states, tasks or 1, b), (states, c) -> (states, tasks, n)."""
    a, b, c = tasks.shape[2], seen.shape[2], regime.shape[1]
    inputs = np.empty((len(seen), tasks.shape[1], a + b + c), np.float32)
    for i, task in np.ndindex(inputs.shape[:2]):
        row = inputs[i, task]
        _copy(tasks[min(i, len(tasks) - 1), task], row)
        _copy(seen[i, min(task, seen.shape[1] - 1)], row[a:])
        _copy(regime[i], row[a + b :])
    return inputs


@njit(cache=True, nogil=True)
def with_medium(
    tasks: FloatArray,
    losses: FloatArray,
    consequences: FloatArray,
    regime: FloatArray,
    general: bool,
) -> FloatArray:
    """A router's whole input, in one call."""
    exact = consequences.astype(np.float64)
    seen = general_features(losses, exact) if general else paper_features(losses, exact)
    return side_by_side(tasks, seen, regime)
