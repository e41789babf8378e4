"""Small ReLU networks and linear maps, evaluated in one fixed order of operations.

BLAS rounds differently with the batch size and the CPU. Router scores tie with their thresholds,
so a last bit decides an escalation: here it is the same for every batch and machine.
"""

from dataclasses import dataclass

import numpy as np
from numba import njit

from raycascade.arrays import Arrays, FloatArray


@njit(cache=True, nogil=True)
def _layer(inputs: FloatArray, weight: FloatArray, bias: FloatArray, relu: bool) -> FloatArray:
    width = len(bias)
    outputs = np.empty((len(inputs), width), np.float32)
    for i in range(len(inputs)):
        row = outputs[i]
        for j in range(width):
            row[j] = bias[j]
        for k in range(len(weight)):
            value, weights = inputs[i, k], weight[k]
            if value != 0:
                for j in range(width):
                    row[j] += value * weights[j]
        if relu:
            for j in range(width):
                row[j] = max(row[j], np.float32(0))
    return outputs


def standardisation(rows: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Each column's mean and deviation. A constant column gets a deviation of one."""
    mean, deviation = rows.mean(axis=0, dtype=np.float64), rows.std(axis=0, dtype=np.float64)
    return mean.astype(np.float32), np.where(deviation > 1e-8, deviation, 1).astype(np.float32)


@dataclass(frozen=True)
class Dense:
    centre: FloatArray
    """Subtracted from the inputs."""
    layers: tuple[tuple[FloatArray, FloatArray], ...]
    """(weight of shape (inputs, outputs), bias), with a ReLU between layers."""

    def __call__(self, inputs: FloatArray) -> FloatArray:
        """(..., inputs) -> (..., outputs), in float32."""
        rows = np.ascontiguousarray(inputs.reshape(-1, inputs.shape[-1]), np.float32) - self.centre
        for depth, (weight, bias) in enumerate(self.layers, 1):
            rows = _layer(rows, weight, bias, depth < len(self.layers))
        return rows.reshape(*inputs.shape[:-1], -1)

    def to_arrays(self) -> Arrays:
        arrays = {"centre": self.centre}
        for i, (weight, bias) in enumerate(self.layers):
            arrays |= {f"weight.{i}": weight, f"bias.{i}": bias}
        return {name: np.ascontiguousarray(array, np.float32) for name, array in arrays.items()}

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> "Dense":
        # Owned, writable copies keep the kernel to one compiled signature.
        own = {name: np.array(array, np.float32, order="C") for name, array in arrays.items()}
        depths = range(len(own) // 2)
        return cls(own["centre"], tuple((own[f"weight.{i}"], own[f"bias.{i}"]) for i in depths))
