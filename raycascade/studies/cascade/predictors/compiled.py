"""Predictors that run in the fixed-order kernels, with the same bits audited and served."""

import numpy as np
from numba import njit

from raycascade.arrays import Arrays, FloatArray, IntArray, as_compiled, without_prefix
from raycascade.studies.cascade.predictors.predictor import Predictor, Views
from raycascade.training import kernels
from raycascade.training.dense import Dense
from raycascade.worlds.pusht.pose import geometry_for


@njit(cache=True, nogil=True)
def _each_candidate(
    values: FloatArray,
    widths: IntArray,
    centre: FloatArray,
    gelu: bool,
    skip: FloatArray,
    latents: FloatArray,
    actions: FloatArray,
) -> FloatArray:
    """network(latent, action) + action × skip."""
    (states, count, size), width = actions.shape, latents.shape[1]
    rows = np.empty((states * count, width + size), np.float32)
    for i, k in np.ndindex(states, count):
        row = rows[i * count + k]
        for j in range(width):
            row[j] = latents[i, j]
        for j in range(size):
            row[width + j] = actions[i, k, j]
    outputs = kernels.forward(values, widths, centre, gelu, rows).reshape(states, count, -1)
    for i, k, j, d in np.ndindex(states, count, size, skip.shape[1]):
        outputs[i, k, d] += actions[i, k, j] * skip[j, d]
    return outputs


class ResidualPredictor(Predictor):
    """The paper's network, with its last layer and its linear read-out multiplied together."""

    def __init__(self, views: Views, weights: Arrays, calibrator: Arrays) -> None:
        super().__init__(views, "latents")
        exact = {name: array.astype(np.float64) for name, array in weights.items()}
        mean, deviation = exact["action_mean"], exact["action_deviation"]
        depth = sum(name.endswith(".bias") for name in weights)
        # An activation lies between each layer and the next.
        names = [f"layers.{2 * index}" for index in range(depth)]
        layers = [(exact[f"{name}.weight"].T, exact[f"{name}.bias"]) for name in names]

        last, last_bias = layers[-1]
        latent_size = len(last_bias)
        of_change, of_action = np.split(calibrator["weight"].T, [latent_size])
        skip = of_action / deviation[:, None]
        layers[-1] = last @ of_change, last_bias @ of_change + calibrator["bias"] - mean @ skip

        first, first_bias = layers[0]
        layers[0] = first / np.r_[np.ones(latent_size), deviation][:, None], first_bias
        network = Dense(np.r_[np.zeros(latent_size), mean], tuple(layers), gelu=True)
        self._constants = *network.packed, as_compiled(skip)

    def forward(self, view: FloatArray, actions: FloatArray) -> FloatArray:
        return _each_candidate(*self._constants, as_compiled(view), as_compiled(actions))


class DirectPredictor(Predictor):
    def __init__(self, views: Views, weights: Arrays) -> None:
        super().__init__(views, "latents")
        self._network = Dense.from_arrays(without_prefix("direct.", weights), gelu=True)

    def forward(self, view: FloatArray, actions: FloatArray) -> FloatArray:
        rows = np.concatenate([view, actions.reshape(len(view), -1)], axis=1)
        return self._network(rows).reshape(*actions.shape[:2], -1)


class PosePredictor(Predictor):
    def __init__(self, views: Views, weights: Arrays, reads: str) -> None:
        super().__init__(views, reads)
        self._readout = Dense.from_arrays(without_prefix(f"{reads}.", weights), gelu=True)
        self._dynamics = Dense.from_arrays(without_prefix("dynamics.", weights), gelu=True)

    def forward(self, view: FloatArray, actions: FloatArray) -> FloatArray:
        poses = self._readout(view.reshape(len(view), -1))
        geometry = geometry_for(actions.shape[2])
        motions = self._dynamics(geometry.inputs(poses, actions))
        return geometry.consequences(poses, actions, motions)
