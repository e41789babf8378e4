"""What was observed of a bank's states, kept for the next evaluation in this process."""

from collections.abc import Callable, Hashable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from raycascade.arrays import IntArray

BYTES_PER_BANK = 500_000_000


class ObservationCache:
    """Once it is full it takes no more, since every evaluation begins with the same states."""

    def __init__(self) -> None:
        self._values: dict[tuple[Hashable, int], NDArray[Any]] = {}
        self._bytes = 0

    def get(
        self, reading: Hashable, seeds: IntArray, observe: Callable[[], NDArray[Any]]
    ) -> NDArray[Any]:
        """`observe()`, which has one row for each seed."""
        keys = [(reading, seed) for seed in seeds.tolist()]
        if all(key in self._values for key in keys):
            return np.stack([self._values[key] for key in keys])
        values = observe()
        for key, value in zip(keys, values, strict=True):
            if key not in self._values and self._bytes + value.nbytes <= BYTES_PER_BANK:
                self._values[key] = value.copy()
                self._bytes += value.nbytes
        return values
