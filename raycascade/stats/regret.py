"""The measure of one decision."""

import numpy as np

from raycascade.arrays import FloatArray


def regret(predicted_loss: FloatArray, true_loss: FloatArray) -> FloatArray:
    """True loss of the predicted-best candidate, minus the best true loss.

    Both are (..., candidates). Ties go to the first candidate.
    """
    pick = predicted_loss.argmin(axis=-1, keepdims=True)
    return np.take_along_axis(true_loss, pick, axis=-1)[..., 0] - true_loss.min(axis=-1)
