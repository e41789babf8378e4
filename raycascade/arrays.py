"""Array types. Shapes are given in the docstrings of the functions that use them."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

FloatArray = NDArray[np.floating[Any]]
IntArray = NDArray[np.int64]
BoolArray = NDArray[np.bool_]
Images = NDArray[np.uint8]
Arrays = dict[str, NDArray[Any]]
Bytes = bytes | memoryview


def prefixed(prefix: str, arrays: Arrays) -> Arrays:
    return {prefix + name: array for name, array in arrays.items()}


def without_prefix(prefix: str, arrays: Arrays) -> Arrays:
    """The arrays whose names have the prefix, under the rest of their names."""
    return {name.removeprefix(prefix): a for name, a in arrays.items() if name.startswith(prefix)}


def take(rows: Arrays, index: Any) -> Arrays:
    return {name: column[index] for name, column in rows.items()}


def concatenate(parts: Iterable[Arrays]) -> Arrays:
    parts = list(parts)
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def as_compiled(array: Any, dtype: type = np.float32) -> FloatArray:
    """One type and layout, so that a kernel is compiled once. It copies only if it must."""
    array = np.ascontiguousarray(array, dtype)
    return array if array.flags.writeable else array.copy()
