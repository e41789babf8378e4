"""Small networks and linear maps, evaluated in one fixed order of operations.

BLAS rounds differently with the batch size and the CPU. Router scores tie with their thresholds,
so a last bit decides an escalation: here it is the same for every batch and machine.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from raycascade.arrays import Arrays, FloatArray, IntArray, as_compiled
from raycascade.training import kernels


@dataclass(frozen=True)
class Dense:
    centre: FloatArray
    """Subtracted from the inputs."""
    layers: tuple[tuple[FloatArray, FloatArray], ...]
    """(weight of shape (inputs, outputs), bias), with a ReLU between layers."""
    gelu: bool = False
    """In place of the ReLU."""

    @cached_property
    def packed(self) -> tuple[FloatArray, IntArray, FloatArray, bool]:
        """The first arguments of `kernels.forward`."""
        values, widths = kernels.pack(self.layers)
        return values, widths, np.array(self.centre, np.float32), self.gelu

    def __reduce__(self) -> tuple[Any, ...]:
        # A packed copy would lose its alignment.
        return Dense, (self.centre, self.layers, self.gelu)

    def __call__(self, inputs: FloatArray) -> FloatArray:
        """(..., inputs) -> (..., outputs), in float32."""
        rows = kernels.forward(*self.packed, as_compiled(inputs.reshape(-1, inputs.shape[-1])))
        return rows.reshape(*inputs.shape[:-1], -1)

    def to_arrays(self) -> Arrays:
        arrays = {"centre": self.centre}
        for i, (weight, bias) in enumerate(self.layers):
            arrays |= {f"weight.{i}": weight, f"bias.{i}": bias}
        return {name: np.ascontiguousarray(array, np.float32) for name, array in arrays.items()}

    @classmethod
    def from_arrays(cls, arrays: Arrays, *, gelu: bool = False) -> "Dense":
        layers = ((arrays[f"weight.{i}"], arrays[f"bias.{i}"]) for i in range(len(arrays) // 2))
        return cls(arrays["centre"], tuple(layers), gelu)
