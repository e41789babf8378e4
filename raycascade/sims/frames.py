"""Shrinking frames. Libraries mean different things by a filter's name, and models notice."""

from functools import cache
from typing import Literal, get_args

import numpy as np
from PIL import Image

from raycascade.arrays import Images, IntArray
from raycascade.errors import RaycascadeError
from raycascade.lazy import lazy_kernel

Filter = Literal["bilinear", "bilinear-antialias", "bicubic-antialias", "box", "nearest"]
MAX_SIZE = 4096

_PILLOW = {
    "bilinear-antialias": Image.Resampling.BILINEAR,
    "bicubic-antialias": Image.Resampling.BICUBIC,
    "box": Image.Resampling.BOX,
    "nearest": Image.Resampling.NEAREST,
}
_ONE = 2048


def require_known(size: int | None, filter: str) -> None:
    if filter not in get_args(Filter):
        raise RaycascadeError(f"A filter is {', '.join(get_args(Filter))}; not {filter!r}.")
    if size is not None and not (isinstance(size, int | np.integer) and 1 <= size <= MAX_SIZE):
        raise RaycascadeError(f"A frame's size is a number from 1 to {MAX_SIZE}, not {size!r}.")


def resized(frame: Images, size: int | None, filter: Filter) -> Images:
    """A new array. `bilinear` is OpenCV's default, with no antialiasing; the rest are Pillow's."""
    if size is None:
        return np.array(frame, order="C")
    if filter == "bilinear":
        return _bilinear(frame, _taps(frame.shape[0], size), _taps(frame.shape[1], size))
    return np.asarray(Image.fromarray(frame).resize((size, size), _PILLOW[filter]))


@cache
def _taps(source: int, size: int) -> IntArray:
    """For each new pixel: its two old ones, and their weights in 2048ths."""
    centres = ((np.arange(size) + 0.5) * (source / size) - 0.5).astype(np.float32)
    before = np.floor(centres)
    fraction = centres - before
    weights = np.rint(_ONE * np.stack([1 - fraction, fraction]))
    neighbours = np.clip([before, before + 1], 0, source - 1)
    return np.vstack([neighbours, weights]).T.astype(np.int64)


@lazy_kernel
def _bilinear(frame: Images, rows: IntArray, columns: IntArray) -> Images:
    """In whole numbers, dropping bits where OpenCV does."""
    result = np.empty((len(rows), len(columns), 3), np.uint8)
    for y in range(len(rows)):
        upper, lower = frame[rows[y, 0]], frame[rows[y, 1]]
        above, below = rows[y, 2], rows[y, 3]
        for x in range(len(columns)):
            i, j = columns[x, 0], columns[x, 1]
            left, right = columns[x, 2], columns[x, 3]
            for c in range(3):
                top = (upper[i, c] * left + upper[j, c] * right) >> 4
                bottom = (lower[i, c] * left + lower[j, c] * right) >> 4
                result[y, x, c] = ((above * top >> 16) + (below * bottom >> 16) + 2) >> 2
    return result
