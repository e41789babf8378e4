"""Copying pixels between PushT's frames, and to the part of one that an encoder sees.

The kernels take pictures as rows of bytes, which they can copy many at a time.
"""

import numpy as np
from numba import njit
from numpy.typing import NDArray

from raycascade.arrays import FloatArray, Images

Rows = NDArray[np.uint8]


def as_rows(picture: Images) -> Rows:
    return picture.reshape(len(picture), -1, copy=False)


def crop(frame: Images, centre: FloatArray, view: Images) -> None:
    """Fill `view` from around `centre` (x, y), repeating the frame's edge where it sticks out.

    Both are contiguous.
    """
    _crop(as_rows(frame), centre[0], centre[1], as_rows(view))


@njit(cache=True, nogil=True, _nrt=False)
def _crop(frame: Rows, x: float, y: float, view: Rows) -> None:
    side, size = len(view), len(frame)
    left, top = round(x) - side // 2, round(y) - side // 2
    first = min(max(-left, 0), side)
    end = min(max(size - left, 0), side)
    for row in range(side):
        source, target = frame[min(max(top + row, 0), size - 1)], view[row]
        paint(target[: 3 * first], source[:3])
        _copy(source[3 * (left + first) : 3 * (left + end)], target[3 * first : 3 * end])
        paint(target[3 * end :], source[-3:])


@njit(cache=True, nogil=True, _nrt=False)
def copy_area(source: Rows, target: Rows, left: int, top: int, width: int, height: int) -> None:
    start, stop = 3 * left, 3 * (left + width)
    for row in range(top, top + height):
        _copy(source[row][start:stop], target[row][start:stop])


@njit(cache=True, inline="always")
def _copy(source: Rows, target: Rows) -> None:
    # Unsigned indices need no check for negative ones, so the loop is vectorised.
    for index in range(np.uintp(len(source))):
        target[index] = source[index]


@njit(cache=True, inline="always")
def paint(pixels: Rows, colour: Rows) -> None:
    """Give some pixels of one row a colour."""
    red, green, blue = colour[0], colour[1], colour[2]
    for index in range(np.uintp(len(pixels) // 3)):
        pixels[3 * index], pixels[3 * index + 1], pixels[3 * index + 2] = red, green, blue
