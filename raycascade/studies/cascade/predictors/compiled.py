"""Predictors that run in the fixed-order kernels, with the same bits audited and served."""

from collections.abc import Callable
from functools import partial

import numpy as np
from numba import njit

from raycascade.arrays import Arrays, FloatArray, Images, IntArray, as_compiled, without_prefix
from raycascade.sims.frames import resized
from raycascade.sims.pusht.pose import geometry_for
from raycascade.training import kernels
from raycascade.training.dense import Dense

THUMBNAIL_SIZE = 32


class Predictor:
    """PredictingModel each candidate's consequence. It is never shown a state or an outcome."""

    reads: str
    """The column that it takes as the current view."""
    device = "cpu"

    def predict(self, views: FloatArray, actions: FloatArray) -> FloatArray:
        """The column it `reads`, and (states, candidates, inputs) -> (states, candidates, dim)."""
        raise NotImplementedError

    def forward_call(self, views: FloatArray, actions: FloatArray) -> Callable[[], object]:
        """What the ledger times."""
        return partial(self.predict, views, actions)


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

    reads = "latents"

    def __init__(self, weights: Arrays, calibrator: Arrays) -> None:
        exact = {name: array.astype(np.float64) for name, array in weights.items()}
        layers = [
            (exact[f"layers.{2 * i}.weight"].T, exact[f"layers.{2 * i}.bias"])
            for i in range(sum(name.endswith(".bias") for name in weights))
        ]
        (last, last_bias), mean, deviation = (
            layers[-1],
            exact["action_mean"],
            exact["action_deviation"],
        )
        of_change, of_action = np.split(calibrator["weight"].T, [size := len(last_bias)])
        skip = of_action / deviation[:, None]
        layers[-1] = last @ of_change, last_bias @ of_change + calibrator["bias"] - mean @ skip
        layers[0] = layers[0][0] / np.r_[np.ones(size), deviation][:, None], layers[0][1]
        network = Dense(np.r_[np.zeros(size), mean], tuple(layers), gelu=True)
        self._constants = *network.packed, as_compiled(skip)

    def predict(self, views: FloatArray, actions: FloatArray) -> FloatArray:
        return _each_candidate(*self._constants, as_compiled(views), as_compiled(actions))


class DirectPredictor(Predictor):
    reads = "latents"

    def __init__(self, weights: Arrays) -> None:
        self._network = Dense.from_arrays(without_prefix("direct.", weights), gelu=True)

    def predict(self, views: FloatArray, actions: FloatArray) -> FloatArray:
        rows = np.concatenate([views, actions.reshape(len(views), -1)], axis=1)
        return self._network(rows).reshape(*actions.shape[:2], -1)


class PosePredictor(Predictor):
    def __init__(self, weights: Arrays) -> None:
        self.reads = "thumbnails" if "thumbnails.centre" in weights else "features"
        self._readout, self._dynamics = (
            Dense.from_arrays(without_prefix(f"{part}.", weights), gelu=True)
            for part in (self.reads, "dynamics")
        )

    def predict(self, views: FloatArray, actions: FloatArray) -> FloatArray:
        poses = self._readout(views.reshape(len(views), -1))
        geometry = geometry_for(actions.shape[2])
        return geometry.consequences(
            poses, actions, self._dynamics(geometry.inputs(poses, actions))
        )


def thumbnails(views: Images) -> FloatArray:
    """What a pixel network reads of the encoder's views."""
    small = np.stack([resized(view, THUMBNAIL_SIZE, "box") for view in views])
    return small.astype(np.float32) / 255


def load_predictor(weights: Arrays, calibrator: Arrays, device: str) -> Predictor:
    if "action_mean" in weights:
        return ResidualPredictor(weights, calibrator)
    if "direct.centre" in weights:
        return DirectPredictor(weights)
    if "dynamics.centre" in weights:
        return PosePredictor(weights)

    from raycascade.studies.cascade.predictors.residual import (
        TorchPredictor,  # The others need no torch.
    )

    return TorchPredictor(weights, calibrator, device)
